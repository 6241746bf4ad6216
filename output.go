package confine

import (
	"bytes"
	"sync"

	"github.com/confine/confine/internal/plan"
)

// capture keeps the start of a stream.
type capture struct {
	// limit is zero for no limit.
	limit int64

	mu        sync.Mutex
	data      []byte
	truncated bool
}

func (c *capture) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := data
	if room := c.limit - int64(len(c.data)); c.limit != 0 && int64(len(data)) > room {
		kept, c.truncated = data[:room], true
	}
	c.data = append(c.data, kept...)
	return len(data), nil
}

func (c *capture) take() (data []byte, truncated bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.data, c.truncated
}

// refusalTexts are what programs print when a sandbox refuses them, in lower case.
var refusalTexts = []struct {
	text string
	op   plan.Op
}{
	{"read-only file system", plan.OpWrite},
	{"permission denied", plan.OpWrite},
	{"operation not permitted", plan.OpSyscall},
	{"network is unreachable", plan.OpConnect},
	{"enetunreach", plan.OpConnect},
}

// errorText guesses at refusals from the command's stderr, where the kernel cannot be observed.
type errorText struct {
	ledger plan.Ledger
	// tail is the end of the last write, as a phrase may span two.
	tail []byte
}

func (e *errorText) Write(data []byte) (int, error) {
	const longestPhrase = 32
	text := append(e.tail, data...)
	for i, c := range text {
		if 'A' <= c && c <= 'Z' {
			text[i] = c - 'A' + 'a'
		}
	}
	for _, r := range refusalTexts {
		if count := bytes.Count(text, []byte(r.text)) - bytes.Count(text[:len(e.tail)], []byte(r.text)); count > 0 {
			e.ledger.Add(plan.Denial{Op: r.op, Target: plan.Unknown, Count: count})
		}
	}
	e.tail = append(text[:0], text[max(0, len(text)-longestPhrase):]...)
	return len(data), nil
}
