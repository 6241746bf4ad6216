package mcpserver

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/confine/confine/internal/cli/display"
)

const (
	progressInterval = time.Second
	maxProgressLine  = 200
)

// progress is how far a call has come. Both streams of its command are written to it.
type progress struct {
	mu    sync.Mutex
	began time.Time
	tail  []byte
}

// startProgress tells a client that asked for it how the call goes. Nothing is sent once stop has returned.
func startProgress(ctx context.Context, in *mcp.CallToolRequest) (_ *progress, stop func()) {
	p, token := &progress{}, in.Params.GetProgressToken()
	if token == nil {
		return p, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	sender.Go(func() {
		for count := 1.0; ; count++ {
			select {
			case <-ctx.Done():
				return
			case <-time.After(progressInterval):
			}
			// If the client is gone, the call is cancelled too.
			_ = in.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: count, Message: p.message()})
		}
	})
	return p, func() {
		cancel()
		sender.Wait()
	}
}

func (p *progress) begin() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.began = time.Now()
}

func (p *progress) Write(output []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tail = append(p.tail, output[max(0, len(output)-maxProgressLine):]...)
	p.tail = slices.Delete(p.tail, 0, max(0, len(p.tail)-maxProgressLine))
	return len(output), nil
}

// message escapes the last line of output, as clients show it to the user.
func (p *progress) message() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.began.IsZero() {
		return "waiting for other calls to end"
	}
	message := fmt.Sprintf("running for %s", time.Since(p.began).Round(time.Second))
	line := bytes.TrimSpace(p.tail)
	if line = line[bytes.LastIndexAny(line, "\r\n")+1:]; len(line) > 0 {
		message += ": " + display.Escape(strings.ToValidUTF8(string(line), ""))
	}
	return message
}
