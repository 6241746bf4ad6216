package doctor

import (
	"fmt"
	"slices"
	"strings"
)

// Cause is the kind of a Finding.
type Cause string

// The causes.
const (
	CauseOldKernel  Cause = "old-kernel"
	CauseNoLandlock Cause = "no-landlock"
	CauseFilter     Cause = "filter"
	CauseUserNS     Cause = "user-namespaces-off"
	CauseQuota      Cause = "quota"
	CauseAppArmor   Cause = "apparmor"
	CauseMaskedProc Cause = "masked-proc"
	CauseYama       Cause = "yama"
	CauseTraced     Cause = "traced"
	CauseSlow       Cause = "slow"
	CauseUnverified Cause = "unverified"
	CauseUnknown    Cause = "unknown"
)

// Unverified is what must be said of the userspace backend on every host.
const Unverified = "this backend is unverified: it has not yet been run on a Mac"

// A Finding is one obstacle, and the narrowest way past it.
type Finding struct {
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
	// Profile is the AppArmor profile that the remedy speaks of.
	Profile string `json:"profile,omitempty"`
}

// The calls that Facts.FilteredCalls can name.
const (
	callClone        = "clone with namespace flags"
	callMountSetattr = "mount_setattr"
	callPtrace       = "ptrace"
	callBorrow       = "pidfd_getfd"
	callOpen         = "openat2"
	callLandlock     = "landlock_create_ruleset"
)

// Probe is what came of trying a backend.
type Probe struct {
	Backend string
	// Untraced says that it works, but without the tracer.
	Available, Untraced bool
	// Message and Hint are those of the reason why it does not work.
	Message, Hint string
}

// StepToNamespaces says what gets this host the namespace backend.
func StepToNamespaces(f Facts) string {
	var steps []string
	for _, finding := range f.namespaces("") {
		if finding.Profile != "" {
			finding.Remedy = `install the AppArmor profile that "confine doctor" prints`
		}
		steps = append(steps, finding.Remedy)
	}
	if len(steps) == 0 {
		return `use --backend namespace; "confine doctor" says whether it works here`
	}
	return "the namespace backend can: " + strings.Join(steps, "; and ")
}

// Diagnose explains the outcome of a backend's probe: why it does not work, or
// why it works with less.
func Diagnose(f Facts, probe Probe) []Finding {
	findings := []Finding{}
	switch {
	case probe.Backend == "userspace":
		findings = append(findings, Finding{
			Cause:   CauseUnverified,
			Message: Unverified,
			Remedy:  `run "confine doctor --verify" before you rely on it`,
		})
	case probe.Available && probe.Untraced:
		findings = append(findings, f.tracing()...)
	case strings.Contains(probe.Hint, "CONFINE_PROBE_TIMEOUT_MS"):
		findings = one(CauseSlow, "the host is slow or busy, or a call hangs", probe.Hint)
	case probe.Available || f.OS != "linux":
	case probe.Backend == "namespace":
		findings = slices.Concat(f.landlock(), f.namespaces(probe.Message))
	case probe.Backend == "landlock":
		findings = slices.Concat(f.landlock(), f.tracing())
	}
	if len(findings) == 0 && !probe.Available {
		return []Finding{f.unknown(probe.Hint)}
	}
	return findings
}

func (f Facts) olderThan(major, minor int) bool {
	var has [2]int
	_, err := fmt.Sscanf(f.Kernel, "%d.%d", &has[0], &has[1])
	return err == nil && slices.Compare(has[:], []int{major, minor}) < 0
}

func (f Facts) landlock() []Finding {
	switch {
	case f.LandlockABI > 0:
		return nil
	case f.olderThan(5, 13):
		return one(CauseOldKernel, "Linux "+f.Kernel+" is older than Landlock, which both backends need", "use Linux 5.13 or later")
	case slices.Contains(f.FilteredCalls, callLandlock):
		return one(CauseFilter, f.filter()+" refuses Landlock", "allow landlock_create_ruleset, landlock_add_rule and landlock_restrict_self in it; they can only take rights away")
	case f.LandlockOff:
		return one(CauseNoLandlock, "the kernel has Landlock but was started without it",
			"add landlock to the list in the kernel's lsm= boot option (the present list is in /sys/kernel/security/lsm)")
	case f.Filtered:
		return one(CauseNoLandlock, "Landlock is missing from the kernel, or "+f.filter()+" hides it",
			"allow the three landlock_* calls in the filter, or use a kernel built with CONFIG_SECURITY_LANDLOCK")
	}
	return one(CauseNoLandlock, "the kernel is built without Landlock", "use a kernel built with CONFIG_SECURITY_LANDLOCK")
}

func (f Facts) namespaces(failure string) []Finding {
	var findings []Finding
	add := func(cause Cause, message, remedy string) { findings = append(findings, one(cause, message, remedy)...) }
	if refused := f.filteredOf(callClone, callMountSetattr); refused != "" && !f.olderThan(5, 12) {
		add(CauseFilter, f.filter()+" refuses "+refused,
			"use a seccomp profile that also allows new namespaces and the mount calls (Docker: --security-opt seccomp=FILE; systemd: RestrictNamespaces=no)")
	}
	if f.NoUserNamespaces && !f.Admin {
		add(CauseUserNS, "the kernel is built without user namespaces", "use a kernel built with CONFIG_USER_NS")
	}
	if f.UserNamespacesOff && !f.Admin {
		add(CauseUserNS, "kernel.unprivileged_userns_clone is 0", "sudo sysctl kernel.unprivileged_userns_clone=1 (this opens them to every user)")
	}
	for _, quota := range f.ZeroQuotas {
		if quota != "user.max_user_namespaces" || !f.Admin {
			add(CauseQuota, quota+" is 0", "sudo sysctl "+quota+"=1024")
		}
	}
	if len(f.ZeroQuotas) == 0 && strings.Contains(failure, "no space left") {
		add(CauseQuota, "a namespace quota is used up, here or in an outer namespace", "raise the smallest of the settings in /proc/sys/user")
	}
	switch {
	case f.AppArmorProfile != "":
		add(CauseAppArmor, fmt.Sprintf("the AppArmor profile %q confines this process, and may refuse mounts", f.AppArmorProfile),
			"allow userns, mount and pivot_root in a copy of that profile (Docker: --security-opt apparmor=NAME)")
	case f.AppArmorRestricts && !f.Admin:
		findings = append(findings, Finding{
			Cause:   CauseAppArmor,
			Message: "AppArmor gives new user namespaces no capabilities (kernel.apparmor_restrict_unprivileged_userns is 1)",
			Remedy:  "save this profile as /etc/apparmor.d/confine and run: sudo apparmor_parser -r /etc/apparmor.d/confine",
			Profile: appArmorProfile(f.Executable),
		})
	}
	if len(f.MaskedProc) > 0 {
		add(CauseMaskedProc, fmt.Sprintf("mounts cover parts of /proc (%s is one of %d), so the kernel refuses a new one", f.MaskedProc[0], len(f.MaskedProc)),
			"unmask /proc (Docker: --security-opt systempaths=unconfined; Podman: --security-opt 'unmask=/proc/*'; Kubernetes: procMount: Unmasked)")
	}
	return findings
}

func (f Facts) tracing() []Finding {
	switch {
	case f.Traced:
		return one(CauseTraced, "a debugger or an outer sandbox traces this process, and a process has only one tracer", "run confine outside it, or give an outer confine --observe off")
	case slices.Contains(f.FilteredCalls, callPtrace):
		return one(CauseFilter, f.filter()+" refuses ptrace", "allow ptrace in it; no capability is needed")
	case f.YamaScope >= 3:
		return one(CauseYama, "Yama forbids all tracing (kernel.yama.ptrace_scope is 3)", "set kernel.yama.ptrace_scope=1 under /etc/sysctl.d and reboot; 3 cannot be lowered while the kernel runs")
	case f.YamaScope == 2 && !f.Admin:
		return one(CauseYama, "Yama lets only administrators trace (kernel.yama.ptrace_scope is 2)", "sudo sysctl kernel.yama.ptrace_scope=1")
	}
	return nil
}

func (f Facts) unknown(hint string) Finding {
	finding := Finding{Cause: CauseUnknown, Message: "none of the known causes fits this host", Remedy: `report it with the output of "confine doctor --json"`}
	if slices.Contains(f.FilteredCalls, callOpen) {
		return one(CauseFilter, f.filter()+" refuses "+callOpen, "allow "+callOpen+" in it; no capability is needed")[0]
	}
	if f.Filtered {
		finding.Cause, finding.Message = CauseFilter, f.filter()+" is in force, and is the likeliest cause"
		finding.Remedy = "allow the call that the probe names in it"
	} else if hint != "" && !strings.Contains(hint, "confine doctor") {
		finding.Remedy = hint
	}
	return finding
}

func (f Facts) filter() string {
	if f.Container != "" && !f.Traced { // A tracer may have a filter of its own.
		return "the seccomp filter of this " + f.Container + " container"
	}
	return "the seccomp filter of a container, service or sandbox around this process"
}

func (f Facts) filteredOf(calls ...string) string {
	return strings.Join(slices.DeleteFunc(calls, func(call string) bool { return !slices.Contains(f.FilteredCalls, call) }), " and ")
}

func one(cause Cause, message, remedy string) []Finding {
	return []Finding{{Cause: cause, Message: message, Remedy: remedy}}
}

// appArmorProfile lets one binary use user namespaces, and restricts nothing.
func appArmorProfile(executable string) string {
	if executable == "" {
		executable = "/path/to/confine"
	}
	var path strings.Builder
	for _, b := range []byte(executable) {
		switch {
		case b < ' ' || b == 0x7f:
			fmt.Fprintf(&path, `\%03o`, b)
		case strings.IndexByte(`"\*?[]{}^@`, b) >= 0:
			path.Write([]byte{'\\', b})
		default:
			path.WriteByte(b)
		}
	}
	return `abi <abi/4.0>,
include <tunables/global>

profile confine "` + path.String() + `" flags=(unconfined) {
  userns,
}
`
}
