package conformance

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/plan"
)

// These say when a backend may refuse an ordinary thing. They ask the host and
// not the backend, which could otherwise excuse itself.

// lacksOwnHost is true where a run has no loopback, terminals or System V objects of its own.
func (t *trial) lacksOwnHost() bool {
	return t.Backend == confine.BackendLandlock && (t.Handicap.NoListener || t.unconfined(t.process(string(roleListen), "")) != done)
}

// lacksUnixSockets is true where a run without --allow-network cannot use socket files.
func (t *trial) lacksUnixSockets() bool {
	return t.cannotVetSockets() && (t.Backend == confine.BackendNamespace || t.lacksOwnHost())
}

func (t *trial) lacksAbstractNames() bool { return t.lacksUnixSockets() || t.lacksOwnHost() }

// cannotVetSockets is true where neither Landlock nor the tracer can check the connections of a socket that the run has made.
func (t *trial) cannotVetSockets() bool {
	return t.landlockABI() < plan.ABISockets && (t.Handicap.NoTracing || t.Handicap.NoBorrowing || borrowFromSelf() != nil)
}

func borrowFromSelf() error {
	self, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return err
	}
	defer unix.Close(self)
	copied, err := unix.PidfdGetfd(self, self, 0)
	if err != nil {
		return err
	}
	return unix.Close(copied)
}

// playListen asks for the kind of listener that Linux has had since 5.19.
func playListen(string) error { return listenToCalls(unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) }
