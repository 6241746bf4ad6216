package job

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/limit"
	"github.com/confine/confine/internal/service/schema"
)

func parsed(t testing.TB, keys string) Request {
	t.Helper()
	req, err := Parse([]byte(`{"args":["a"],`+keys+`}`), allKeys)
	if err != nil {
		t.Fatalf("%.200s: %v", keys, err)
	}
	return req
}

func list(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

func TestJudgingRefusalsNameTheCause(t *testing.T) {
	for keys, cause := range map[string]string{
		`"files":{"a":{"base64":"","mode":"4755"}}`: "setuid",
		`"files":{"a":{"base64":"","mode":"rwx"}}`:  "octal",
		`"files":{"a":{"base64":"","mode":755}}`:    "mode: want a string",
		`"files":{"a":{"base64":"!"}}`:              `files: "a": illegal base64`,
		`"files":{"a":{"mode":"755"}}`:              "base64 is missing",
		`"files":{"a":{"base64":"","link":"b"}}`:    `unknown key "link"`,
		`"files":{"../a":{"base64":""}}`:            "climbs out",
		`"env":{"A":null}`:                          "env: want strings",
		`"env":["A"]`:                               "env: want an object",
		`"env":{"A=B":""}`:                          "not a variable's name",
		`"env":{"A":"\u0000"}`:                      "NUL",
		`"collect":"a"`:                             "collect: want a list",
		`"collect":["/a"]`:                          "out of the root",
		`"collect":["a/../../b"]`:                   "out of the root",
		`"collect":[""]`:                            "does not name a file",
		`"collect":["**.o"]`:                        "stand alone",
		`"build":{"args":["a"]}`:                    "cases: give at least one",
		`"cases":[]`:                                "cases: give at least one",
		`"cases":[{}],"stdin":"a"`:                  "each case has its own",
		`"cases":[{},null]`:                         "cases[1]: the case is not a JSON object",
		`"cases":[{"cases":[{}]}]`:                  `unknown key "cases"`,
		`"cases":[{"timeout":"soon"}]`:              "cases[0]: timeout",
		`"cases":[{"stdinBase64":"!"}]`:             "cases[0]: stdinBase64",
		`"cases":[{}],"build":{}`:                   "build: args",
		`"cases":[{}],"build":{"stdin":"a"}`:        `build: unknown key "stdin"`,

		`"cases":` + list("{}", maxCases+1):                 "limit of 1000",
		`"collect":` + list(`"a"`, maxGlobs+1):              "limit of 64",
		`"env":{"A":"` + strings.Repeat("x", maxEnv) + `"}`: "64 KiB",
	} {
		if _, err := Parse([]byte(`{"args":["a"],`+keys+`}`), allKeys); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.100s: %v, want %s", keys, err, cause)
		}
	}
	parsed(t, `"cases":`+list("{}", maxCases)+`,"collect":`+list(`"a"`, maxGlobs))
}

func TestOnlyAJobWithNewKeysHasTheNewFormat(t *testing.T) {
	for keys, format := range map[string]int{
		`"files":{"a":"b"},"timeout":1,"maxOutput":2`:    1,
		`"files":{"a":{"base64":"/wA=","mode":"700"}}`:   2,
		`"files":{"a":{"base64":""}}`:                    2,
		`"env":{"A":"b"}`:                                2,
		`"collect":[]`:                                   2,
		`"maxStack":"1M"`:                                2,
		`"cases":[{"stdinBase64":"/w==","maxCpu":"1s"}]`: 2,
		`"cases":[{}],"build":{"args":["b"],"maxCpu":2}`: 2,
	} {
		req := parsed(t, keys)
		stored, err := New(req).Encode()
		if err != nil {
			t.Fatal(err)
		}
		if j, err := Decode(stored); err != nil || j.Version != format || !reflect.DeepEqual(j.Request, req) {
			t.Errorf("%s is stored as %s, and read as %+v, %v", keys, stored, j, err)
		}
	}
}

func TestEachPartOfABatchIsDescribedWithEveryLimit(t *testing.T) {
	for _, name := range []schema.Name{schema.BatchRequest, "Build", "Case"} {
		keys := schema.Keys(schema.Get(name))
		for _, row := range limit.Rows {
			if slices.Contains(keys, string(row.Name)) != row.Served {
				t.Errorf("%s and %s", name, row.Name)
			}
		}
	}
}

func TestTheOperatorsVariablesWin(t *testing.T) {
	t.Setenv("EMPTY", "the server's")
	req := parsed(t, `"env":{"A":"mine","EMPTY":"","HOME":"/h","SSL_CERT_FILE":"/etc/a","TOKEN":"$EMPTY"}`)
	cmd, warnings, _ := req.Command(confine.Command{})
	if got := strings.Join(cmd.Env, " "); got != "A=mine EMPTY= HOME=/h SSL_CERT_FILE=/etc/a TOKEN=$EMPTY" || warnings != nil {
		t.Errorf("%s, %q", got, warnings)
	}
	cmd, warnings, _ = req.Command(confine.Command{Env: []string{"A=theirs"}, Policy: confine.Policy{Scratch: true, Secrets: []string{"TOKEN@a.test"}}})
	if got := strings.Join(cmd.Env, " "); got != "EMPTY= A=theirs" || len(warnings) != 4 {
		t.Errorf("%s, %q", got, warnings)
	}
}

func TestAResultFitsItsRoom(t *testing.T) {
	piece := rapid.SampledFrom([]string{"a", "\n", "\x00", "\x7f", "<", "é", "\xff", "\u202e", "\U000e0001", `"`})
	stream := func(t *rapid.T) []byte {
		return []byte(strings.Repeat(strings.Join(rapid.SliceOfN(piece, 0, 3).Draw(t, "pieces"), ""), rapid.IntRange(0, 3000).Draw(t, "times")))
	}
	rapid.Check(t, func(t *rapid.T) {
		whole := confine.Result{Stdout: stream(t), Stderr: stream(t)}
		for i := range rapid.IntRange(0, 20).Draw(t, "denials") {
			whole.Denials = append(whole.Denials, confine.Denial{Target: fmt.Sprint(i, strings.Repeat("\x01", 200))})
		}
		const room, notes = minShare - noteRoom, 256
		result, left := fit(whole, room)
		cut := len(result.Stdout)+len(result.Stderr) < len(whole.Stdout)+len(whole.Stderr)
		text, _ := json.Marshal(result)
		declared := len(result.Warnings) > 0 == (cut || len(result.Denials) < len(whole.Denials))
		if left < 0 || int64(len(text)) > room-left+notes || result.Truncated != cut || !declared {
			t.Fatalf("%d bytes, %d left, cut %t: %q", len(text), left, cut, result.Warnings)
		}
	})
}
