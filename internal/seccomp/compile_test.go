//go:build linux && (amd64 || arm64)

package seccomp

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/plan"
	"github.com/confine/confine/internal/sys"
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

func everyGuards() (all []plan.Guards) {
	for bits := range 1 << 6 {
		for _, sockets := range []plan.SocketMode{plan.SocketsClosed, plan.SocketsBrokered, plan.SocketsLandlock} {
			on := func(i int) bool { return bits>>i&1 != 0 }
			all = append(all, plan.Guards{
				Trace: on(0), WatchReads: on(1), WatchMappings: on(1), NoSetuid: on(2), SharedHost: on(3), BrokerTruncate: on(4), Offline: on(5), Sockets: sockets,
			})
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
		check := func(nr int64, args sys.Args) {
			want := uint32(allowed)
			if rule := table.Match(nr, &args); rule != nil {
				want = table.verdict(rule)
			}
			if got := run(sys.AuditArch, nr, args); got != want {
				t.Fatalf("%+v: call %d%x gives %#x, and the table says %#x", guards, nr, args, got, want)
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

func TestWhatNoSetOfGuardsAllows(t *testing.T) {
	const x32, otherArch = 1 << 30, unix.AUDIT_ARCH_I386
	type call struct {
		nr   int64
		args sys.Args
	}
	refused := map[string]call{
		"a user namespace":       {unix.SYS_UNSHARE, sys.Args{unix.CLONE_NEWUSER}},
		"a child in a namespace": {unix.SYS_CLONE, sys.Args{unix.CLONE_NEWUSER | uint64(unix.SIGCHLD)}},
		"clone3":                 {nr: unix.SYS_CLONE3},
		"io_uring":               {nr: unix.SYS_IO_URING_SETUP},
		"keyrings":               {nr: unix.SYS_KEYCTL},
		"bpf":                    {nr: unix.SYS_BPF},
		"typing, with high bits": {unix.SYS_IOCTL, sys.Args{0, 1<<32 | unix.TIOCSTI}},
		"a listener":             {unix.SYS_SECCOMP, sys.Args{unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER}},
		"vsock":                  {unix.SYS_SOCKET, sys.Args{unix.AF_VSOCK, unix.SOCK_STREAM}},
		"an unlisted family":     {unix.SYS_SOCKET, sys.Args{unix.AF_ALG, unix.SOCK_SEQPACKET}},
	}
	for _, guards := range everyGuards() {
		table := For(guards)
		run := machine(t, table)
		for name, c := range refused {
			rule := table.Match(c.nr, &c.args)
			if got := run(sys.AuditArch, c.nr, c.args); rule == nil || rule.Do != Refuse || got != traced && got != failing(rule.Errno) {
				t.Fatalf("%+v: %s gives %#x", guards, name, got)
			}
		}
		for _, got := range []uint32{run(otherArch, unix.SYS_READ, sys.Args{}), run(sys.AuditArch, x32|unix.SYS_READ, sys.Args{}), run(sys.AuditArch, highestKnown+1, sys.Args{})} {
			if got != failing(unix.ENOSYS) {
				t.Fatalf("%+v: an unknown call gives %#x", guards, got)
			}
		}
		if got := run(sys.AuditArch, unix.SYS_READ, sys.Args{}); got != allowed {
			t.Fatalf("%+v: read gives %#x", guards, got)
		}
	}
}
