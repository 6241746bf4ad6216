package broker

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// This file knows how NATS lays out a stream: its settings in meta.inf, their
// checksum in meta.sum, its messages in the numbered blocks msgs/N.blk, an index
// that can be rebuilt in msgs/index.db, and its consumers in obs.

func streamsIn(dir string) string { return filepath.Join(dir, "jetstream", "$G", "streams") }

// Blocks returns the size of each file that holds messages, by its path among the streams.
func Blocks(dir string) map[string]int64 {
	streams, sizes := os.DirFS(streamsIn(dir)), map[string]int64{}
	names, _ := fs.Glob(streams, "*/msgs/*.blk") // The pattern is well formed.
	for _, name := range names {
		if info, err := fs.Stat(streams, name); err == nil {
			sizes[name] = info.Size()
		}
	}
	return sizes
}

// Loss is a file that no longer holds all that was stored in it.
type Loss struct {
	Stream, File, Cause string
	// Unsure is set if a crash could have left the file so, with nothing lost.
	Unsure bool
}

// Inspect compares the streams of a stopped server with what Blocks last said,
// which is final if the server had stopped by then. It fails if a stream's
// settings are damaged, since NATS would pass over that stream.
func Inspect(dir string, before map[string]int64, final bool) ([]Loss, error) {
	root, now := streamsIn(dir), Blocks(dir)
	var losses []Loss
	lose := func(name string, unsure bool, cause string) {
		losses = append(losses, Loss{streamOf(name), filepath.Join(root, name), cause, unsure})
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		// A running server drops and compacts blocks, but only those that have a successor.
		unsure := !final && hasSuccessor(now, name)
		if size, found := now[name]; !found && before[name] > 0 {
			lose(name, unsure, fmt.Sprintf("it had %d bytes, and is missing", before[name]))
		} else if size < before[name] {
			lose(name, unsure && size > 0, fmt.Sprintf("it had %d bytes, and has %d", before[name], size))
		}
	}
	filled := map[string]bool{}
	for name, size := range now {
		filled[streamOf(name)] = filled[streamOf(name)] || size > 0
		if size > before[name] && !endsWhole(filepath.Join(root, name), size) {
			lose(name, true, "it ends in the middle of a message")
		}
	}
	streams, _ := os.ReadDir(root) // A new folder has none, and NATS reports any other failure.
	for _, stream := range streams {
		name := stream.Name()
		if filled[name] {
			if err := checkSettings(filepath.Join(root, name)); err != nil {
				return nil, err
			}
		} else if n := indexed(filepath.Join(root, name)); n > 0 && len(before) == 0 {
			lose(path.Join(name, "msgs"), false, fmt.Sprintf("it had %d messages, and its .blk files are empty or missing", n))
		}
	}
	for _, loss := range losses {
		// NATS checks only the last block against its index.
		if err := os.Remove(filepath.Join(root, loss.Stream, "msgs", "index.db")); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return losses, nil
}

func streamOf(block string) string { return path.Dir(path.Dir(block)) }

func hasSuccessor(blocks map[string]int64, block string) bool {
	number := func(name string) int {
		n, _ := strconv.Atoi(strings.TrimSuffix(path.Base(name), ".blk")) // Any other name is no successor.
		return n
	}
	for other := range blocks {
		if streamOf(other) == streamOf(block) && number(other) > number(block) {
			return true
		}
	}
	return false
}

// endsWhole follows the length that begins each message. Its top bit is a flag.
func endsWhole(block string, size int64) bool {
	file, err := os.Open(block)
	if err != nil {
		return false
	}
	defer file.Close()
	var at int64
	for at < size {
		var word [4]byte
		_, err := file.ReadAt(word[:], at)
		length := binary.LittleEndian.Uint32(word[:]) &^ (1 << 31)
		if err != nil || length == 0 {
			return false
		}
		at += int64(length)
	}
	return at == size
}

// indexed returns the number of messages in a stream's index, which follows two bytes of version.
func indexed(stream string) uint64 {
	index, err := os.ReadFile(filepath.Join(stream, "msgs", "index.db"))
	if err != nil || len(index) < 2 {
		return 0
	}
	n, _ := binary.Uvarint(index[2:]) // It is 0 if the index is cut short.
	return n
}

func checkSettings(stream string) error {
	const checksumLength = 16
	if data, err := os.ReadFile(filepath.Join(stream, "meta.inf")); err != nil || !json.Valid(data) {
		return damaged(stream, "meta.inf")
	}
	if data, err := os.ReadFile(filepath.Join(stream, "meta.sum")); err != nil || len(data) != checksumLength {
		return damaged(stream, "meta.sum")
	}
	return nil
}

func damaged(stream, file string) error {
	return fmt.Errorf("%q is damaged or missing: restore it, or move the folder %q away and lose what it holds", filepath.Join(stream, file), filepath.Base(stream))
}
