//go:build linux && (amd64 || arm64)

package forkvm

import (
	"encoding/binary"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

// Arg is an argument of a call: an Int, an Address or a Cell.
type Arg interface {
	word() (value uint64, indirect bool)
}

// Int is a number.
type Int int64

// Address points to data in the script.
type Address uint64

// Cell is an int32 in the script. As an argument it passes what it then holds.
type Cell uint64

func (i Int) word() (uint64, bool)     { return uint64(i), false }
func (a Address) word() (uint64, bool) { return uint64(a), false }
func (c Cell) word() (uint64, bool)    { return uint64(c), true }

// Step says what a call is for.
type Step struct {
	What, Path string
	// Isolates says that a failure shows the way of acquiring privilege not to work.
	Isolates bool
}

func (s Step) String() string {
	if s.Path == "" {
		return s.What
	}
	return fmt.Sprintf("%s %q", s.What, s.Path)
}

// Book numbers the steps of all the scripts of one run.
type Book struct {
	// Fail is the number, from 1, of a call to break, among those whose failure
	// must stop the run.
	Fail int

	steps    []Step
	required int
	// script is the one being written. Its buffers serve the next one too.
	script Script
}

// Step returns the step that a child reported.
func (b *Book) Step(number int32) Step { return b.steps[number] }

// Next is the number that the next step gets.
func (b *Book) Next() int32 { return int32(len(b.steps)) }

// Script is a list of calls, and their data.
type Script struct {
	book   *Book
	base   uint64
	data   []byte
	ops    []Op
	labels []*Label
	steady bool
}

// New starts a script. The one before it must have been assembled.
func (b *Book) New() *Script {
	base, _ := ArenaAddress() // Without an arena no child starts, and ForkChild says why.
	s := &b.script
	if s.book == nil {
		const usualSteps, usualCalls = 96, 256
		b.steps, s.data, s.ops = make([]Step, 0, usualSteps), make([]byte, 0, 4096), make([]Op, 0, usualCalls)
	}
	*s = Script{book: b, base: base, data: s.data[:0], ops: s.ops[:0]}
	s.Doing("set up", "")
	return s
}

// Doing names the step that the next calls belong to.
func (s *Script) Doing(what, path string) {
	s.book.steps = append(s.book.steps, Step{What: what, Path: path})
}

// Isolating is Doing, for a step that only a working privilege allows.
func (s *Script) Isolating(what string) {
	s.book.steps = append(s.book.steps, Step{What: what, Isolates: true})
}

// Steady says whether the next calls run beside the command, and so are not
// set-up calls that Book.Fail may break.
func (s *Script) Steady(steady bool) { s.steady = steady }

// Data adds bytes, aligned for any type.
func (s *Script) Data(data []byte) Address {
	s.data = append(s.data, make([]byte, -len(s.data)&7)...)
	at := Address(s.base) + Address(len(s.data))
	s.data = append(s.data, data...)
	return at
}

// Text adds a C string.
func (s *Script) Text(text string) Address {
	at := Address(s.base) + Address(len(s.data))
	s.data = append(append(s.data, text...), 0)
	return at
}

// Words adds a struct of 64-bit fields.
func (s *Script) Words(words ...uint64) Address { return s.Data(sys.Bytes(words...)) }

// Texts adds a null-terminated array of C strings.
func (s *Script) Texts(texts []string) Address {
	pointers := make([]uint64, len(texts)+1)
	for i, text := range texts {
		pointers[i] = uint64(s.Text(text))
	}
	return s.Words(pointers...)
}

// Cell adds a cell.
func (s *Script) Cell() Cell { return Cell(s.Words(0)) }

// Call is an instruction that can still be qualified.
type Call struct {
	script *Script
	index  int
}

// Call adds a system call, which must succeed.
func (s *Script) Call(nr uint64, args ...Arg) Call {
	op := Op{Nr: nr, Step: uint64(len(s.book.steps) - 1)}
	for i, arg := range args {
		value, indirect := arg.word()
		op.Args[i] = value
		if indirect {
			op.Indirect |= 1 << i
		}
	}
	if s.steady {
		op.Indirect |= steadyMark
	}
	s.ops = append(s.ops, op)
	return Call{s, len(s.ops) - 1}
}

// steadyMark is a bit of Op.Indirect that belongs to no argument.
const steadyMark = 1 << 63

// Into stores the result, or the negated errno, in cell.
func (c Call) Into(cell Cell) Cell {
	c.script.ops[c.index].Out = uint64(cell)
	return cell
}

// Result stores the result in a new cell.
func (c Call) Result() Cell { return c.Into(c.script.Cell()) }

// Allow lets the call fail with errno.
func (c Call) Allow(errno syscall.Errno) Call {
	c.script.ops[c.index].Allowed = uint64(errno)
	return c
}

// AllowAny lets the call fail in any way.
func (c Call) AllowAny() Call { return c.Allow(syscall.Errno(AnyErrno)) }

// Else jumps to label when the call fails in the way allowed.
func (c Call) Else(label *Label) Call {
	label.users = append(label.users, c.index)
	return c
}

// Label is a place to jump to.
type Label struct {
	index int
	users []int
}

// Mark puts label before the next instruction.
func (s *Script) Mark(label *Label) {
	label.index = len(s.ops)
	s.labels = append(s.labels, label)
}

// JumpIfEqual jumps to label if a equals b.
func (s *Script) JumpIfEqual(a, b Arg, label *Label) { s.Call(OpJumpIfEqual, a, b).Else(label) }

// Jump jumps to label.
func (s *Script) Jump(label *Label) { s.JumpIfEqual(Int(0), Int(0), label) }

// Set stores value in cell.
func (s *Script) Set(cell Cell, value Arg) { s.Call(OpSet, value).Into(cell) }

// Close closes a descriptor.
func (s *Script) Close(fd Arg) { s.Call(unix.SYS_CLOSE, fd) }

// Exit ends the process.
func (s *Script) Exit() { s.Call(unix.SYS_EXIT_GROUP, Int(0)) }

// Code is what to write to a child's socket, in order. It is valid until the book's next script.
type Code [][]byte

// Assemble finishes the script.
func (s *Script) Assemble() (Code, error) {
	for _, label := range s.labels {
		for _, user := range label.users {
			s.ops[user].Jump = uint64(label.index) + 1
		}
	}
	for i := range s.ops {
		op := &s.ops[i]
		if op.Nr < OpJumpIfEqual && op.Allowed != AnyErrno && op.Indirect&steadyMark == 0 {
			s.book.required++
			if s.book.required == s.book.Fail {
				const noSuchCall = 1023
				op.Nr = noSuchCall
			}
		}
	}
	offset, ops := uint64(s.Data(nil))-s.base, sys.Bytes(s.ops...)
	size := len(s.data) + len(ops)
	if size > ArenaSize {
		return nil, unix.E2BIG
	}
	return Code{sys.Bytes(Header{Size: uint64(size), OpsOffset: offset, OpCount: uint64(len(s.ops))}), s.data, ops}, nil
}

// message adds a msghdr for size bytes at data and count descriptors, and
// returns it with the cells of the descriptors.
func (s *Script) message(data Address, size, count int) (Address, []Cell) {
	vector := s.Words(uint64(data), uint64(size))
	if count == 0 {
		return s.Words(0, 0, uint64(vector), 1, 0, 0, 0), nil
	}
	rights := unix.UnixRights(make([]int, count)...)
	for i := range count {
		binary.NativeEndian.PutUint32(rights[unix.CmsgLen(4*i):], ^uint32(0)) // Invalid until filled in.
	}
	control := s.Data(rights)
	cells := make([]Cell, count)
	for i := range cells {
		cells[i] = Cell(control) + Cell(unix.CmsgLen(4*i))
	}
	return s.Words(0, 0, uint64(vector), 1, uint64(control), uint64(len(rights)), 0), cells
}

// ReceiveDescriptors reads one byte from the control socket, with count descriptors.
func (s *Script) ReceiveDescriptors(count int) []Cell {
	header, cells := s.message(s.Words(0), 1, count)
	s.Call(unix.SYS_RECVMSG, Int(ControlFD), header, Int(unix.MSG_CMSG_CLOEXEC), Int(0), Int(0), Int(sys.Mark))
	return cells
}

// Report writes a Report to the control socket, with descriptors.
func (s *Script) Report(kind int32, values []Arg, fds ...Cell) {
	report := sys.Bytes(Report{Kind: kind})
	at := s.Data(report)
	for i, value := range values {
		s.Set(Cell(at)+Cell(4+4*i), value)
	}
	if len(fds) == 0 {
		s.Call(unix.SYS_WRITE, Int(ControlFD), at, Int(len(report)))
		return
	}
	header, cells := s.message(at, len(report), len(fds))
	for i, fd := range fds {
		s.Set(cells[i], fd)
	}
	s.Call(unix.SYS_SENDMSG, Int(ControlFD), header, Int(unix.MSG_NOSIGNAL), Int(0), Int(0), Int(sys.Mark))
}
