//go:build !unix

package testenv

import (
	"os"
	"os/exec"
)

// Become makes cmd run as [User] when the test runs as root, which it never does here.
func Become(*exec.Cmd) {}

func writeProgram(path string, image []byte) error { return os.WriteFile(path, image, 0o755) }
