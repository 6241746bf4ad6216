//go:build unix

package testenv

import (
	"os"
	"os/exec"
	"syscall"
)

// Become makes cmd run as [User] when the test runs as root.
func Become(cmd *exec.Cmd) {
	if os.Geteuid() != 0 {
		return
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: User, Gid: User, Groups: []uint32{SecondGroup}}
}

func writeProgram(path string, image []byte) error {
	// A child forked during the write would hold the file open, and running it
	// would then fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, image, 0o755)
}
