// Package control knows where the control sockets of sessions lie, so that
// sessions can make them there and every run can be kept from them.
package control

// The endings of a session's files, after its name.
const (
	// SocketSuffix is for the control socket.
	SocketSuffix = ".sock"
	// LockSuffix is for a file that the supervisor keeps locked. Nobody can read it, so no run can lock it.
	LockSuffix = ".lock"
)
