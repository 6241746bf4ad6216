package job

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/confine/confine/internal/tree"
)

// The limits of collect, for each result.
const (
	maxCollectedBytes = 16 << 20
	maxCollectedFiles = 1000
	maxSearched       = 100_000
	maxCollectedPath  = 1024
	maxCollectDepth   = 64
	// maxNamed is how many omissions get a warning each.
	maxNamed = 10
)

// collection is what globs found in a root that cannot be trusted.
type collection struct {
	files map[string]binaryFile
	// matched says of each glob whether it found anything.
	matched  []bool
	warnings []string
	unnamed  int
	// noted is what the warnings take as JSON.
	noted int64
	// What may still be taken: bytes of content, bytes of JSON, and names to look at.
	content, room int64
	names         int
}

// collect reads the regular files that match, for as long as their JSON fits in room.
func collect(ctx context.Context, dir string, globs Globs, room int64) *collection {
	c := &collection{files: map[string]binaryFile{}, matched: make([]bool, len(globs)), content: maxCollectedBytes, room: room, names: maxSearched}
	root, err := os.OpenRoot(dir)
	if err == nil {
		defer root.Close()
		err = c.search(ctx, root, ".", globs.cursors())
	}
	if err != nil {
		c.leaveOut(".", err)
	}
	return c
}

func (c *collection) warn(format string, args ...any) {
	warning := "collect: " + fmt.Sprintf(format, args...)
	_, cost := head([]byte(warning), noteRoom)
	if len(c.warnings) == maxNamed || c.noted+cost > noteRoom/2 {
		c.unnamed++
		return
	}
	c.warnings, c.noted = append(c.warnings, warning), c.noted+cost
}

func (c *collection) leaveOut(name string, why error) {
	if failure, ok := errors.AsType[*fs.PathError](why); ok {
		why = failure.Err
	}
	c.warn("%.100q is left out: %.100v", name, why)
}

func (c *collection) noteUnmatched(globs Globs) {
	for i, glob := range globs {
		if !c.matched[i] {
			c.warn("no file was found for %.100q", glob)
		}
	}
}

func (c *collection) omissions() []string {
	if c.unnamed == 0 {
		return c.warnings
	}
	return append(c.warnings, fmt.Sprintf("collect: %d more are left out", c.unnamed))
}

func (c *collection) list(dir *os.Root) ([]fs.DirEntry, error) {
	file, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := file.ReadDir(c.names + 1)
	if len(entries) > c.names {
		c.names = 0
		return nil, fmt.Errorf("the search stops after %d names", maxSearched)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	c.names -= len(entries)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

// search looks in dir, whose path in the root is prefix.
func (c *collection) search(ctx context.Context, dir *os.Root, prefix string, cursors []cursor) error {
	entries, err := c.list(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		name := path.Join(prefix, entry.Name())
		ended, below := advance(cursors, entry.Name())
		var why error
		switch {
		case entry.IsDir() && len(below) > 0:
			why = c.descend(ctx, dir, name, below)
		case !entry.IsDir() && len(ended) > 0:
			for _, glob := range ended {
				c.matched[glob] = true
			}
			why = c.take(dir, name, entry)
		case entry.Type() == fs.ModeSymlink && slices.ContainsFunc(below, func(next cursor) bool { return !strings.HasPrefix(next.rest, anyDepth) || next.rest == anyDepth }):
			why = errLink
		}
		if why != nil {
			c.leaveOut(name, why)
		}
	}
	return nil
}

var errLink = errors.New("it is a link")

func (c *collection) descend(ctx context.Context, parent *os.Root, name string, cursors []cursor) error {
	if strings.Count(name, "/") >= maxCollectDepth {
		return fmt.Errorf("it is more than %d folders deep", maxCollectDepth)
	}
	dir, err := parent.OpenRoot(path.Base(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	return c.search(ctx, dir, name, cursors)
}

func (c *collection) take(dir *os.Root, name string, entry fs.DirEntry) error {
	switch {
	case entry.Type() == fs.ModeSymlink:
		return errLink
	case !entry.Type().IsRegular():
		return errors.New("it is not a regular file")
	case !utf8.ValidString(name) || len(name) > maxCollectedPath:
		return fmt.Errorf("its path is not UTF-8 of at most %d bytes", maxCollectedPath)
	case len(c.files) == maxCollectedFiles:
		return fmt.Errorf("a result holds at most %d files", maxCollectedFiles)
	}
	file, err := tree.Open(dir, entry.Name())
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() > c.content {
		return fmt.Errorf("its %d bytes would pass the limit of %d MiB for a result's files", info.Size(), maxCollectedBytes>>20)
	}
	cost := int64(base64.StdEncoding.EncodedLen(int(info.Size())) + escapeLen*len(name) + len(`"":{"base64":""},`))
	if cost > c.room {
		return errAnswerFull
	}
	content := make([]byte, info.Size())
	if _, err := io.ReadFull(file, content); err != nil {
		return err
	}
	c.content, c.room = c.content-info.Size(), c.room-cost
	c.files[name] = binaryFile{Base64: content}
	return nil
}
