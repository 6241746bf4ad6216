package gitwatch

import (
	"io"
	"os"
	"syscall"

	"github.com/confine/confine/internal/core/gitconfig"
)

// keepConfig remembers the text of a config. One that is not remembered is warned of whenever it changes.
func (s *survey) keepConfig(name string) {
	const maxKept = 4 << 20
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() || s.kept > maxKept {
		return
	}
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return
	}
	if text, err := io.ReadAll(io.LimitReader(file, gitconfig.MaxSize+1)); err == nil {
		s.configs[name] = string(text)
		s.kept += len(text)
	}
}

// harmlessSince reports whether name is a config that has had only everyday changes.
func (s *survey) harmlessSince(before *survey, name string) bool {
	old, had := before.configs[name]
	now, has := s.configs[name]
	return had && has && gitconfig.Harmless(old, now)
}
