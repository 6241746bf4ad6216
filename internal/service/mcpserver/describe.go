package mcpserver

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/limit"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/service/schema"
)

// requestTool is a tool whose arguments are a job.Request. None takes "files":
// this process would write them, unconfined, into a root that has protected paths.
type requestTool struct {
	*mcp.Tool
	input *jsonschema.Schema
}

func (t *tools) runTool() requestTool {
	input := schema.Get(schema.RunRequest, "files", "collect", "env")
	input.Properties["dir"] = &jsonschema.Schema{Type: "string", Description: "The working folder: the root, or a folder in it. A relative path starts at the root."}
	lasting := "Files in the root persist between calls; processes do not."
	if t.Session {
		lasting = "All calls share one sandbox, with its files and loopback. A process started in the background, as with \"server &\"" +
			" in a shell, lives on: reach it in later calls, read its output with logs, and stop it with kill."
		// The other limits cover the whole session.
		maps.DeleteFunc(input.Properties, func(key string, _ *jsonschema.Schema) bool {
			row, isLimit := limit.Named(plan.Feature(key))
			return isLimit && !row.PerCommand()
		})
	}
	return requestTool{input: input, Tool: &mcp.Tool{
		Name: "run", Title: "Run a command in a sandbox",
		Description: "Runs one command in a sandbox and returns its output and a status. " + describe(t.Run) + " " + lasting +
			" The status is blocked if the sandbox refused something: denials says what, and only the operator can allow it." +
			" Long output loses its middle.",
		OutputSchema: schema.Get(schema.Result, "files"), Annotations: &mcp.ToolAnnotations{OpenWorldHint: new(networked(t.Run.Policy))},
	}}
}

func (t *tools) proveTool() requestTool {
	open := networked(t.Prove.Policy)
	return requestTool{input: schema.Get(schema.FindingRequest, "files"), Tool: &mcp.Tool{
		Name: "prove", Title: "Prove a finding",
		Description: "Tells whether a security finding is real by running its proof of concept in a sandboxed copy of " + t.Prove.Root +
			", which is not changed. The proof must create the file PROVEN in its working folder, and must not do so in a" +
			" control run without the target. With a patch, it also tells whether the patch closes the finding.",
		OutputSchema: schema.Get(schema.Answer),
		Annotations:  &mcp.ToolAnnotations{ReadOnlyHint: !open && len(t.Prove.Policy.Write) == 0, OpenWorldHint: &open},
	}}
}

func logsTool() *mcp.Tool {
	result := schema.Get(schema.Result).Properties
	return &mcp.Tool{
		Name: "logs", Title: "Read background processes' output",
		Description: "Returns what the processes that run left in the background have printed, and what the sandbox has refused" +
			" them, since the last call of logs. It does not wait. Long output loses its middle.",
		InputSchema: json.RawMessage(`{"type": "object", "properties": {}, "additionalProperties": false}`),
		OutputSchema: &jsonschema.Schema{
			Type: "object", Required: []string{"output", "truncated", "denials", "warnings"},
			Properties: map[string]*jsonschema.Schema{
				"output":    {Type: "string", Description: "Both streams of every background process."},
				"truncated": result["truncated"], "denials": result["denials"], "warnings": result["warnings"],
			},
		},
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)},
	}
}

func networked(policy confine.Policy) bool {
	return policy.AllowNetwork || len(policy.AllowHosts)+len(policy.AllowHTTP)+len(policy.Secrets)+len(policy.AllowPorts)+len(policy.AllowSockets) > 0
}

func describe(ceiling confine.Command) string {
	policy := ceiling.Policy
	var network []string
	if policy.AllowNetwork {
		network = append(network, "The network is open.")
	}
	if len(policy.AllowHosts) > 0 {
		network = append(network, "It may connect to "+strings.Join(policy.AllowHosts, ", ")+".")
	}
	if len(policy.AllowPorts) > 0 {
		network = append(network, fmt.Sprintf("It may connect to the local ports %v.", policy.AllowPorts))
	}
	if len(policy.AllowHTTP) > 0 {
		network = append(network, "To these hosts it may send only these requests: "+strings.Join(policy.AllowHTTP, ", ")+".")
	}
	for _, secret := range policy.Secrets {
		name, host, _ := strings.Cut(secret, "@")
		network = append(network, fmt.Sprintf("$%s holds a placeholder, which works as the credential in the headers of HTTPS requests to %s.", name, host))
	}
	if len(network) == 0 {
		network = append(network, "There is no network.")
	}
	if len(policy.Publish) > 0 {
		network = append(network, fmt.Sprintf("The user can reach its servers on the ports %v.", policy.Publish))
	}
	writable := strings.Join(append([]string{ceiling.Root}, policy.Write...), ", and to ")
	return fmt.Sprintf("It may write to the root, %s. %s", writable, strings.Join(network, " "))
}
