//go:build unix

package cli

import (
	"errors"
	"os"
	"testing"
)

func TestAReportBehindALinkInAWriteGrant(t *testing.T) {
	root, grant, outside := t.TempDir(), t.TempDir(), t.TempDir()
	if err := errors.Join(os.Symlink(outside, grant+"/out"), os.Symlink(".", grant+"/in")); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		folder   string
		writable []string
		allowed  bool
	}{{"/out", []string{root, grant}, false}, {"/in", []string{root, grant}, true}, {"/out", []string{root}, true}} {
		if _, err := prepareReport(grant+c.folder+"/report.json", c.writable); (err == nil) != c.allowed {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
