package confine_test

import (
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/confine/confine"
)

func TestEveryResultHasEveryKey(t *testing.T) {
	want := []string{
		"backend", "denialSource", "denials", "denied", "exitCode", "reason", "signal", "started", "status",
		"stderr", "stdout", "timedOut", "truncated", "unsupported", "usage", "version", "warnings",
	}
	for _, res := range []confine.Result{{}, confine.Run(t.Context(), confine.Command{}), confine.Run(t.Context(), shell(t, "", "echo hi"))} {
		var fields map[string]json.RawMessage
		data, err := json.Marshal(res)
		if err != nil || json.Unmarshal(data, &fields) != nil {
			t.Fatalf("%v: %s", err, data)
		}
		if got := slices.Sorted(maps.Keys(fields)); !slices.Equal(got, want) || fields["unsupported"][0] != '[' || fields["denials"][0] != '[' {
			t.Errorf("got %s", data)
		}
	}
}

// The file is a stored report, and must keep opening as it is.
func TestAVersion1ReportOpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/report-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	want := confine.Result{
		Version: 1, Status: confine.StatusBlocked, Denied: true, Stdout: []byte("a\xffb"), Stderr: []byte("text\n"), ExitCode: new(0),
		Backend: confine.BackendNamespace, Started: true, Unsupported: []confine.Feature{confine.FeatureProtectGit}, DenialSource: confine.SourceKernel,
		Denials:  []confine.Denial{{Op: confine.OpWrite, Target: "/srv/out", Count: 2, Hint: "--write /srv"}},
		Usage:    confine.Usage{WallMs: 3, CPUMs: 2, PeakMemoryBytes: 1 << 20, MemoryMethod: confine.MemoryRusage},
		Warnings: []string{"a warning"},
	}
	again, _ := json.Marshal(want)
	for _, data := range [][]byte{stored, again} {
		var got confine.Result
		if err := json.Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%v: got %+v", err, got)
		}
	}
	if err := json.Unmarshal([]byte(`{"version": 2}`), new(confine.Result)); err == nil {
		t.Error("a later version was accepted")
	}
}
