package resolve

import (
	"slices"

	"github.com/confine/confine/internal/core/plan"
)

// Exposure is what a kernel file system gives to a run that can only read it.
type Exposure uint8

// The kinds of exposure.
const (
	ExposesSettings Exposure = iota + 1
	ExposesProcesses
	ExposesQueues // A descriptor that is open for reading takes messages out.
	ExposesDevices
)

// kernelFileSystems are those in which a write changes the system and not a file.
var kernelFileSystems = map[string]Exposure{
	"proc": ExposesProcesses, "mqueue": ExposesQueues,
	"devpts": ExposesDevices, "devtmpfs": ExposesDevices, "binder": ExposesDevices, "functionfs": ExposesDevices,

	"sysfs": ExposesSettings, "cgroup": ExposesSettings, "cgroup2": ExposesSettings, "cpuset": ExposesSettings,
	"debugfs": ExposesSettings, "tracefs": ExposesSettings, "securityfs": ExposesSettings, "configfs": ExposesSettings,
	"bpf": ExposesSettings, "pstore": ExposesSettings, "efivarfs": ExposesSettings, "binfmt_misc": ExposesSettings,
	"fusectl": ExposesSettings, "selinuxfs": ExposesSettings, "smackfs": ExposesSettings, "resctrl": ExposesSettings,
	"nfsd": ExposesSettings, "rpc_pipefs": ExposesSettings, "xenfs": ExposesSettings,
}

// Stray is a mount of a kernel file system outside its usual place.
type Stray struct {
	Path
	FileSystem string
	Exposes    Exposure
}

func (t MountTable) exposureOf(m *hostMount) Exposure {
	// A container's /dev is a tmpfs.
	dev := t.at["/dev"]
	sharesDev := dev != nil && dev.source == location{m.source.device, "/"}
	switch name := "/dev" + m.source.path; {
	case m.fileSystem != "devtmpfs" && !sharesDev:
		return kernelFileSystems[m.fileSystem]
	case slices.Contains(StandardDevices, name), plan.Within(name, "/dev/shm"):
		return 0
	default:
		return ExposesDevices
	}
}

func (r *resolver) findStrays() *plan.Failure {
	for _, m := range r.Mounts.byPoint {
		exposes := r.Mounts.exposureOf(m)
		if exposes == 0 || ofKernel(m.point) {
			continue
		}
		for _, w := range r.Writable {
			if plan.Within(w.Name, m.point) {
				return plan.Fail(plan.Invalid, "make %q writable: the kernel's %s is mounted at %q, so that would make the system itself writable",
					w.Name, m.fileSystem, m.point)
			}
		}
		if exposes == ExposesProcesses && slices.Contains(r.reopened, m.point) {
			exposes = ExposesSettings
		}
		if exposes == ExposesSettings && !r.exposed(m.point) {
			continue
		}
		at := r.find(m.point)
		if r.exposed(at.barrier) {
			at.Path = Path{at.barrier, plan.Folder} // The command could open it with chmod.
		}
		if at.Type != plan.Missing {
			r.Strays = append(r.Strays, Stray{at.Path, m.fileSystem, exposes})
		}
	}
	return nil
}
