package findings

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"
)

// readAll gives "id@line" for each finding, and "!@line" for each bad one.
func readAll(in io.Reader) (string, error) {
	var seen []string
	for reader := NewReader(in); ; {
		finding, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(seen, " "), nil
		}
		if err != nil {
			return strings.Join(seen, " "), err
		}
		name := "!"
		if object, ok := ParseObject(finding.JSON); ok {
			name = nameOf(object)
		}
		seen = append(seen, fmt.Sprintf("%s@%d", name, finding.Line))
	}
}

func wide(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

const (
	a, b      = `{"id":"a"}`, `{"id":"b"}`
	sampleLog = `{"version":"2.1.0","big":12345678901234567890,"runs":[
 {"tool":{"driver":{"name":"scan"}},"results":[
  {"ruleId":"a","message":{"text":"<m>"},"properties":{"own":1.50}},
  7]},
 {"tool":{"driver":{"name":"idle"}}},
 {"tool":{"driver":{"name":"scan"}},"results":[
  {"ruleId":"b","message":{"text":"m"}}]}]}`
)

var inputs = []struct{ name, text, want string }{
	{"nothing", " \n", ""},
	{"object", "{\n  \"id\": \"a\",\n  \"x\": [\n{}]\n}", "a@1"},
	{"lines", "\ufeff" + a + "\r\n\r\n" + b + "\r\n", "a@1 b@3"},
	{"joined files", a + "\n\ufeff" + b + a, "a@1 b@2 a@2"},
	{"array", "[\n " + a + ",\n " + b + ",\n]", "a@2 b@3"},
	{"empty array", "[ ]", ""},
	{"array of odd things", `[1,"x,]",[2],` + a + `,null]`, "!@1 !@1 !@1 a@1 !@1"},
	{"bad element", `[` + a + `,{"id":nope},` + b + `]`, "a@1 !@1 b@1"},
	{"open array", "[" + a + ",\n", "a@1 !@2"},
	{"element cut short", "[\n {\"id\":\"x\",\n " + b + "\n]", "!@2 b@3"},
	{"stray lines", "[INFO] start\nnot json\n" + a + "\n42\n[1]\n" + b, "!@1 !@2 a@3 !@4 !@5 b@6"},
	{"stray strings", "oops\n\"text\"\n" + a, "!@1 !@2 a@3"},
	{"cut in a string", `{"id":"x` + "\n" + a, "!@1 a@2"},
	{"cut after a colon", `{"id":` + "\n" + a + "\n" + b, "!@1 a@2 b@3"},
	{"cut after a comma", `{"id":"x",` + "\n" + a, "!@1 a@2"},
	{"broken across lines", "{\n  \"id\": 'x',\n  \"y\": {\n  }\n}\n" + a, "!@1 a@6"},
	{"brackets in strings", `{"x":"}\"]\\","id":"a"}`, "a@1"},
	{"too deep", `{"x":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "}\n" + a, "!@1 a@2"},
	{"deep enough", `{"id":"a","x":` + strings.Repeat("[", 99) + strings.Repeat("]", 99) + "}", "a@1"},
	{"UTF-16LE", wide(binary.LittleEndian, `{"id":"é😀"}`+"\r\n"+b), "é😀@1 b@2"},
	{"UTF-16BE", wide(binary.BigEndian, a), "a@1"},
	{"SARIF", sampleLog, "a@3 !@4 b@7"},
	{"SARIF with no runs", `{"version":"2.1.0","runs":null}`, ""},
	{"second log", a + "\n" + sampleLog, "a@1 !@2"},
}

func TestReader(t *testing.T) {
	for _, input := range inputs {
		for _, in := range []io.Reader{strings.NewReader(input.text), iotest.OneByteReader(strings.NewReader(input.text))} {
			if got, err := readAll(in); got != input.want || err != nil {
				t.Errorf("%s: got %q, %v; want %q", input.name, got, err, input.want)
			}
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestReaderRefuses(t *testing.T) {
	for want, in := range map[string]io.Reader{
		"not text":     endless(0),
		"within":       endless('['),
		"is not 2.1.0": strings.NewReader(`{"version":"1.0.0","runs":[]}`),
		"timeout":      iotest.TimeoutReader(strings.NewReader(a)),
	} {
		if _, err := readAll(in); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOversizedFindingDoesNotStopTheRest(t *testing.T) {
	in := io.MultiReader(strings.NewReader(`{"x":"`), io.LimitReader(endless('x'), MaxFinding), strings.NewReader("\"}\n"+a))
	if got, err := readAll(in); got != "!@1 a@2" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzReader(f *testing.F) {
	for _, input := range inputs {
		f.Add(input.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		reader := NewReader(strings.NewReader(text))
		for range len(text) + 2 {
			finding, err := reader.Next()
			if err != nil {
				return
			}
			if finding.Problem != "" {
				continue
			}
			var want, got map[string]json.RawMessage
			object, _ := ParseObject(finding.JSON)
			if json.Unmarshal(finding.JSON, &want) != nil || json.Unmarshal(object.JSON(), &got) != nil || len(got) != len(want) {
				t.Fatalf("%q came back as %q", finding.JSON, object.JSON())
			}
		}
		t.Fatal("more findings than bytes")
	})
}
