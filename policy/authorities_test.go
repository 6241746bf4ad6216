//go:build unix

package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/policy"
)

const certificate = "-----BEGIN CERTIFICATE-----\ncHVibGlj\n-----END CERTIFICATE-----\n"

func TestAnAuthorityIsCopiedUnlessARunChoseIt(t *testing.T) {
	for path, want := range map[string]bool{"home/.ssh/ca.pem": true, "home/link": true, "root/link": false, "out/link": false, "out": false} {
		t.Run(path, func(t *testing.T) {
			dir := newHome(t)
			write(t, "home/.ssh/ca.pem", certificate)
			write(t, "out/.keep", "")
			for _, name := range []string{"home/link", "root/link", "out/link"} {
				link(t, name, dir+"/home/.ssh/ca.pem")
			}
			t.Setenv("SSL_CERT_FILE", dir+"/"+path)
			got := apply(t, confine.Command{Root: "root", Policy: confine.Policy{Write: []string{"out"}}}, policy.Project())
			if copied := strings.Contains(fmt.Sprint(got.Policy.HomeFiles), certificate); copied != want {
				t.Errorf("copied is %v", copied)
			}
		})
	}
}

func TestNpmsAuthorityIsGrantedOnlyIfThatIsAllItHolds(t *testing.T) {
	const key = "-----BEGIN EC PRIVATE KEY-----\nc2VjcmV0\n-----END EC PRIVATE KEY-----\n"
	for _, test := range []struct {
		path, text string
		want       bool
	}{
		{"home/.ssh/ca", certificate, true},
		{"home/.ssh/ca", certificate + "password\n", false},
		{"home/.ssh/ca", "", false},
		{"home/ca", "# Company\n" + certificate, true},
		{"home/ca", certificate + key, false},
	} {
		dir := newHome(t)
		write(t, test.path, test.text)
		write(t, "home/.npmrc", "cafile="+dir+"/"+test.path)
		got := apply(t, confine.Command{Root: "root", Policy: confine.Policy{Read: []string{"home/.npmrc"}}}, policy.Project())
		if granted := slices.Contains(got.Policy.Read, dir+"/"+test.path); granted != test.want {
			t.Errorf("%s with %q: granted is %v", test.path, test.text, granted)
		}
	}
}
