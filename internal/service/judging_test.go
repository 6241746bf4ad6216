//go:build unix

package service_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv/needs"
)

type collected struct {
	Files map[string]struct{ Base64 []byte }
}

func TestJudgingOverHTTP(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	s := newMachine(t).serve("--env", "WHO=operator")

	request := shell(`ls -l data | cut -c 1-10; echo "$WHO $MINE"; cp data out`)
	request["files"] = object{"data": object{"base64": []byte("\xff\x00"), "mode": "750"}}
	request["env"], request["collect"] = object{"WHO": "client", "MINE": "$PATH"}, []string{"out"}
	text := s.want(200, "POST /v1/runs", request)
	wantOutput(t, decode[confine.Result](text), "-rwxr-x---\noperator $PATH\n")
	if got := decode[collected](text).Files; len(got) != 1 || string(got["out"].Base64) != "\xff\x00" {
		t.Errorf("collected %q", got)
	}

	batch := object{
		"build": shell("cp source sum; chmod +x sum"), "args": []string{"./sum"}, "collect": []string{"out"},
		"files": object{"source": "#!/bin/sh\nread a b; echo $((a + b)) | tee out"},
		"cases": []object{{"stdin": "1 2"}, {"stdinBase64": []byte("3 4"), "timeout": "30s"}},
	}
	for _, text := range [][]byte{s.want(200, "POST /v1/batches", batch), s.reach(s.submit(batch), "done").Result} {
		answer := decode[struct {
			Build confine.Result
			Cases []json.RawMessage
		}](text)
		wantOutput(t, answer.Build, "")
		for i, want := range []string{"3\n", "7\n"} {
			wantOutput(t, decode[confine.Result](answer.Cases[i]), want)
			if got := decode[collected](answer.Cases[i]).Files["out"].Base64; string(got) != want {
				t.Errorf("case %d left %q", i, got)
			}
		}
	}
	s.want(400, "POST /v1/runs", batch)
	batch["build"] = shell("exit 1")
	if text := s.want(200, "POST /v1/batches", batch); !strings.Contains(string(text), `"cases":[]`) {
		t.Errorf("after a failed build: %s", text)
	}
	delete(batch, "build")
	s.want(200, "POST /v1/batches", batch)
	s.want(400, "POST /v1/batches", shell("true"))
}
