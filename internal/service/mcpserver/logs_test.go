package mcpserver

import (
	"bytes"
	"testing"

	"github.com/confine/confine"
)

func TestTheBacklogIsBoundedWithoutAnOutputLimit(t *testing.T) {
	logs := newBacklog(confine.Unlimited)
	_, _ = logs.Write(bytes.Repeat([]byte("x"), 2*maxBacklog))
	if got := logs.take(); !got.Truncated || len(got.Output) < maxBacklog || len(got.Output) > maxBacklog+100 {
		t.Errorf("%d bytes, truncated: %v", len(got.Output), got.Truncated)
	}
}
