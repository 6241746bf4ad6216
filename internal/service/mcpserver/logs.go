package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/report/printable"
)

// maxBacklog holds whatever the output limit is, as a server may print for days while nobody reads.
const maxBacklog = 8 << 20

// backlog holds what background processes have printed and been refused since it was last read.
type backlog struct {
	mu      sync.Mutex
	output  *excerpt
	denials []confine.Denial
	// omitted counts the denials beyond maxDenials, and untold those that no result has mentioned.
	omitted, untold int
}

// logsResult is the answer of the tool logs.
type logsResult struct {
	Output    string           `json:"output"`
	Truncated bool             `json:"truncated"`
	Denials   []confine.Denial `json:"denials"`
	Warnings  []string         `json:"warnings"`
}

func newBacklog(size int64) *backlog { return &backlog{output: &excerpt{size: min(size, maxBacklog)}} }

func (b *backlog) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.output.Write(p)
}

func (b *backlog) hear(event confine.Event) {
	if event.Type != confine.EventDenial || event.Denial.Tolerated {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.untold++
	if len(b.denials) < maxDenials {
		b.denials = append(b.denials, *event.Denial)
	} else {
		b.omitted++
	}
}

// news returns a warning, once, if there are new denials.
func (b *backlog) news() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.untold == 0 {
		return nil
	}
	b.untold = 0
	return []string{"the sandbox has refused a background process something: call logs to see what"}
}

func (b *backlog) take() logsResult {
	b.mu.Lock()
	defer b.mu.Unlock()
	output := b.output.fit()
	result := logsResult{Output: string(output.bytes()), Truncated: output.cut(), Denials: append([]confine.Denial{}, b.denials...), Warnings: []string{}}
	if b.omitted > 0 {
		result.Warnings = append(result.Warnings, fmt.Sprintf("%d more denials are left out", b.omitted))
	}
	b.output, b.denials, b.omitted, b.untold = &excerpt{size: b.output.size}, nil, 0, 0
	return result
}

func (t *tools) logs(_ context.Context, in *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	var arguments map[string]json.RawMessage
	if given := in.Params.Arguments; len(given) > 0 && (json.Unmarshal(given, &arguments) != nil || len(arguments) > 0) {
		return answer(nil, false, errors.New("logs takes no arguments")), nil
	}
	result := t.shared.logs.take()
	if t.shared.ended() {
		result.Warnings = append(result.Warnings, "no session is running, so no background process is either")
	}
	text, err := json.Marshal(result)
	return answer(printable.EscapeJSON(text), false, err), nil
}
