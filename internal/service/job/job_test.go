package job

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/limit"
	"github.com/confine/confine/internal/service/schema"
)

var allKeys = schema.Keys(schema.Get(schema.RunRequest), schema.Get(schema.FindingRequest), schema.Get(schema.BatchRequest))

var refused = map[string]string{
	``:                              "not a JSON object",
	`null`:                          "not a JSON object",
	`[{"args":["a"]}]`:              "not a JSON object",
	`{"args":["a"]`:                 "not valid JSON",
	`{"args":["a"],}`:               "not valid JSON",
	`{"args":["a"]} {}`:             "goes on",
	"{\"args\":[\"\xff\"]}":         "not UTF-8",
	`{}`:                            "name a program",
	`{"args":[]}`:                   "name a program",
	`{"args":"ls -l"}`:              "args: want a list of strings, got string",
	`{"args":["a",1]}`:              "args",
	`{"args":["a",null]}`:           "got null",
	`{"args":["a\u0000"]}`:          "NUL",
	`{"Args":["a"]}`:                `unknown key "Args"`,
	`{"args":["a"],"args":["b"]}`:   "twice",
	`{"args":["a"],"timeout":0}`:    "timeout",
	`{"args":["a"],"timeout":""}`:   "timeout",
	`{"args":["a"],"maxCpu":"-1s"}`: "maxCpu",
	`{"args":["a"],"maxProcs":[]}`:  "maxProcs",
	`{"args":["a"],"patch":"x"}`:    "only a finding",
	`{"args":["a"],"finding":{}}`:   "takes no args",
	`{"finding":[]}`:                "finding",

	`{"args":["a"],"stdinBase64":"!"}`:                              "stdinBase64",
	`{"args":["a"],"stdin":"a","stdinBase64":"YQ=="}`:               "not both",
	`{"args":["a"],"files":{"/abs":""}}`:                            "/abs",
	`{"args":["a"],"files":{"a/../../b":""}}`:                       "a/../../b",
	`{"args":["a"],"files":{"a":null}}`:                             "files: want strings, got null",
	`{"args":["a"],"files":["a"]}`:                                  "files: want an object",
	`{"finding":{"poc":{"lang":"sh","code":"x","files":{"/":""}}}}`: "poc.files",

	`{"args":["a"],"files":{"` + strings.Repeat("x", 256) + `":""}}`: "longer than 255",
}

func TestParseNamesTheCause(t *testing.T) {
	for text, cause := range refused {
		if _, err := Parse([]byte(text), allKeys); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v, want %s", text, err, cause)
		}
	}
}

func TestNumbersMayBeSpeltAsFloats(t *testing.T) {
	req, err := Parse([]byte(`{"args":["null"],"maxProcs":100.0,"maxMemory":1e9,"timeout":0.5,"maxCpu":null}`), allKeys)
	if want := (Limits{"maxProcs": "100", "maxMemory": "1000000000", "timeout": "0.5"}); err != nil || !maps.Equal(req.Limits, want) {
		t.Errorf("%+v, %v", req.Limits, err)
	}
}

func TestDescriptionHasEveryKey(t *testing.T) {
	var keys []string
	for _, field := range reflect.VisibleFields(flatRequest()) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key != "dir" { // Only the MCP server offers dir.
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	if !slices.Equal(keys, allKeys) {
		t.Errorf("a request has %v, and the description %v", keys, allKeys)
	}
}

func TestLimitsOnlyNarrow(t *testing.T) {
	ceiling := confine.Limits{Timeout: 10 * time.Second, MaxMemory: 1 << 30, MaxFileSize: confine.Unlimited}
	for _, tt := range []struct {
		limits   string
		want     confine.Limits
		warnings int
	}{
		{`"timeout":null`, ceiling, 0},
		{`"timeout":"none","maxMemory":"2G","maxProcs":5000,"maxOutput":"1G"`, ceiling, 4},
		{
			`"timeout":1.5,"maxCpu":"1h","maxMemory":"64M","maxProcs":"9","maxFileSize":"2G","maxOutput":10`,
			confine.Limits{Timeout: 1500 * time.Millisecond, MaxCPU: time.Hour, MaxMemory: 64 << 20, MaxProcs: 9, MaxFileSize: 2 << 30, MaxOutput: 10}, 0,
		},
	} {
		req, err := Parse([]byte("\ufeff"+`{"args":["a"],`+tt.limits+"}\r\n"), allKeys)
		if err != nil {
			t.Fatal(err)
		}
		if cmd, warnings, err := req.Command(confine.Command{Limits: ceiling}); err != nil || cmd.Limits != tt.want || len(warnings) != tt.warnings {
			t.Errorf("%s: %+v, %q, %v", tt.limits, cmd.Limits, warnings, err)
		}
	}
	opts, err := Request{Limits: Limits{"timeout": "50s", "maxMemory": "3G"}}.Options(confine.Command{})
	if err != nil || opts.Command.Limits != (confine.Limits{}) {
		t.Errorf("a finding raised its defaults to %+v, %v", opts.Command.Limits, err)
	}
}

func TestDecodeRefusesWhatALaterReleaseWrote(t *testing.T) {
	for text, cause := range map[string]string{
		`{"version":3,"request":{"args":["a"]},"new":1}`:     "version 3",
		`{"request":{"args":["a"]}}`:                         "version 0",
		`{"version":1,"request":{"args":["a"],"maxDisk":1}}`: "maxDisk",
	} {
		if _, err := Decode([]byte(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestHostGrantsAreJudgedByPort(t *testing.T) {
	for host, want := range map[string]int{"a.test": 443, "*.a.test:8080": 8080, "::1": 443, "[::1]": 443, "[::1]:8080": 8080} {
		for _, port := range []int{443, 8080} {
			if covers(host, port) != (port == want) {
				t.Errorf("%s and port %d", host, port)
			}
		}
	}
}

func FuzzAcceptedRequestsSurviveTheQueue(f *testing.F) {
	for text := range refused {
		f.Add([]byte(text))
	}
	f.Add([]byte(`{"args":["a",""],"files":{"a/b":"c"},"stdinBase64":"AA==","timeout":5}`))
	f.Add([]byte(`{"finding":{ "a" : "<"},"patch":"p"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		req, err := Parse(text, allKeys)
		if err != nil {
			return
		}
		stored, err := New(req).Encode()
		if err != nil {
			t.Fatal(err)
		}
		j, err := Decode(stored)
		if err != nil || !maps.Equal(j.Request.Limits, req.Limits) || !slices.Equal(j.Request.Args, req.Args) || !bytes.Equal(j.Finding, req.Finding) {
			t.Errorf("%s came back as %+v, %v", text, j, err)
		}
	})
}

func TestTheServedLimitsAreThoseOfTheDescription(t *testing.T) {
	text, err := os.ReadFile("../schema/openapi.json")
	var description struct {
		Components struct {
			Schemas map[string]struct{ Properties map[string]any }
		}
	}
	if err := errors.Join(err, json.Unmarshal(text, &description)); err != nil {
		t.Fatal(err)
	}
	for _, row := range limit.Rows {
		for _, schema := range []string{"RunRequest", "FindingRequest"} {
			if _, listed := description.Components.Schemas[schema].Properties[string(row.Name)]; listed != row.Served {
				t.Errorf("%s has %s: %t", schema, row.Name, listed)
			}
		}
		req, err := Parse(fmt.Appendf(nil, `{"args":["x"],%q:7}`, row.Name), []string{"args", string(row.Name)})
		cmd, _, _ := req.Command(confine.Command{})
		if (err == nil) != row.Served || (*row.In(&cmd.Limits) != 0) != row.Served {
			t.Errorf("%s gave %+v, %v", row.Name, cmd.Limits, err)
		}
	}
}

func TestAFindingThatCannotBeReadIsAnsweredAsAFinding(t *testing.T) {
	for _, text := range []string{
		`{"version":1,"request":{"maxDisk":1},"finding":"eyJpZCI6N30="}`,
		`{"version":2,"request":{"files":{"a":{}}},"finding":"eyJpZCI6N30="}`,
	} {
		j, err := Decode([]byte(text))
		if err == nil {
			t.Fatalf("%s was accepted", text)
		}
		var answer struct{ ID int }
		if failure := j.Failure(err); json.Unmarshal(failure, &answer) != nil || answer.ID != 7 {
			t.Errorf("%s is answered with %s", text, failure)
		}
	}
}
