package confine_test

import (
	_ "embed"
	"encoding/json"
	"strings"
	"testing"

	"github.com/confine/confine"
)

//go:embed testdata/report-of-a-run-v1.json
var releasedReport string

func TestAReportOfTheFirstReleaseIsReadAndWrittenAlike(t *testing.T) {
	var res confine.Result
	if err := json.Unmarshal([]byte(releasedReport), &res); err != nil {
		t.Fatal(err)
	}
	want := confine.Denial{Op: confine.OpWrite, Target: "/srv/data/refused", Count: 1, Hint: "--write /srv/data"}
	if res.Status != confine.StatusBlocked || res.ExitCode == nil || *res.ExitCode != 3 || len(res.Denials) != 1 || res.Denials[0] != want {
		t.Errorf("read %+v", res)
	}
	if again, err := json.Marshal(res); err != nil || string(again) != strings.TrimSpace(releasedReport) {
		t.Errorf("wrote %s, %v", again, err)
	}
}
