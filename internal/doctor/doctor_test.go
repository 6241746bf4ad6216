package doctor

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func factsOf(abi int, files map[string]string) Facts {
	root := fstest.MapFS{}
	for _, layer := range []map[string]string{{
		"proc/sys/kernel/osrelease":         "6.8.0-31-generic",
		"proc/self/ns/mnt":                  "",
		"proc/self/ns/user":                 "",
		"proc/sys/user/max_user_namespaces": "63000",
		"proc/self/attr/apparmor/current":   "unconfined",
		"proc/self/status":                  "TracerPid:\t0\nCapEff:\t0000000000000000\nSeccomp:\t0",
		"proc/self/mountinfo":               "22 1 0:21 / /proc rw - proc proc rw\n23 22 0:30 / /proc/sys/fs/binfmt_misc rw - autofs systemd-1 rw",
	}, files} {
		for name, text := range layer {
			root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
	}
	facts := Facts{OS: "linux", LandlockABI: abi, Executable: "/usr/local/bin/confine"}
	facts.readLinux(root)
	return facts
}

func TestDiagnose(t *testing.T) {
	type files = map[string]string
	const asAdmin = "CapEff:\t000001ffffffffff"
	docker := factsOf(4, files{
		".dockerenv": "", "proc/self/status": "CapEff:\t00000000a80425fb\nSeccomp:\t2",
		"proc/self/attr/apparmor/current": "docker-default (enforce)",
		"proc/self/mountinfo":             "9 8 0:3 /null /proc/kcore rw - tmpfs tmpfs rw",
	})
	docker.FilteredCalls = []string{callClone, callMountSetattr, callBorrow}
	nested := factsOf(4, files{"proc/self/status": "TracerPid:\t1\nSeccomp:\t2"})
	nested.FilteredCalls = []string{callClone, callPtrace}
	slow := Probe{Backend: "namespace", Hint: "raise CONFINE_PROBE_TIMEOUT_MS"}
	switchedOff := factsOf(0, nil)
	switchedOff.LandlockOff = true
	namespace := Probe{Backend: "namespace"}
	landlock := Probe{Backend: "landlock"}
	works := Probe{Backend: "namespace", Available: true}
	untraced := Probe{Backend: "namespace", Available: true, Untraced: true}
	usedUp := Probe{Backend: "namespace", Message: "clone: no space left on device"}

	for _, test := range []struct {
		name   string
		facts  Facts
		probe  Probe
		causes []Cause
		says   string
	}{
		{"healthy", factsOf(4, nil), works, nil, ""},
		{"a working backend needs no excuse", docker, works, nil, ""},
		{"no cause is invented", factsOf(4, nil), namespace, []Cause{CauseUnknown}, "doctor --json"},
		{"Ubuntu", factsOf(4, files{"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1"}), namespace, []Cause{CauseAppArmor}, `profile confine "/usr/local/bin/confine"`},
		{"Ubuntu as root", factsOf(4, files{"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1", "proc/self/status": asAdmin}), namespace, []Cause{CauseUnknown}, ""},
		{"Docker", docker, namespace, []Cause{CauseFilter, CauseAppArmor, CauseMaskedProc}, "systempaths=unconfined"},
		{"Debian's switch", factsOf(2, files{"proc/sys/kernel/unprivileged_userns_clone": "0"}), namespace, []Cause{CauseUserNS}, "unprivileged_userns_clone=1"},
		{"quota", factsOf(4, files{"proc/sys/user/max_net_namespaces": "0"}), namespace, []Cause{CauseQuota}, "user.max_net_namespaces=1024"},
		{"quota used up", factsOf(4, nil), usedUp, []Cause{CauseQuota}, "used up"},
		{"Yama 3", factsOf(4, files{"proc/sys/kernel/yama/ptrace_scope": "3"}), landlock, []Cause{CauseYama}, "reboot"},
		{"Yama 2 costs the reports", factsOf(4, files{"proc/sys/kernel/yama/ptrace_scope": "2"}), untraced, []Cause{CauseYama}, "ptrace_scope=1"},
		{"Yama 1 is no obstacle", factsOf(4, files{"proc/sys/kernel/yama/ptrace_scope": "1"}), landlock, []Cause{CauseUnknown}, ""},
		{"debugger", factsOf(4, files{"proc/self/status": "TracerPid:\t77"}), landlock, []Cause{CauseTraced}, "--observe off"},
		{"inside confine", nested, landlock, []Cause{CauseTraced}, "outside it"},
		{"a slow probe is not the container's fault", docker, slow, []Cause{CauseSlow}, "CONFINE_PROBE_TIMEOUT_MS"},
		{"old kernel", factsOf(0, files{"proc/sys/kernel/osrelease": "5.4.0-150"}), namespace, []Cause{CauseOldKernel}, "5.13"},
		{"Landlock switched off", switchedOff, landlock, []Cause{CauseNoLandlock}, "lsm="},
		{"Landlock not built", factsOf(0, nil), landlock, []Cause{CauseNoLandlock}, "CONFIG_SECURITY_LANDLOCK"},
		{"macOS", Facts{OS: "darwin"}, Probe{Backend: "userspace", Available: true}, []Cause{CauseUnverified}, "not yet been run on a Mac"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var causes []Cause
			var text string
			for _, finding := range Diagnose(test.facts, test.probe) {
				causes = append(causes, finding.Cause)
				text += finding.Message + finding.Remedy + finding.Profile
			}
			if !slices.Equal(causes, test.causes) || !strings.Contains(text, test.says) {
				t.Errorf("got %v: %s\nwant %v, saying %q", causes, text, test.causes, test.says)
			}
		})
	}
}

func TestProfileNamesOnlyTheBinary(t *testing.T) {
	got := appArmorProfile("/opt/a b/**\"\n{x}")
	if want := `profile confine "/opt/a b/\*\*\"\012\{x\}" flags`; !strings.Contains(got, want) {
		t.Errorf("got %s, want it to hold %s", got, want)
	}
}

func TestTheStepToNamespacesFitsTheHost(t *testing.T) {
	docker := factsOf(4, map[string]string{".dockerenv": "", "proc/self/status": "Seccomp:\t2"})
	docker.FilteredCalls = []string{callClone}
	for want, facts := range map[string]Facts{
		"--backend namespace":    factsOf(4, nil),
		"the AppArmor profile":   factsOf(4, map[string]string{"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1"}),
		"--security-opt seccomp": docker,
	} {
		if got := StepToNamespaces(facts); !strings.Contains(got, want) {
			t.Errorf("got %q, want it to hold %q", got, want)
		}
	}
}
