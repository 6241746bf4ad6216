//go:build linux || darwin

package darwin

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// baseRules hold for every run. Whatever is not named stays closed, and with it
// LaunchServices, Apple Events, launchd jobs, the keychain and preferences.
const baseRules = `(version 1)
(deny default)

; The default does not reach these. The two fcntl commands change a file through a read-only descriptor.
(deny process-info*)
(deny file-link file-clone)
(deny system-fcntl (fcntl-command 80 110))
(deny mach-lookup (xpc-service-name-prefix ""))

(allow process-fork process-exec file-map-executable)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))

; Facts about the machine, and none about the environment of another process.
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "sysctl.proc_")
  (sysctl-name-prefix "kern.os") (sysctl-name-prefix "kern.max") (sysctl-name-prefix "kern.proc.pid.")
  (sysctl-name "kern.argmax") (sysctl-name "kern.boottime") (sysctl-name "kern.hostname") (sysctl-name "kern.ngroups")
  (sysctl-name "kern.secure_kernel") (sysctl-name "kern.sysv.semmns") (sysctl-name "kern.usrstack64")
  (sysctl-name "kern.version") (sysctl-name "vm.loadavg"))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
; Java asks this question in the form of a write.
(allow sysctl-write (sysctl-name "kern.grade_cputype"))

; The names of users and groups.
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
; The locks of Python's multiprocessing.
(allow ipc-posix-sem (ipc-posix-name-prefix "/mp-"))
(allow system-socket (socket-domain AF_UNIX))

(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev") (subpath "/private/var/db/dyld"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/random") (literal "/dev/urandom")
  (literal "/dev/tty") (subpath "/dev/fd"))
; The kernel grants the extension for each terminal that the run itself makes.
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl
  (literal "/dev/ptmx") (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
`

// networkRules open the host's network. The services act outside the sandbox,
// fetching what a name or a certificate points to, so no narrower grant has them.
const networkRules = `(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
(allow sysctl-read (sysctl-name-prefix "net.routetable."))
(allow mach-lookup
  (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd"))
`

// dataVolume holds everything that is not the system's, under a second name.
const dataVolume = "/System/Volumes/Data"

// typeRequest is macOS's TIOCSTI. Not every release knows that name in a
// profile, and an unknown name fails the whole profile.
const typeRequest uint32 = 0x80017472

// A rule for one operation outranks a later rule for its whole family. So a
// refusal names each single operation that some rule allows.
const (
	reads      = "file-read* file-clone"
	writes     = "file-write* file-link"
	anyWrite   = writes + " file-write-data"
	anyUse     = reads + " " + anyWrite + " file-ioctl file-map-executable process-exec network-outbound"
	replacings = "file-write-unlink file-write-create"
)

// profile is the text of a policy and its parameters. No path of the plan's is ever part of the text.
type profile struct {
	text   strings.Builder
	params []string
}

// launchArgs returns the arguments with which sandbox-exec starts the child.
// The run may connect to ports on the host's loopback.
func launchArgs(p *plan.Plan, executable string, ports []uint16) []string {
	var f profile
	f.text.WriteString(baseRules)
	f.allowFiles(p, executable)
	f.allowNetwork(p, ports)
	f.restrict(p, executable) // Last, as the last rule that matches decides.
	args := []string{"-p", f.text.String()}
	for _, param := range f.params {
		args = append(args, "-D", param)
	}
	return append(args, "--", executable, childArg)
}

func (f *profile) allowFiles(p *plan.Plan, executable string) {
	for _, name := range p.Seatbelt.Readable {
		switch {
		case name == "/":
			f.rule("allow", reads, `(require-all (subpath "/") (require-not (subpath "/dev")))`)
		case name == "/System":
			f.rule("allow", reads, `(require-all (subpath "/System") (require-not (subpath "`+dataVolume+`")))`)
		case !plan.Within(name, "/dev"):
			f.rule("allow", reads, f.filter("subpath", name))
		}
	}
	f.rule("allow", reads, f.filter("literal", executable))
	for _, name := range p.View.Writable {
		f.rule("allow", reads+" "+writes, f.filter("subpath", name))
	}
	if p.Seatbelt.Terminal != "" {
		f.rule("allow", "file-read* file-write-data file-ioctl", f.filter("literal", p.Seatbelt.Terminal))
	}
}

// allowNetwork names remote ends only: a rule on the local end matches every connection.
func (f *profile) allowNetwork(p *plan.Plan, ports []uint16) {
	if p.Seatbelt.HostNetwork {
		f.text.WriteString(networkRules)
	}
	for _, port := range ports {
		f.rule("allow", "network-outbound", fmt.Sprintf(`(remote tcp "localhost:%d")`, port))
	}
	for _, socket := range p.View.Sockets {
		f.rule("allow", "network-outbound", f.filter("literal", socket))
	}
}

func (f *profile) restrict(p *plan.Plan, executable string) {
	f.rule("deny", "file-ioctl", fmt.Sprintf("(ioctl-command %d)", typeRequest))
	f.rule("deny", "file-clone", "(vnode-type DIRECTORY)") // One call would copy a whole tree, hidden parts included.
	// The next run starts the executable again, outside the sandbox, as its keeper.
	protected := slices.Concat(paths(p.View.Protected), []string{executable})
	for _, name := range protected {
		f.rule("deny", anyWrite, f.filter("subpath", name))
	}
	hidden := paths(p.View.Hidden)
	for _, name := range hidden {
		f.rule("deny", anyUse, f.filter("subpath", name)+" "+f.filter("subpath", dataVolume+name))
	}
	for _, name := range pinned(p.View.Writable, slices.Concat(protected, hidden, p.View.Sockets)) {
		f.rule("deny", replacings, f.filter("literal", name))
	}
}

// pinned lists what must keep its name, since rules follow names and not files:
// each writable path, and the way from there to each of held.
func pinned(writable, held []string) []string {
	pins := slices.Clone(writable)
	for _, name := range held {
		for ; name != "/" && plan.WithinAny(name, writable); name = path.Dir(name) {
			pins = append(pins, name)
		}
	}
	slices.Sort(pins)
	return slices.Compact(pins)
}

func (f *profile) rule(verdict, operations, filters string) {
	fmt.Fprintf(&f.text, "(%s %s %s)\n", verdict, operations, filters)
}

// filter matches name by way of a new parameter.
func (f *profile) filter(kind, name string) string {
	key := fmt.Sprint("PATH_", len(f.params))
	f.params = append(f.params, key+"="+name)
	return fmt.Sprintf("(%s (param %q))", kind, key)
}

func paths(list []plan.Restriction) (names []string) {
	for _, r := range list {
		names = append(names, r.Path)
	}
	return names
}
