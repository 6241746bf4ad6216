//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/forkvm"
	"github.com/confine/confine/internal/core/linux/setup"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/wire"
)

// janitor is a process that removes a run's System V objects if the helper is killed.
type janitor struct {
	pid int
	// control closes when the helper dies, and table is a memory file of setup.Objects.
	control *wire.Conn
	table   int
}

func startJanitor() (*janitor, error) {
	table, err := unix.MemfdCreate("confine-objects", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	j := &janitor{table: table}
	if err := j.start(); err != nil {
		j.stop()
		return nil, err
	}
	return j, nil
}

func (j *janitor) start() error {
	pair, err := wire.Pair()
	if err != nil {
		return err
	}
	defer unix.Close(pair[1])
	j.control, err = wire.Open(pair[0])
	if err != nil {
		return err
	}
	j.pid, err = forkvm.ForkChild(0, pair[1])
	if err != nil {
		return err
	}
	script := new(forkvm.Book).New()
	setup.RemoveObjects(script)
	code, err := script.Assemble()
	if err != nil {
		return err
	}
	return errors.Join(j.control.WriteAll(code), j.control.Write([]byte{0}, j.table))
}

func (j *janitor) note(at int, object setup.Object) error {
	entry := sys.Bytes(object)
	_, err := unix.Pwrite(j.table, entry, int64(at*len(entry)))
	return err
}

func (j *janitor) stop() {
	unix.Close(j.table)
	if j.control != nil {
		j.control.Close()
	}
	if j.pid != 0 {
		sys.KillChild(j.pid)
	}
}
