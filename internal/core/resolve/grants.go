package resolve

import (
	"path"
	"runtime"
	"slices"

	"github.com/confine/confine/internal/core/plan"
)

// StandardDevices are open to every run.
var StandardDevices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

// systemFolders are readable under SystemReads. Those that a host lacks are left out.
var systemFolders = map[string][]string{
	"linux":  {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store", "/proc", "/sys"},
	"darwin": {"/usr", "/bin", "/sbin", "/System", "/Library", "/etc", "/opt", "/nix/store", "/var/db/timezone", "/var/select"},
}

// target finds what a grant names. A dangling link grants nothing, and is no error.
func (r *resolver) target(kind Kind, given string) (found, *plan.Failure) {
	at := r.find(given)
	if at.Type != plan.Missing {
		return at, nil
	}
	if r.dangles(given, at) {
		r.warn("--%s %q grants nothing: it is a link to %q, and %s", kind, given, at.Name, r.absence(at))
		return at, nil
	}
	return at, plan.Fail(plan.Invalid, "grant --%s %q: %s", kind, given, r.absence(at))
}

// dangles reports whether given, which leads nowhere, is itself a link.
func (r *resolver) dangles(given string, at found) bool {
	return len(at.links) > len(r.find(path.Dir(given)).links)
}

func (r *resolver) grantWrites() *plan.Failure {
	for _, given := range r.Write {
		at, failure := r.target(Write, given)
		switch {
		case failure != nil:
			return failure.WithHint("create it first, or grant the folder that will hold it")
		case at.Type == plan.Missing, slices.Contains(StandardDevices, at.Name):
			continue
		case at.Type == plan.Device:
			return plan.Fail(plan.Invalid, "grant --write %q: it is a device", given).WithHint("use " + plan.Flag("--allow-device", at.Name))
		case ofKernel(at.Name):
			return plan.Fail(plan.Invalid, "grant --write %q: it would make the system itself writable", given)
		}
		r.Writable = append(r.Writable, at.Path)
		if !r.reach.steers(at) {
			r.asked[at.Name] = true
		}
		r.note(Write, at.Name, given, "")
	}
	if r.PrivateTmp && Within("/tmp", r.Writable) {
		return plan.Fail(plan.Invalid, "use --private-tmp: the host's /tmp is granted too").WithHint("choose one of the two")
	}
	return nil
}

func (r *resolver) grantReads() *plan.Failure {
	for _, given := range r.Read {
		switch at := r.find(given); {
		case at.Type == plan.Missing: // There is nothing to read, which is how presets name optional folders.
		case at.Type == plan.Device && !slices.Contains(StandardDevices, at.Name):
			return plan.Fail(plan.Invalid, "grant --read %q: it is a device", given).WithHint("use " + plan.Flag("--allow-device", at.Name))
		default:
			r.Readable = append(r.Readable, at.Path)
			r.reopen(at)
			r.note(Read, at.Name, given, "")
		}
	}
	return nil
}

// reopen lets a grant open what it names in a credential store, unless a run could have aimed it there.
func (r *resolver) reopen(at found) {
	if !r.reach.steers(at) {
		r.reopened = append(r.reopened, at.Name)
	}
}

func (r *resolver) grantSockets() *plan.Failure {
	for _, given := range r.Sockets {
		switch at, failure := r.target(Socket, given); {
		case failure != nil:
			return failure.WithHint("start its server first")
		case at.Type == plan.Missing:
		case at.Type != plan.Socket:
			return plan.Fail(plan.Invalid, "grant --allow-socket %q: it is not a unix socket", given)
		default:
			r.GrantedSockets = append(r.GrantedSockets, at.Path)
			r.reopen(at)
			r.note(Socket, at.Name, given, "")
		}
	}
	return nil
}

func (r *resolver) grantDevices() *plan.Failure {
	for _, given := range r.Devices {
		at, failure := r.target(Device, given)
		ofDevices := at.Type == plan.Folder && at.Name != "/dev" && plan.Within(at.Name, "/dev")
		switch {
		case failure != nil:
			return failure
		case at.Type == plan.Missing, slices.Contains(StandardDevices, at.Name):
		case plan.WithinAny(at.Name, []string{"/dev/pts", "/dev/ptmx", "/dev/console"}):
			return plan.Fail(plan.Invalid, "grant --allow-device %q: the host's terminals stay closed", given)
		case at.Type != plan.Device && !ofDevices, plan.WithinAny(at.Name, []string{"/dev/shm", "/dev/mqueue", "/dev/hugepages"}):
			return plan.Fail(plan.Invalid, "grant --allow-device %q: it is not a device", given)
		default:
			r.GrantedDevices = append(r.GrantedDevices, at.Path)
			r.note(Device, at.Name, given, "")
		}
	}
	r.GrantedDevices = Outermost(r.GrantedDevices)
	return nil
}

func (r *resolver) grantSystem() {
	if !r.SystemReads {
		return
	}
	var system []Path
	for _, name := range slices.Concat(systemFolders[runtime.GOOS], []string{"/etc/resolv.conf"}) {
		if at := r.find(name); at.Type != plan.Missing && !Restricted(at.Name, r.Hidden) && r.reach.escape(at) == "" {
			system = append(system, at.Path)
		}
	}
	for _, p := range Outermost(system) {
		r.Readable = append(r.Readable, p)
		r.note(Read, p.Name, "", "part of the system")
	}
}
