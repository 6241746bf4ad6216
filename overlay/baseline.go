package overlay

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// baseline is the copy as it was made. Comparing the copy with the root alone
// would take the user's own later edits for the command's.
type baseline struct {
	Version int               `json:"version"`
	Stamps  map[rawName]stamp `json:"stamps"`
}

// stamp differs after any change to a file, as a command cannot set the change time.
type stamp struct {
	Inode    uint64      `json:"i"`
	Changed  int64       `json:"c"`
	Modified int64       `json:"m"`
	Size     int64       `json:"s"`
	Mode     fs.FileMode `json:"p"`
}

func stampOf(info fs.FileInfo) stamp {
	facts := factsOf(info)
	return stamp{facts.inode.number, facts.changed.UnixNano(), info.ModTime().UnixNano(), info.Size(), info.Mode()}
}

// clockTick is the coarsest step of the kernel's clock for file times.
const clockTick = 10 * time.Millisecond

func (s *store) saveBaseline() error {
	made := time.Now()
	base := baseline{Version: baselineVersion, Stamps: map[rawName]stamp{}}
	layer := s.path(layerName)
	err := filepath.WalkDir(layer, func(file string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := os.Lstat(file)
		if err != nil {
			return err
		}
		name, err := filepath.Rel(layer, file)
		base.Stamps[rawName(filepath.ToSlash(name))] = stampOf(info)
		return err
	})
	if err != nil {
		return err
	}
	err = s.writeJSON(baselineName, base)
	time.Sleep(clockTick - time.Since(made)) // A change within the same tick would keep its stamp.
	return err
}
