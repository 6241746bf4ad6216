package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
)

// Fault says why the streams take no writes. After one write has failed, NATS
// refuses all others until it is restarted.
func (s *Server) Fault() error {
	now := s.current.Load()
	if cause := now.log.writeError.Load(); cause != nil {
		return errors.New("the queue's storage failed: " + *cause)
	}
	if !now.nats.Running() || !now.nats.JetStreamEnabled() {
		return errors.New("the queue's storage has shut down")
	}
	return nil
}

// Restart reopens the streams, at the same address. Clients reconnect by themselves.
func (s *Server) Restart() error {
	s.Stop()
	return s.open()
}

// InProcessConn leads to whichever server is running now.
func (s *Server) InProcessConn() (net.Conn, error) {
	now := s.current.Load().nats
	if !now.Running() {
		return nil, server.ErrServerNotRunning
	}
	return now.InProcessConn()
}

// open starts NATS with every stream that holds a message, or not at all.
func (s *Server) open() error {
	for mended := false; ; mended = true {
		next, err := launch(s.cfg)
		if err != nil {
			return err
		}
		faults := next.unopened(s.cfg.Dir)
		if len(faults) == 0 {
			s.current.Store(next)
			return nil
		}
		next.stop()
		if mended {
			return fmt.Errorf("open the streams in %q: %s", s.cfg.Dir, faults[0].Error)
		}
		for _, fault := range faults {
			if err := s.discard(fault); err != nil {
				return err
			}
		}
	}
}

// unopened lists the streams and consumers that are on disk, and that NATS has passed over.
func (i *instance) unopened(dir string) []server.HealthzError {
	faults := i.nats.Healthz(&server.HealthzOptions{Details: true}).Errors
	if len(faults) > 0 {
		return faults
	}
	consumers, _ := fs.Glob(os.DirFS(streamsIn(dir)), "*/obs/*") // The pattern is well formed.
	for _, folder := range consumers {
		one := server.HealthzOptions{Account: server.DEFAULT_GLOBAL_ACCOUNT, Stream: streamOf(folder), Consumer: path.Base(folder)}
		if problem := i.nats.Healthz(&one).Error; problem != "" {
			faults = append(faults, server.HealthzError{Stream: one.Stream, Consumer: one.Consumer, Error: problem})
		}
	}
	return faults
}

// discard removes what NATS could not open, if it holds no message and so can be made again.
func (s *Server) discard(fault server.HealthzError) error {
	folder := filepath.Join(streamsIn(s.cfg.Dir), fault.Stream)
	switch {
	case fault.Stream == "":
		return fmt.Errorf("open the streams in %q: %s", s.cfg.Dir, fault.Error)
	case fault.Consumer != "":
		folder = filepath.Join(folder, "obs", fault.Consumer)
	default:
		for block, size := range Blocks(s.cfg.Dir) {
			if streamOf(block) == fault.Stream && size > 0 {
				return fmt.Errorf("%s: %w", fault.Error, damaged(folder, "meta.inf"))
			}
		}
	}
	s.cfg.Log.Warn("a damaged folder that holds no job and no result is made again", "folder", folder)
	return os.RemoveAll(folder)
}
