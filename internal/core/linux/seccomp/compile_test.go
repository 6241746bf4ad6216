//go:build linux && (amd64 || arm64)

package seccomp

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"reflect"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

const (
	allowed = unix.SECCOMP_RET_ALLOW
	traced  = unix.SECCOMP_RET_TRACE
)

func failing(errno unix.Errno) uint32 { return unix.SECCOMP_RET_ERRNO | uint32(errno) }

// machine runs a compiled filter on an independent implementation of BPF.
func machine(t *testing.T, table *Table) func(arch uint32, nr int64, args sys.Args) uint32 {
	var raw []bpf.RawInstruction
	for _, f := range table.Filter() {
		raw = append(raw, bpf.RawInstruction{Op: f.Code, Jt: f.Jt, Jf: f.Jf, K: f.K})
	}
	program, whole := bpf.Disassemble(raw)
	vm, err := bpf.NewVM(program)
	if !whole || err != nil {
		t.Fatalf("the filter does not load: %v", err)
	}
	return func(arch uint32, nr int64, args sys.Args) uint32 {
		// The VM loads words in network order.
		data := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(nr)), arch)
		data = append(data, make([]byte, 8)...)
		for _, arg := range args {
			data = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(data, uint32(arg)), uint32(arg>>32))
		}
		verdict, err := vm.Run(data)
		if err != nil {
			t.Fatal(err)
		}
		return uint32(verdict)
	}
}

// everyGuards returns each set in which at most two switches are on, or at
// most two are off. It finds the switches itself, so a new one is covered.
func everyGuards() (all []plan.Guards) {
	var g plan.Guards
	var switches []reflect.Value
	for i, fields := 0, reflect.ValueOf(&g).Elem(); i < fields.NumField(); i++ {
		if fields.Field(i).Kind() == reflect.Bool {
			switches = append(switches, fields.Field(i))
		}
	}
	for set := range uint(1) << len(switches) {
		if on := bits.OnesCount(set); min(on, len(switches)-on) > 2 {
			continue
		}
		for i, field := range switches {
			field.SetBool(set>>i&1 != 0)
		}
		for _, g.Sockets = range []plan.SocketMode{plan.SocketsClosed, plan.SocketsBrokered, plan.SocketsLandlock} {
			all = append(all, g)
		}
	}
	return all
}

// The tracer reads the table and the kernel runs the filter, so the two must agree.
func TestTheFilterIsTheTable(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, guards := range everyGuards() {
		table := For(guards)
		run := machine(t, table)
		var listening func(uint32, int64, sys.Args) uint32
		if table.ListeningFilter() != nil {
			listening = machine(t, &Table{filter: table.ListeningFilter()})
		}
		check := func(nr int64, args sys.Args) {
			want, rule := uint32(allowed), table.Match(nr, &args)
			if rule != nil {
				want = table.verdict(rule)
			}
			if got := run(sys.AuditArch, nr, args); got != want {
				t.Fatalf("%+v: call %d%x gives %#x, and the table says %#x", guards, nr, args, got, want)
			}
			if rule != nil && table.Notifies(rule) {
				want = unix.SECCOMP_RET_USER_NOTIF
			}
			if listening != nil && listening(sys.AuditArch, nr, args) != want {
				t.Fatalf("%+v: with a listener, call %d%x does not give %#x", guards, nr, args, want)
			}
		}
		for nr := range int64(highestKnown + 1) {
			check(nr, sys.Args{})
		}
		for _, rule := range table.Rules() {
			for range 8 {
				var args sys.Args
				for _, c := range rule.When {
					args[c.Arg] = []uint64{uint64(c.Value), uint64(c.Value) | 1<<40, uint64(c.Mask), random.Uint64()}[random.IntN(4)]
				}
				check(rule.Nr, args)
			}
		}
	}
}

func TestAnUnknownCallDoesNotExist(t *testing.T) {
	const x32, otherArch = 1 << 30, unix.AUDIT_ARCH_I386
	for _, guards := range everyGuards() {
		run := machine(t, For(guards))
		for _, got := range []uint32{run(otherArch, unix.SYS_READ, sys.Args{}), run(sys.AuditArch, x32|unix.SYS_READ, sys.Args{}), run(sys.AuditArch, highestKnown+1, sys.Args{})} {
			if got != failing(unix.ENOSYS) {
				t.Fatalf("%+v: an unknown call gives %#x", guards, got)
			}
		}
	}
}
