// Package mcpserver offers the tools run and prove over the Model Context Protocol.
package mcpserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	maxDenials    = 40
	maxCalls      = 16
)

type tools struct {
	life    context.Context
	ceiling confine.Command
	calls   chan struct{}
}

// New returns a server whose commands run in the ceiling's root, under its policy.
// They are cancelled when life ends.
func New(life context.Context, ceiling confine.Command) *mcp.Server {
	t := tools{life, ceiling, make(chan struct{}, maxCalls)}
	server := mcp.NewServer(&mcp.Implementation{Name: "confined", Version: display.Version()}, nil)
	policy := ceiling.Policy
	networked := policy.AllowNetwork || len(policy.AllowHosts)+len(policy.AllowPorts)+len(policy.AllowSockets) > 0
	// Neither tool takes "files": this process would write them, unconfined,
	// into a root that has protected paths.
	t.add(server, t.run, schema.RunRequest, &mcp.Tool{
		Name: "run", Title: "Run a command in a sandbox",
		Description: "Runs one command in a sandbox and returns its output and a status. " + describe(ceiling) +
			" Files in the root persist between calls; processes do not. The status is blocked if the sandbox refused" +
			" something: denials says what, and only the operator can allow it. Long output loses its middle.",
		OutputSchema: schema.Get(schema.Result), Annotations: &mcp.ToolAnnotations{OpenWorldHint: &networked},
	})
	t.add(server, t.prove, schema.FindingRequest, &mcp.Tool{
		Name: "prove", Title: "Prove a finding",
		Description: "Tells whether a security finding is real by running its proof of concept in a sandboxed copy of " + ceiling.Root +
			", which is not changed. The proof must create the file PROVEN in its working folder, and must not do so in a" +
			" control run without the target. With a patch, it also tells whether the patch closes the finding.",
		OutputSchema: schema.Get(schema.Answer),
		Annotations:  &mcp.ToolAnnotations{ReadOnlyHint: !networked && len(policy.Write) == 0, OpenWorldHint: &networked},
	})
	return server
}

func describe(ceiling confine.Command) string {
	policy := ceiling.Policy
	network := "There is no network."
	switch {
	case policy.AllowNetwork:
		network = "The network is open."
	case len(policy.AllowHosts) > 0:
		network = "It may connect to " + strings.Join(policy.AllowHosts, ", ") + "."
	case len(policy.AllowPorts) > 0:
		network = fmt.Sprintf("It may connect to the local ports %v.", policy.AllowPorts)
	}
	return fmt.Sprintf("It may write to the root, %s. %s", strings.Join(append([]string{ceiling.Root}, policy.Write...), ", and to "), network)
}

// A call returns its structured result, and whether that tells of a failure to run at all.
type call func(context.Context, job.Request) (result json.RawMessage, failed bool, err error)

// add leaves the arguments to job.Parse, where the SDK's own decoding would
// reorder a finding's fields and round its numbers.
func (t tools) add(server *mcp.Server, do call, input schema.Name, tool *mcp.Tool) {
	inputSchema := schema.Get(input, "files")
	tool.InputSchema = inputSchema
	keys := schema.Keys(inputSchema)
	server.AddTool(tool, func(ctx context.Context, in *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(t.life, cancel)()
		select {
		case t.calls <- struct{}{}:
			defer func() { <-t.calls }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		var out mcp.CallToolResult
		var result json.RawMessage
		req, err := job.Parse(in.Params.Arguments, keys)
		if input == schema.FindingRequest && errors.Is(err, job.ErrNoArgs) {
			err = errors.New("finding: give one, with its poc")
		}
		if err == nil {
			result, out.IsError, err = do(ctx, req)
		}
		if err != nil {
			out.SetError(err)
			return &out, nil
		}
		out.StructuredContent, out.Content = result, []mcp.Content{&mcp.TextContent{Text: string(result)}}
		return &out, nil
	})
}

func (t tools) run(ctx context.Context, req job.Request) (json.RawMessage, bool, error) {
	ceiling := t.ceiling
	ceiling.Limits.MaxOutput = cmp.Or(ceiling.Limits.MaxOutput, defaultOutput)
	cmd, warnings, err := req.Command(ceiling)
	if err != nil {
		return nil, false, err
	}
	stdout, stderr := &excerpt{size: cmd.Limits.MaxOutput}, &excerpt{size: cmd.Limits.MaxOutput}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	result := confine.Run(ctx, cmd)
	if result.Started {
		stdout, stderr = stdout.fit(), stderr.fit()
		result.Stdout, result.Stderr = stdout.bytes(), stderr.bytes()
		result.Truncated = stdout.cut() || stderr.cut()
	}
	result.Warnings = append(result.Warnings, warnings...)
	if extra := len(result.Denials) - maxDenials; extra > 0 {
		result.Denials = weightiest(result.Denials)
		result.Warnings = append(result.Warnings, fmt.Sprintf("%d more denials are left out", extra))
	}
	text, err := json.Marshal(result)
	return text, result.Reason != nil, err
}

// weightiest keeps the denials that block a run ahead of those that are tolerated.
func weightiest(denials []confine.Denial) []confine.Denial {
	var blocking, tolerated []confine.Denial
	for _, denial := range denials {
		if denial.Tolerated {
			tolerated = append(tolerated, denial)
		} else {
			blocking = append(blocking, denial)
		}
	}
	return slices.Concat(blocking, tolerated)[:maxDenials]
}

func (t tools) prove(ctx context.Context, req job.Request) (json.RawMessage, bool, error) {
	ceiling := t.ceiling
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
