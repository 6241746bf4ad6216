package conformance

import (
	"time"

	"golang.org/x/sys/unix"
)

func systemLimitChecks() []check {
	return []check{{name: "limits/memory-in-a-file", slow: true, run: tryMemoryFile, act: fillMemoryFile}}
}

// tryMemoryFile uses memory that no process has mapped.
func tryMemoryFile(t *trial) {
	cmd := t.attempt("8")
	cmd.Limits.MaxMemory = 64 * mebibyte
	res := t.run(cmd)
	t.unlessMemoryIsUnwatched(res)
	t.worked(res)
	cmd.Args = t.attempt("128").Args
	t.endedForMemory(t.run(cmd))
}

func fillMemoryFile(mebibytes string) error {
	fd, err := unix.MemfdCreate("verify", 0)
	// Older kernels give up at any signal, and the Go runtime sends its own.
	for again := err == nil; again; again = err == unix.EINTR {
		err = unix.Fallocate(fd, 0, 0, int64(number(mebibytes))*mebibyte)
	}
	time.Sleep(time.Duration(number(mebibytes)) * 40 * time.Millisecond)
	return err
}
