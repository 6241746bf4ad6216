//go:build linux && (amd64 || arm64)

package seccomp

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

// Offsets in the kernel's seccomp_data, on a little-endian machine.
const (
	offsetNr   = 0
	offsetArch = 4
	offsetArgs = 16
)

type code = []unix.SockFilter

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(test uint16, k uint32, yes, no int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: k, Jt: uint8(yes), Jf: uint8(no)}
}

func give(verdict uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: verdict}
}

// span is the code for the calls from first up to the next span.
type span struct {
	first uint32
	code  code
}

// compile returns the filter: a check of the architecture, then a binary search
// on the call's number.
func (t *Table) compile() []unix.SockFilter {
	allow := code{give(unix.SECCOMP_RET_ALLOW)}
	absent := give(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS))
	spans := append(make([]span, 0, 128), span{0, allow})
	add := func(first uint32, c code) {
		if spans[len(spans)-1].first == first {
			spans = spans[:len(spans)-1]
		}
		if len(spans) == 0 || !slices.Equal(spans[len(spans)-1].code, c) {
			spans = append(spans, span{first, c})
		}
	}
	for rest := t.rules; len(rest) > 0; {
		nr, count := rest[0].Nr, 1
		for count < len(rest) && rest[count].Nr == nr {
			count++
		}
		add(uint32(nr), t.decide(rest[:count]))
		add(uint32(nr)+1, allow)
		rest = rest[count:]
	}
	add(highestKnown+1, code{absent})
	return search(append(make(code, 0, 512), load(offsetArch), jump(unix.BPF_JEQ, sys.AuditArch, 1, 0), absent, load(offsetNr)), spans)
}

// decide returns the code for the rules of one call.
func (t *Table) decide(rules []*Rule) code {
	last := uint32(unix.SECCOMP_RET_ALLOW)
	if at := slices.IndexFunc(rules, func(r *Rule) bool { return len(r.When) == 0 }); at >= 0 {
		rules, last = rules[:at], t.verdict(rules[at])
	}
	for len(rules) > 0 && t.verdict(rules[len(rules)-1]) == last {
		rules = rules[:len(rules)-1]
	}
	var out code
	for _, rule := range rules {
		body := code{give(t.verdict(rule))}
		for _, c := range slices.Backward(rule.When) {
			body = append(c.test(len(body)), body...)
		}
		out = append(out, body...)
	}
	return append(out, give(last))
}

// test returns code that falls through if c holds, and otherwise skips ahead.
func (c Cond) test(skip int) code {
	out := code{load(uint32(offsetArgs + 8*c.Arg))}
	if c.High {
		out[0].K += 4
	}
	if c.Mask != ^uint32(0) {
		out = append(out, unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: c.Mask})
	}
	if c.Not {
		return append(out, jump(unix.BPF_JEQ, c.Value, skip, 0))
	}
	return append(out, jump(unix.BPF_JEQ, c.Value, 0, skip))
}

func search(out code, spans []span) code {
	if len(spans) == 1 {
		return append(out, spans[0].code...)
	}
	middle, at := len(spans)/2, len(out)
	out = search(append(out, unix.SockFilter{}), spans[:middle])
	if skip := len(out) - at - 1; skip <= 255 {
		out[at] = jump(unix.BPF_JGE, spans[middle].first, skip, 0)
	} else {
		out[at] = jump(unix.BPF_JA, uint32(skip), 0, 0)
		out = slices.Insert(out, at, jump(unix.BPF_JGE, spans[middle].first, 0, 1))
	}
	return search(out, spans[middle:])
}
