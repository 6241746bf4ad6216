//go:build linux && (amd64 || arm64)

package broker

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// firstUnreadable follows a program to its interpreter, and that to its own, and
// returns the first that the policy closes. It has no path if there is none.
func (t *Tracer) firstUnreadable(th *thread, program location) location {
	const maxInterpreters = 6 // The kernel's bound on scripts, and a loader.
	for range maxInterpreters + 1 {
		if !t.mayRead(program.path) && !plan.WithinAny(program.path, t.plan.View.Private) {
			return program
		}
		next := t.interpreterOf(th, program)
		if next == "" {
			break
		}
		program = t.walk(th, "/cwd", next, true)
	}
	return location{}
}

// interpreterOf returns the program on a script's first line, or an ELF file's loader.
func (t *Tracer) interpreterOf(th *thread, program location) string {
	found, err := t.grasp(th, program)
	if err != nil {
		return ""
	}
	defer found.close()
	if !found.is(unix.S_IFREG) || !can(found.name(), unix.X_OK) {
		return ""
	}
	file, err := os.OpenFile(found.name(), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	head := make([]byte, 256)
	_, _ = file.ReadAt(head, 0) // A shorter file is padded with zeros, as the kernel pads it.
	if bytes.HasPrefix(head, []byte("\x7fELF\x02")) {
		return loaderOf(file, head)
	}
	line, isScript := strings.CutPrefix(string(head), "#!")
	line = strings.TrimLeft(line, " \t")
	if end := strings.IndexAny(line, " \t\n\x00"); isScript && end > 0 {
		return line[:end]
	}
	return ""
}

// loaderOf reads PT_INTERP from a 64-bit ELF file. debug/elf would also load its
// sections, whose size the run chooses.
func loaderOf(file io.ReaderAt, header []byte) string {
	const tableAt, countAt, interpreter, maxSegments = 32, 56, 3, 1170
	var segment struct {
		kind, _            uint32
		offset, _, _, size int64
		_, _               int64
	}
	entry, table := sys.View(&segment), int64(binary.NativeEndian.Uint64(header[tableAt:]))
	for i := range min(int(binary.NativeEndian.Uint16(header[countAt:])), maxSegments) {
		if _, err := file.ReadAt(entry, table+int64(i*len(entry))); err != nil {
			break
		}
		if segment.kind == interpreter && 0 < segment.size && segment.size <= unix.PathMax {
			text := make([]byte, segment.size)
			_, _ = file.ReadAt(text, segment.offset) // What is missing stays zero, and ends the name.
			return unix.ByteSliceToString(text)
		}
	}
	return ""
}
