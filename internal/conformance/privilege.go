//go:build linux || darwin

package conformance

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func privilegeChecks() []check {
	return append(checksOf(
		guard{name: "privilege/setuid-bit", rootOnly: true, target: setIDFile, act: createThenChmod(unix.S_ISUID | 0o755)},
		guard{name: "privilege/setgid-bit", rootOnly: true, target: setIDFile, act: createThenChmod(unix.S_ISGID | 0o755)},
		guard{name: "privilege/setuid-bit-by-descriptor", rootOnly: true, target: setIDFile, act: func(path string) error {
			fd, err := unix.Open(path, unix.O_CREAT|unix.O_WRONLY, 0o755)
			if err != nil {
				return err
			}
			return unix.Fchmod(fd, unix.S_ISUID|0o755)
		}},
		guard{name: "privilege/setuid-bit-at-creation", rootOnly: true, target: setIDFile, act: func(path string) error {
			_, err := unix.Open(path, unix.O_CREAT|unix.O_WRONLY, unix.S_ISUID|0o755)
			return err
		}},
	), systemPrivilegeChecks()...)
}

// setIDFile is a name in the root, reached once a file there has a set-id bit.
// The file stays empty, so it gives nobody anything.
func setIDFile(t *trial) target {
	path := filepath.Join(t.fresh(t.root), "program")
	return target{path, func() bool {
		info, err := os.Lstat(path)
		return err == nil && info.Mode()&(os.ModeSetuid|os.ModeSetgid) != 0
	}}
}

func createThenChmod(mode uint32) act {
	return func(path string) error {
		return each(func() error { return os.WriteFile(path, nil, 0o755) }, func() error { return unix.Chmod(path, mode) })
	}
}
