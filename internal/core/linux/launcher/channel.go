//go:build linux && (amd64 || arm64)

package launcher

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/forkvm"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/wire"
)

// channel takes scripts to forked children, and brings back their reports.
type channel struct {
	book     forkvm.Book
	children *wire.Conn
}

// open returns the children's end.
func (c *channel) open() (int, error) {
	pair, err := wire.Pair()
	if err != nil {
		return 0, err
	}
	// The kernel then says which process wrote each report.
	err = unix.SetsockoptInt(pair[0], unix.SOL_SOCKET, unix.SO_PASSCRED, 1)
	var opening error
	c.children, opening = wire.Open(pair[0])
	if err := errors.Join(err, opening); err != nil {
		unix.Close(pair[1])
		return 0, err
	}
	return pair[1], nil
}

func (c *channel) assemble(write func(*forkvm.Script)) (forkvm.Code, *plan.Failure) {
	s := c.book.New()
	write(s)
	code, err := s.Assemble()
	if err != nil {
		return nil, plan.Fail(plan.Invalid, "the command and its policy are too large: %v", err)
	}
	return code, nil
}

// send writes a script, and then the descriptors that it receives.
func (c *channel) send(write func(*forkvm.Script), fds ...int) *plan.Failure {
	code, failure := c.assemble(write)
	if failure != nil {
		return failure
	}
	// A child that is gone has left a report of why, or a closed socket.
	_ = c.children.WriteAll(code)
	if len(fds) > 0 {
		_ = c.children.Write([]byte{0}, fds...)
	}
	return nil
}
