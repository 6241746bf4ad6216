// Package doctor explains why a backend does not work on a host, and what the
// smallest change is that would make it work. Whether it works is never decided
// here: only a run can show that.
package doctor

import (
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

// Facts is what a host says about itself. A zero field is a host with no such obstacle.
type Facts struct {
	OS     string `json:"os"`
	Kernel string `json:"kernel"`
	UID    int    `json:"uid"`
	// Executable is the path that an AppArmor profile must name.
	Executable string `json:"executable"`
	// Container names the container runtime, if one has left its mark.
	Container string `json:"container"`
	// Admin reports that the caller has CAP_SYS_ADMIN.
	Admin bool `json:"admin"`

	// LandlockABI is 0 without Landlock.
	LandlockABI int `json:"landlockAbi"`
	// LandlockOff reports a kernel that has Landlock and was started without it.
	LandlockOff bool `json:"landlockOff"`

	// NoUserNamespaces reports a kernel built without them.
	NoUserNamespaces bool `json:"noUserNamespaces"`
	// UserNamespacesOff reports that kernel.unprivileged_userns_clone is 0.
	UserNamespacesOff bool `json:"userNamespacesOff"`
	// ZeroQuotas lists the user.max_*_namespaces settings that are 0.
	ZeroQuotas []string `json:"zeroQuotas"`

	// AppArmorRestricts reports that new user namespaces get no capabilities.
	AppArmorRestricts bool `json:"appArmorRestricts"`
	// AppArmorProfile is the profile enforced on the caller.
	AppArmorProfile string `json:"appArmorProfile"`

	// Filtered reports that the caller is under a seccomp filter.
	Filtered bool `json:"filtered"`
	// FilteredCalls lists calls that confine needs and that filter refuses.
	FilteredCalls []string `json:"filteredCalls"`
	// MaskedProc lists the mounts that cover parts of /proc.
	MaskedProc []string `json:"maskedProc"`

	YamaScope int `json:"yamaScope"`
	// Traced reports that a debugger or an outer sandbox traces the caller.
	Traced bool `json:"traced"`
}

// readLinux fills in what the files of a Linux host tell.
func (f *Facts) readLinux(root fs.FS) {
	read := func(name string) string {
		text, _ := fs.ReadFile(root, name) // A kernel without a setting has no such obstacle.
		return strings.TrimSpace(string(text))
	}
	present := func(name string) bool {
		_, err := fs.Lstat(root, name)
		return err == nil
	}
	f.Kernel = read("proc/sys/kernel/osrelease")
	f.NoUserNamespaces = present("proc/self/ns/mnt") && !present("proc/self/ns/user")
	f.UserNamespacesOff = read("proc/sys/kernel/unprivileged_userns_clone") == "0"
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		if name := "max_" + kind + "_namespaces"; read("proc/sys/user/"+name) == "0" {
			f.ZeroQuotas = append(f.ZeroQuotas, "user."+name)
		}
	}
	f.AppArmorRestricts = read("proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1"
	if profile, enforced := strings.CutSuffix(read("proc/self/attr/apparmor/current"), " (enforce)"); enforced {
		f.AppArmorProfile = profile
	}
	f.YamaScope, _ = strconv.Atoi(read("proc/sys/kernel/yama/ptrace_scope")) // No Yama is scope 0.
	f.MaskedProc = maskedProc(read("proc/self/mountinfo"))
	f.readStatus(read("proc/self/status"))
	switch {
	case present(".dockerenv"):
		f.Container = "Docker"
	case present("run/.containerenv"):
		f.Container = "Podman"
	case present("run/secrets/kubernetes.io"):
		f.Container = "Kubernetes"
	}
}

func (f *Facts) readStatus(status string) {
	const sysAdmin = 1 << 21
	for line := range strings.Lines(status) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":\t")
		switch name {
		case "Seccomp":
			f.Filtered = value == "2"
		case "TracerPid":
			f.Traced = value != "0"
		case "CapEff":
			capabilities, err := strconv.ParseUint(value, 16, 64)
			f.Admin = err == nil && capabilities&sysAdmin != 0
		}
	}
}

func maskedProc(mountinfo string) []string {
	// The kernel allows a new /proc when only its permanently empty folders are covered.
	harmless := []string{"/proc/sys/fs/binfmt_misc", "/proc/fs/nfsd", "/proc/xen"}
	var masked []string
	for line := range strings.Lines(mountinfo) {
		const mountPoint = 4
		fields := strings.Fields(line)
		if len(fields) > mountPoint && strings.HasPrefix(fields[mountPoint], "/proc/") && !slices.Contains(harmless, fields[mountPoint]) {
			masked = append(masked, fields[mountPoint])
		}
	}
	return masked
}
