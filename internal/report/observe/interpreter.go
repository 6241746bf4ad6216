//go:build linux && (amd64 || arm64)

package observe

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// firstUnreadable follows a program to its interpreter, and that to its own, and
// returns the first that the policy closes. It has no path if there is none.
func (r *reporter) firstUnreadable(th *ptrace.Thread, program decode.Location) decode.Location {
	const maxInterpreters = 6 // The kernel's bound on scripts, and a loader.
	for range maxInterpreters + 1 {
		if !r.mayRead(program.Path) && !plan.WithinAny(program.Path, r.plan.View.Private) {
			return program
		}
		next := r.interpreterOf(th, program)
		if next == "" {
			break
		}
		program = decode.Walk(th, "/cwd", next, true)
	}
	return decode.Location{}
}

// interpreterOf returns the program on a script's first line, or an ELF file's loader.
func (r *reporter) interpreterOf(th *ptrace.Thread, program decode.Location) string {
	found, err := decode.Open(th, program)
	if err != nil {
		return ""
	}
	defer found.Close()
	if !found.Is(unix.S_IFREG) || !decode.Can(found.Name(), unix.X_OK) {
		return ""
	}
	file, err := os.OpenFile(found.Name(), os.O_RDONLY|unix.O_NONBLOCK, 0)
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
