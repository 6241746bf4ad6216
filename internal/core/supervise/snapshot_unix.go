//go:build unix

package supervise

import (
	"io"
	"os"
)

// snapshot stands in for an input that is a regular file. It is a sealed copy in
// memory, which the command can seek in, map and describe, and which leads nowhere.
type snapshot struct {
	callers, theirs *os.File
	start           int64
}

// maxSnapshot bounds that memory. A larger file is piped.
const maxSnapshot = 256 << 20

// takeSnapshot returns nil for a file that must be piped.
func takeSnapshot(file *os.File) *snapshot {
	if file == nil {
		return nil
	}
	info, err := file.Stat()
	// The kernel's own files have no size, and a read of one may wait or have an effect.
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxSnapshot {
		return nil
	}
	offset, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil
	}
	theirs, err := sealedCopy(io.NewSectionReader(file, 0, info.Size()), info)
	if err != nil {
		return nil
	}
	_, _ = theirs.Seek(offset, io.SeekStart) // The caller's file has just shown that the offset is valid.
	return &snapshot{file, theirs, offset}
}

// finish leaves the caller's file where the command stopped reading. If it read nothing, the
// offset is left alone: another descriptor or process may share it, and have moved it.
func (s *snapshot) finish() {
	defer s.theirs.Close()
	if offset, err := s.theirs.Seek(0, io.SeekCurrent); err == nil && offset != s.start {
		_, _ = s.callers.Seek(offset, io.SeekStart) // It fails only if the caller has closed it.
	}
}
