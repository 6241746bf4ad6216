//go:build !linux

package gateway

import (
	"errors"
	"io"
	"syscall"
)

// mover copies between connections.
type mover struct{}

func (*mover) close() {}

// move copies src to dst until src ends.
func (*mover) move(dst, src stream) error {
	buf := make([]byte, 32<<10)
	for {
		n, err := src.Read(buf)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if _, err := dst.Write(buf[:n]); errors.Is(err, syscall.ECONNRESET) {
			return errPeerReset
		} else if err != nil {
			return errPeerClosed
		}
	}
}

// Only Linux is asked about its queues. Elsewhere an end does not wait for them.

func hasBacklog(listener) bool { return false }

func hasUnsent(stream) bool { return false }
