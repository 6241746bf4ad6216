package backend

import (
	"slices"

	"github.com/confine/confine/internal/core/plan"
)

// exposure is what a kernel file system gives to a run that can only read it.
type exposure uint8

const (
	exposesSettings exposure = iota + 1
	exposesProcesses
	exposesQueues // A descriptor that is open for reading takes messages out.
	exposesDevices
)

// kernelFileSystems are those in which a write changes the system and not a file.
var kernelFileSystems = map[string]exposure{
	"proc": exposesProcesses, "mqueue": exposesQueues,
	"devpts": exposesDevices, "devtmpfs": exposesDevices, "binder": exposesDevices, "functionfs": exposesDevices,

	"sysfs": exposesSettings, "cgroup": exposesSettings, "cgroup2": exposesSettings, "cpuset": exposesSettings,
	"debugfs": exposesSettings, "tracefs": exposesSettings, "securityfs": exposesSettings, "configfs": exposesSettings,
	"bpf": exposesSettings, "pstore": exposesSettings, "efivarfs": exposesSettings, "binfmt_misc": exposesSettings,
	"fusectl": exposesSettings, "selinuxfs": exposesSettings, "smackfs": exposesSettings, "resctrl": exposesSettings,
	"nfsd": exposesSettings, "rpc_pipefs": exposesSettings, "xenfs": exposesSettings,
}

// stray is a mount of a kernel file system outside its usual place.
type stray struct {
	Path
	fileSystem string
	exposes    exposure
}

func (t mountTable) exposureOf(m *hostMount) exposure {
	// A container's /dev is a tmpfs.
	dev := t.at["/dev"]
	sharesDev := dev != nil && dev.source == location{m.source.device, "/"}
	switch name := "/dev" + m.source.path; {
	case m.fileSystem != "devtmpfs" && !sharesDev:
		return kernelFileSystems[m.fileSystem]
	case slices.Contains(standardDevices, name), plan.Within(name, "/dev/shm"):
		return 0
	default:
		return exposesDevices
	}
}

func (r *resolver) findStrays() *plan.Failure {
	for _, m := range r.table.byPoint {
		exposes := r.table.exposureOf(m)
		if exposes == 0 || ofKernel(m.point) {
			continue
		}
		for _, w := range r.Writable {
			if plan.Within(w.Name, m.point) {
				return plan.Fail(plan.Invalid, "make %q writable: the kernel's %s is mounted at %q, so that would make the system itself writable",
					w.Name, m.fileSystem, m.point)
			}
		}
		if exposes == exposesProcesses && slices.Contains(r.reopened, m.point) {
			exposes = exposesSettings
		}
		if exposes == exposesSettings && !r.exposed(m.point) {
			continue
		}
		at := r.find(m.point)
		if r.exposed(at.barrier) {
			at.Path = Path{at.barrier, plan.Folder} // The command could open it with chmod.
		}
		if at.Type != plan.Missing {
			r.strays = append(r.strays, stray{at.Path, m.fileSystem, exposes})
		}
	}
	return nil
}

// withStraysCovered returns the request as a backend with its own mounts enforces it.
// Devices need no mask there, as none opens outside /dev.
func (r *Request) withStraysCovered() *Request {
	if len(r.strays) == 0 {
		return r
	}
	var hidden, protected []Restriction
	for _, s := range r.strays {
		switch {
		case s.exposes == exposesProcesses, s.exposes == exposesQueues:
			hidden = append(hidden, Restriction{Path: s.Path})
		case within(s.Name, r.Writable):
			protected = append(protected, Restriction{Path: s.Path})
		}
	}
	covered := *r
	covered.Hidden = outermost(slices.Concat(r.Hidden, hidden))
	masked := setOf(covered.Hidden)
	covered.Protected = slices.DeleteFunc(outermost(slices.Concat(r.Protected, protected)), func(p Restriction) bool {
		return masked.holds(p.Name)
	})
	return &covered
}
