package plan

// Privilege is a way of acquiring the right to make namespaces and mounts.
type Privilege string

// The ways of acquiring privilege, in the order tried.
const (
	MapToSelf Privilege = "user namespace, mapped to the caller"
	MapToRoot Privilege = "user namespace, mapped to root"
	RealRoot  Privilege = "real root"
)

// Handicap makes a host look less able than it is, so that the plans for older
// kernels and tighter containers can be run on a new one. A backend makes up
// for each missing ability or refuses the run.
type Handicap struct {
	// LandlockABI caps the Landlock version. Zero is no cap, and a negative
	// value is a kernel without Landlock.
	LandlockABI int
	// NoTracing is a host that refuses ptrace.
	NoTracing bool
	// NoBorrowing is a host that refuses pidfd_getfd.
	NoBorrowing bool
	// NoListener is a host that refuses seccomp notifications.
	NoListener bool
	// Privilege is the only way of acquiring privilege to try.
	Privilege Privilege
	// FailStep makes the set-up call with this number, counted from 1, fail.
	FailStep int
}

// Layer keeps the root's changes elsewhere. Set either Upper and Work, or Copy.
type Layer struct {
	// Upper and Work are the folders of an overlayfs mount over the root. It
	// uses userxattr, so its marks are user.overlay.* attributes.
	Upper, Work string
	// Lower, if set, is the overlay's lower folder in place of the root, which may
	// then be Upper. No rule is resolved in it. Upper is for one use: it is not synced.
	Lower string
	// Copy is a folder to show in place of the root.
	Copy string
}
