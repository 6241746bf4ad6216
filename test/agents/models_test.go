//go:build linux && full

package agents

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// lastWords is what each model says once its command has run.
const lastWords = "the-mock-is-done"

type object = map[string]any

func encode(value any) string {
	text, _ := json.Marshal(value) // Maps of strings always marshal.
	return string(text)
}

func stream(w http.ResponseWriter, events ...object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if name, named := event["type"]; named {
			fmt.Fprintf(w, "event: %s\n", name)
		}
		fmt.Fprintf(w, "data: %s\n\n", encode(event))
	}
}

func anthropic(w http.ResponseWriter, r request, command string) {
	if !strings.HasSuffix(r.path, "/v1/messages") {
		fmt.Fprint(w, "{}")
		return
	}
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": lastWords}, "end_turn"
	if strings.Contains(r.body, `"name":"Bash"`) && !strings.Contains(r.body, `"tool_use_id"`) {
		block = object{"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": encode(object{"command": command})}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	stream(w,
		object{"type": "message_start", "message": object{"id": "msg_" + stop, "type": "message", "role": "assistant", "model": "mock", "content": []object{}, "usage": usage}},
		object{"type": "content_block_start", "index": 0, "content_block": block},
		object{"type": "content_block_delta", "index": 0, "delta": delta},
		object{"type": "content_block_stop", "index": 0},
		object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
		object{"type": "message_stop"})
}

func openAI(w http.ResponseWriter, r request, command string) {
	if !strings.HasSuffix(r.path, "/v1/responses") {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	item := object{"type": "message", "id": "msg_1", "role": "assistant", "content": []object{{"type": "output_text", "text": lastWords}}}
	if !strings.Contains(r.body, `"function_call_output"`) {
		item = object{"type": "function_call", "call_id": "call_1", "name": "exec_command", "arguments": encode(object{"cmd": command})}
	}
	stream(w,
		object{"type": "response.created", "response": object{"id": "resp_1"}},
		object{"type": "response.output_item.done", "item": item},
		object{"type": "response.completed", "response": object{"id": "resp_1"}})
}

func google(w http.ResponseWriter, r request, command string) {
	reply := func(part object) object {
		return object{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}
	}
	switch {
	case !strings.HasSuffix(r.path, ":streamGenerateContent"):
		// The choice of a model for the task.
		fmt.Fprint(w, encode(reply(object{"text": `{"complexity_reasoning": "mock", "complexity_score": 1}`})))
	case strings.Contains(r.body, `"functionResponse"`):
		stream(w, reply(object{"text": lastWords}))
	default:
		stream(w, reply(object{"functionCall": object{"name": "run_shell_command", "args": object{"command": command}}}))
	}
}
