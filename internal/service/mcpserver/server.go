// Package mcpserver offers confined commands and proofs over the Model Context Protocol.
package mcpserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/service/job"
	"github.com/confine/confine/internal/service/schema"
	"github.com/confine/confine/proof"
)

const (
	// defaultOutput is a few thousand tokens for each stream.
	defaultOutput = 16 << 10
	maxCalls      = 16
)

// Config is what the operator chose. No call can change it.
type Config struct {
	// Run and Prove are the ceilings of the two tools. Their root is absolute.
	Run, Prove confine.Command
	// Session makes the calls of run share one sandbox.
	Session bool
	// Note tells the operator something.
	Note func(string)
}

type tools struct {
	Config
	life  context.Context
	calls chan struct{}
	// shared is nil without a session.
	shared *sharedSandbox
}

// Serve answers one client until it leaves or ctx ends. No command outlives it.
func Serve(ctx context.Context, config Config, transport mcp.Transport) error {
	config.Run.Limits.MaxOutput = cmp.Or(config.Run.Limits.MaxOutput, defaultOutput)
	t := &tools{Config: config, life: ctx, calls: make(chan struct{}, maxCalls)}
	server := mcp.NewServer(&mcp.Implementation{Name: "confined", Version: display.Version()}, nil)
	if config.Session {
		t.Prove.Policy.Publish = nil // The session holds those ports.
		t.shared = newSharedSandbox(ctx, config.Run, config.Note)
		defer t.shared.close()
		if session := t.shared.current(); hasEnded(session) {
			t.shared.retire(session) // Each call tries again, and its result says why it cannot run.
		}
		server.AddTool(logsTool(), t.logs)
	}
	t.add(server, t.runTool(), t.run)
	t.add(server, t.proveTool(), t.prove)
	return server.Run(ctx, transport)
}

// A call returns its structured result, and whether that tells of a failure to run at all.
type call func(context.Context, job.Request, *progress) (result json.RawMessage, failed bool, err error)

// add leaves the arguments to job.Parse, where the SDK's own decoding would
// reorder a finding's fields and round its numbers.
func (t *tools) add(server *mcp.Server, tool requestTool, do call) {
	tool.InputSchema = tool.input
	keys := schema.Keys(tool.input)
	server.AddTool(tool.Tool, func(ctx context.Context, in *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		req, err := job.Parse(in.Params.Arguments, keys)
		if errors.Is(err, job.ErrNoArgs) && tool.input.Properties["finding"] != nil {
			err = errors.New("finding: give one, with its poc")
		}
		if err != nil {
			return answer(nil, false, err), nil
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(t.life, cancel)()
		report, stop := startProgress(ctx, in)
		defer stop()
		select {
		case t.calls <- struct{}{}:
			defer func() { <-t.calls }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		report.begin()
		return answer(do(ctx, req, report)), nil
	})
}

func answer(result json.RawMessage, failed bool, err error) *mcp.CallToolResult {
	out := &mcp.CallToolResult{IsError: failed}
	if err != nil {
		out.SetError(err)
		return out
	}
	out.StructuredContent, out.Content = result, []mcp.Content{&mcp.TextContent{Text: string(result)}}
	return out
}

func (t *tools) prove(ctx context.Context, req job.Request, _ *progress) (json.RawMessage, bool, error) {
	ceiling := t.Prove
	if ceiling.Limits.Timeout == confine.Unlimited {
		ceiling.Limits.Timeout = 0 // Project mode lifts it for builds, not for proofs.
	}
	opts, err := req.Options(ceiling)
	if err != nil {
		return nil, false, err
	}
	opts.Target = ceiling.Root
	result := proof.Prove(ctx, proof.Finding{JSON: req.Finding}, opts)
	return result.JSON, !result.Evidence.Ran, nil
}
