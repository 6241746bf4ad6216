//go:build linux && guest

package guest

import (
	"os"
	"slices"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/doctor"
	"github.com/confine/confine/internal/testenv"
)

// Scope 3 holds until the machine stops. Tests run in the order of their files' names, so this one is last.
func TestDoctorNamesYamaScope3(t *testing.T) {
	root, user := caller{}, caller{uid: testenv.User}
	write(t, "/proc/sys/kernel/yama/ptrace_scope", "3")
	for _, c := range []caller{root, user} {
		c.wantDiagnosis(t, confine.BackendNamespace, doctor.CauseYama, doctor.CauseYama)
		res := c.run(t, "--", "sh", "-c", ": >/tmp/escaped")
		if _, err := os.Stat("/tmp/escaped"); err == nil || !slices.Contains(res.Unsupported, confine.FeatureDenialReports) {
			t.Errorf("uid %d: %s, unsupported %v, the file: %v", c.uid, res.Status, res.Unsupported, err)
		}
	}
	set(t, "user/max_user_namespaces", "0")
	user.wantDiagnosis(t, confine.BackendDisabled, doctor.CauseQuota, doctor.CauseYama)
}
