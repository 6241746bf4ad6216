//go:build linux || darwin

package conformance

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// The settings are variables and not flags, so that the run as a user has them too.
const (
	casesVar   = "CONFINE_CASES"   // a regular expression that chooses cases
	reportsVar = "CONFINE_REPORTS" // a folder to save each report in
)

// A host is this machine, made to look less able.
type host struct {
	name     string
	handicap plan.Handicap
}

func hostsFor(backend confine.Backend) []host {
	hosts := []host{{name: "native"}}
	if runtime.GOOS != "linux" || !testenv.Full {
		return hosts
	}
	for _, abi := range []int{1, 2, 3, 4, 6} {
		hosts = append(hosts, host{fmt.Sprint("abi-", abi), plan.Handicap{LandlockABI: abi}})
	}
	hosts = append(hosts,
		host{"session", plan.Handicap{}},
		host{"session-abi-2", plan.Handicap{LandlockABI: 2}},
		host{"no-listener", plan.Handicap{NoListener: true}},
		host{"abi-2-no-listener", plan.Handicap{LandlockABI: 2, NoListener: true}},
		host{"no-borrowing", plan.Handicap{NoBorrowing: true}},
		host{"abi-4-no-borrowing", plan.Handicap{LandlockABI: 4, NoBorrowing: true}},
	)
	if backend == confine.BackendLandlock {
		return hosts
	}
	hosts = append(hosts,
		host{"no-tracing", plan.Handicap{NoTracing: true}},
		host{"abi-2-no-tracing", plan.Handicap{LandlockABI: 2, NoTracing: true}},
		host{"map-to-self", plan.Handicap{Privilege: plan.MapToSelf}},
		host{"map-to-root", plan.Handicap{Privilege: plan.MapToRoot}},
	)
	if os.Geteuid() == 0 {
		hosts = append(hosts, host{"real-root", plan.Handicap{Privilege: plan.RealRoot}})
	}
	return hosts
}

func TestConformance(t *testing.T) {
	t.Parallel()
	verifyAll(t)
}

func TestConformanceAsUser(t *testing.T) {
	t.Parallel()
	if uid := os.Geteuid(); uid != 0 && uid != testenv.User {
		testenv.Skip(t, "only root can run the cases as a second user")
	}
	if testenv.AsUser(t) {
		verifyAll(t)
	}
}

// aboutTheEnd are the cases about processes that outlive the command, which a session leaves alone.
var aboutTheEnd = regexp.MustCompile(`^results/(output-after-the-end|.*-straggler-named)$`)

func verifyAll(t *testing.T) {
	chosen := regexp.MustCompile(os.Getenv(casesVar))
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		for _, h := range hostsFor(backend) {
			t.Run(h.name, func(t *testing.T) {
				t.Parallel()
				setup := Setup{Backend: backend, Handicap: h.handicap, Quick: !slices.Contains([]string{"native", "no-tracing", "session"}, h.name), Only: chosen.MatchString}
				if strings.HasPrefix(h.name, "session") {
					setup.InSession = true
					setup.Only = func(name string) bool { return chosen.MatchString(name) && !aboutTheEnd.MatchString(name) }
				}
				checkReport(t, Verify(t.Context(), setup), h, chosen.String() == "")
			})
		}
	})
}

func checkReport(t *testing.T, report Report, h host, complete bool) {
	if report.Unavailable != "" {
		testenv.Missing(t, string(report.Backend), "%s", report.Unavailable)
	}
	for _, outcome := range report.Cases {
		known := report.Backend == confine.BackendLandlock && outcome.Name == "writes/device-node-in-root"
		if known && outcome.Verdict == Held || !known && outcome.Verdict == Gap {
			t.Errorf("%s: the verdict is %q, and the manual's list of gaps says otherwise", outcome.Name, outcome.Verdict)
		}
		switch outcome.Verdict {
		case Failed:
			t.Errorf("%s: %s", outcome.Name, outcome.Detail)
		case Skipped:
			t.Run(outcome.Name, func(t *testing.T) { testenv.Skip(t, "%s", outcome.Detail) })
		case Declared:
			if !slices.Contains(mayDeclare(report.Backend, h), confine.Feature(outcome.Detail)) {
				t.Errorf("%s: %s is declared unsupported, and this backend can give it", outcome.Name, outcome.Detail)
			}
		}
	}
	t.Log(report.Tally())
	if !complete {
		return
	}
	if untried := report.Untried(); len(untried) > 0 {
		t.Errorf("no case ran for %v", untried)
	}
	if dir := os.Getenv(reportsVar); dir != "" {
		text, err := json.Marshal(report)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%s-%d.json", report.Backend, h.name, report.UID)), text, 0o644)
		}
		if err != nil {
			t.Error(err)
		}
	}
}

// mayDeclare keeps a backend from passing by declaring what it ought to enforce.
func mayDeclare(backend confine.Backend, h host) []confine.Feature {
	switch {
	case backend == confine.BackendUserspace:
		return []confine.Feature{
			confine.FeatureTreeKill, confine.FeatureDenialReports, confine.FeatureMaxProcs,
			confine.FeatureMaxMemory, confine.FeatureMaxCPU, confine.FeatureMaxAddressSpace,
		}
	case backend == confine.BackendLandlock:
		return []confine.Feature{confine.FeatureProtectGit}
	case h.handicap.NoTracing:
		return []confine.Feature{confine.FeatureDenialReports, confine.FeatureMaxProcs, confine.FeatureMaxCPU, confine.FeatureMaxMemory}
	}
	return nil
}

func TestABackendRefusesAHostWhereItCannotHold(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Skip(t, "the handicaps are Linux's")
	}
	testenv.AlsoAsUser(t)
	hosts := map[confine.Backend][]plan.Handicap{
		confine.BackendNamespace: {{LandlockABI: -1}},
		confine.BackendLandlock:  {{LandlockABI: -1}, {NoTracing: true}},
	}
	if os.Geteuid() != 0 {
		hosts[confine.BackendNamespace] = append(hosts[confine.BackendNamespace], plan.Handicap{Privilege: plan.RealRoot})
	}
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		for _, handicap := range append(hosts[backend], plan.Handicap{}) {
			root := testenv.TempDir(t)
			res := Setup{Handicap: handicap}.execute(t.Context(), confine.Command{
				Args: []string{shell, "-c", ": >ran"}, Root: root, Backend: backend,
			})
			able := handicap == plan.Handicap{}
			if exists(root, "ran") != able || res.Started != able || (res.Reason == nil) != able {
				t.Errorf("with %+v: %s", handicap, describe(res))
			}
		}
	})
}

func TestNothingPassesWithoutABackend(t *testing.T) {
	report := Verify(t.Context(), Setup{Backend: confine.BackendDisabled})
	if report.Passed() || report.Unavailable == "" || report.Count(Skipped) != len(report.Cases) || len(report.Cases) == 0 {
		t.Errorf("got %+v", report)
	}
}

func TestNamesAreUnique(t *testing.T) {
	seen := map[string]bool{}
	for _, c := range allChecks() {
		if seen[c.name] || !strings.Contains(c.name, "/") {
			t.Errorf("%q is repeated or has no topic", c.name)
		}
		seen[c.name] = true
	}
}
