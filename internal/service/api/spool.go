package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
)

const (
	// maxSmall is the largest body that waits for its client in memory.
	maxSmall = 32 << 10
	// maxSpooled bounds the larger requests together, and again the larger answers.
	maxSpooled = 1 << 30
)

var (
	errSpoolFull = errors.New("too many large bodies are under way")
	errNoSpool   = errors.New("keep a large body in the temporary folder")
)

// spools share a bounded amount of disk.
type spools struct {
	create func() (*os.File, error)
	limit  int64
	used   atomic.Int64
}

// spool holds a body for as long as its client takes, in a file unless it is small.
type spool struct {
	from  *spools
	size  int64
	small []byte
	file  *os.File
}

func (s *spools) open() *spool { return &spool{from: s} }

func (s *spool) Write(p []byte) (int, error) {
	if s.file == nil && len(s.small)+len(p) <= maxSmall {
		s.small = append(s.small, p...)
		s.size += int64(len(p))
		return len(p), nil
	}
	if s.file == nil {
		file, err := s.from.create()
		if err != nil {
			return 0, fmt.Errorf("%w: %w", errNoSpool, err)
		}
		head := s.small
		s.file, s.small, s.size = file, nil, 0
		if _, err := s.Write(head); err != nil {
			return 0, err
		}
	}
	s.size += int64(len(p))
	if s.from.used.Add(int64(len(p))) > s.from.limit {
		return 0, errSpoolFull
	}
	if n, err := s.file.Write(p); err != nil {
		return n, fmt.Errorf("%w: %w", errNoSpool, err)
	}
	return len(p), nil
}

func (s *spool) large() bool { return s.file != nil }

func (s *spool) reader() io.Reader {
	if s.file == nil {
		return bytes.NewReader(s.small)
	}
	return io.NewSectionReader(s.file, 0, s.size)
}

func (s *spool) bytes() ([]byte, error) {
	all := make([]byte, s.size)
	if _, err := io.ReadFull(s.reader(), all); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoSpool, err)
	}
	return all, nil
}

// close may be called again.
func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // Nothing in it is wanted.
		s.from.used.Add(-s.size)
	}
	*s = spool{from: s.from}
}
