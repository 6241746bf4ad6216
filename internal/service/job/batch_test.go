//go:build unix

package job

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/service/workdir"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

type object = map[string]any

type batchAnswer struct {
	Build *confine.Result
	Cases []confine.Result
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func sh(script string) []string { return []string{"sh", "-c", script} }

func runnerOf(t testing.TB, ceiling confine.Command) *Runner {
	return must(NewRunner(ceiling, must(workdir.Open(testenv.TempDir(t))), slog.New(slog.DiscardHandler), prometheus.NewRegistry()))
}

func answerOf(t testing.TB, text []byte) (answer batchAnswer) {
	t.Helper()
	if err := json.Unmarshal(text, &answer); err != nil {
		t.Fatalf("%v in %.300s", err, text)
	}
	return answer
}

func judge(ctx context.Context, r *Runner, request object) []byte {
	return r.Do(ctx, New(must(ParseBatch(must(json.Marshal(request)), allKeys))), "").JSON
}

func TestEachCaseStartsFromWhatTheBuildLeft(t *testing.T) {
	testenv.AlsoAsUser(t)
	// A case shows all that it can find in the job's folder, and then spoils all that it can.
	const script = `read input; [ "$(cat where)" = "$PWD" ] || echo moved
		grep -rs 'input-[0-9]' . "$HOME" "$TMPDIR" ../* ../batch/*; ls -A . d; cat kept; [ -x kept ] && echo mode
		[ "$HOME" = "$PWD" ] || ls -A "$HOME"; cat ../batch/built/kept 2>/dev/null
		for f in new kept d/new "$HOME/.left" "$TMPDIR/.tmp"; do echo "$input" >> "$f"; done
		chmod +x kept; rm gone; mv d e; mkdir locked; echo "$input" > locked/f; chmod 0 locked .; echo "$input"`
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		for _, policy := range []confine.Policy{{ReadScope: confine.ReadSystem}, {ReadScope: confine.ReadHost, Scratch: true}} {
			text := judge(t.Context(), runnerOf(t, confine.Command{Backend: backend, Policy: policy}), object{
				"build": object{"args": sh(`cat; grep -rs 'input-[0-9]' .; pwd > where; mkdir d; echo built > kept`)},
				"files": object{"gone": ""}, "args": sh(script),
				"cases": []object{{"stdin": "input-0\n"}, {"stdin": "input-1\n"}, {"stdin": "input-2\n"}},
			})
			answer := answerOf(t, text)
			if len(answer.Cases) != 3 || len(answer.Build.Stdout) > 0 {
				t.Fatalf("%s", text)
			}
			for i, result := range answer.Cases {
				if want := fmt.Sprintf(".:\nd\ngone\nkept\nwhere\n\nd:\nbuilt\ninput-%d\n", i); string(result.Stdout) != want {
					t.Errorf("%+v, case %d: %s", policy, i, encode(result))
				}
			}
		}
	})
}

func TestACaseCannotSignalThroughTimes(t *testing.T) {
	// Each case names the files that it finds to be older than the last case, and then reads one and changes another.
	const script = `read input; [ "$input" ] && find read changed kept ! -newerct "$(cat "$0/mark")"
		sleep 0.02; cat read; chmod 644 changed; date '+%F %T.%N' > "$0/mark"; sleep 0.02; echo done`
	if runtime.GOOS != "linux" {
		t.Skip("SKIPPED, NOT PASSED: it needs GNU find and date")
	}
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		shared := testenv.TempDir(t)
		text := judge(t.Context(), runnerOf(t, confine.Command{Backend: backend, Policy: confine.Policy{Write: []string{shared}}}), object{
			"files": object{"read": "", "changed": "", "kept": ""}, "args": append(sh(script), shared), "cases": []object{{}, {"stdin": "look\n"}},
		})
		if last := answerOf(t, text).Cases[1]; string(last.Stdout) != "done\n" || len(last.Stderr) > 0 {
			t.Errorf("%s", encode(last))
		}
	})
}

func TestARootThatCannotBeCopiedIsTheSubmissionsFault(t *testing.T) {
	testenv.AlsoAsUser(t)
	needs.AnyBackend(t)
	const nest = `d=$(printf %%0200d 0); for i in $(seq %d); do mkdir a && mv "$d" a; mv a "$d"; done`
	builds := map[string]string{fmt.Sprintf(nest, 10): "", fmt.Sprintf(nest, 11): "longer than the limit", fmt.Sprintf(nest, 25): "longer than the limit"}
	if os.Geteuid() != 0 {
		builds["mkdir d; touch d/f; chmod 0 d/f"] = `"d/f", whose mode`
		builds["mkdir d; chmod 0 d"] = `"d", whose mode`
	}
	for build, says := range builds {
		req := must(ParseBatch(must(json.Marshal(object{"build": object{"args": sh(build)}, "args": sh(":"), "cases": []object{{}}})), allKeys))
		outcome := runnerOf(t, confine.Command{}).Do(t.Context(), New(req), "")
		reason := answerOf(t, outcome.JSON).Cases[0].Reason
		if outcome.Suspect || (reason == nil) != (says == "") || reason != nil && (reason.Code != confine.ReasonInvalid || !strings.Contains(reason.Message, says)) {
			t.Errorf("%s: %.300v", build, reason)
		}
	}
}

func TestTheBuildAndEachCaseHaveTheirOwnLimits(t *testing.T) {
	needs.AnyBackend(t)
	r := runnerOf(t, confine.Command{Limits: confine.Limits{MaxOutput: 6}})
	digits := sh("printf 123456789")
	answer := answerOf(t, judge(t.Context(), r, object{
		"build": object{"args": digits}, "args": digits, "maxOutput": 2,
		"cases": []object{{}, {"maxOutput": 4}, {"maxOutput": 8}},
	}))
	var kept []int
	for _, result := range append(answer.Cases, *answer.Build) {
		kept = append(kept, len(result.Stdout))
	}
	if !slices.Equal(kept, []int{2, 4, 6, 6}) {
		t.Errorf("they kept %v bytes", kept)
	}
}

func TestAFailedBuildRunsNoCase(t *testing.T) {
	needs.AnyBackend(t)
	for build, runs := range map[string]bool{"true": true, "false": false, "truncate -s 600M a && ln a b": false} {
		shared := testenv.TempDir(t)
		mark := filepath.Join(shared, "ran")
		r := runnerOf(t, confine.Command{Policy: confine.Policy{Write: []string{shared}}})
		text := judge(t.Context(), r, object{"build": object{"args": sh(build)}, "args": []string{"touch", mark}, "cases": []object{{}}})
		says := map[string]string{"true": "the cases share", "false": `"cases":[]`}[build]
		if says == "" {
			says = "more than the limit of 1 GiB"
		}
		if _, err := os.Stat(mark); (err == nil) != runs || !strings.Contains(string(text), says) {
			t.Errorf("%s: %v, %s", build, err, text)
		}
	}
}

func TestABatchsAnswerIsBounded(t *testing.T) {
	needs.AnyBackend(t)
	flood := object{"stdin": "6000000"}
	text := judge(t.Context(), runnerOf(t, confine.Command{}), object{
		"args": sh(`read n; head -c "$n" /dev/zero | tee out`), "collect": []string{"out"}, "cases": []object{flood, flood, {"stdin": "3"}},
	})
	cases := answerOf(t, text).Cases
	if len(text) > maxAnswer || len(text) < maxAnswer/2 || len(cases) != 3 {
		t.Fatalf("%d cases in %d bytes", len(cases), len(text))
	}
	for _, result := range cases[:2] {
		if said := fmt.Sprint(result.Warnings); !result.Truncated || !strings.Contains(said, "cut short") || !strings.Contains(said, `"out" is left out`) {
			t.Errorf("truncated is %t, with %s", result.Truncated, said)
		}
	}
	if last := cases[2]; len(last.Stdout) != 3 || last.Truncated || !strings.HasSuffix(string(text), `"files":{"out":{"base64":"AAAA"}}}]}`) {
		t.Errorf("the last case is crowded out: %s", text[len(text)-600:])
	}
}

func TestABatchThatIsTooOldStartsNoCase(t *testing.T) {
	req := parsed(t, `"cases":[{},{}]`)
	err := runnerOf(t, confine.Command{}).within(t.Context(), nil, func(ceiling confine.Command, extra engine.Options) {
		b := batch{req: req, ceiling: ceiling, extra: extra, due: 2}
		text := b.run(t.Context(), time.Now().Add(-time.Second)).JSON
		if cases := answerOf(t, text).Cases; len(cases) != 2 || cases[1].Started || cases[1].Reason.Code != confine.ReasonCanceled {
			t.Errorf("%s", text)
		}
	})
	if answer := answerOf(t, New(req).Canceled(false)); err != nil || answer.Build.Reason.Code != confine.ReasonCanceled {
		t.Errorf("%+v, %v", answer, err)
	}
}

// BenchmarkBatch compares batches of a compiled a+b, from the request's JSON to
// the answer's, with plain runs of it. The three take turns, to share the machine's noise.
func BenchmarkBatch(b *testing.B) {
	root := testenv.TempDir(b)
	compile := exec.Command(testenv.Tool(b, "cc"), "-O2", "-x", "c", "-o", filepath.Join(root, "sum"), "-")
	compile.Stdin = strings.NewReader("#include <stdio.h>\n" + `int main(void) { int a, b; return scanf("%d %d", &a, &b) != 2 || printf("%d", a + b) < 0; }`)
	must(compile.Output())
	files := object{"sum": object{"base64": must(os.ReadFile(filepath.Join(root, "sum"))), "mode": "755"}}
	for _, backend := range needs.Candidates() {
		b.Run(string(backend), func(b *testing.B) {
			needs.Backend(b, backend)
			cmd := confine.Command{Backend: backend, Policy: confine.Policy{ReadScope: confine.ReadSystem}}
			r := runnerOf(b, cmd)
			cmd.Root, cmd.Args = root, []string{"./sum"}
			checkSums := func(results []confine.Result, n int) {
				if len(results) != n || slices.ContainsFunc(results, func(r confine.Result) bool { return string(r.Stdout) != "5" }) {
					b.Fatalf("%.500s", must(json.Marshal(results)))
				}
			}
			timeRuns := func(n int) float64 {
				results, began := make([]confine.Result, n), time.Now()
				for i := range results {
					cmd.Stdin = strings.NewReader("2 3")
					results[i] = confine.Run(b.Context(), cmd)
				}
				defer checkSums(results, n)
				return time.Since(began).Seconds()
			}
			timeBatch := func(n int) float64 {
				began := time.Now()
				text := judge(b.Context(), r, object{"args": cmd.Args, "files": files, "cases": slices.Repeat([]object{{"stdin": "2 3"}}, n)})
				took := time.Since(began).Seconds()
				checkSums(answerOf(b, text).Cases, n)
				return took
			}
			timeRuns(5)
			const turns = 4
			var runs, hundred, thousand float64
			for b.Loop() {
				for turn := range turns {
					runs += timeRuns(100) / turns
					hundred += timeBatch(100) / turns
					if turn == 1 {
						thousand += timeBatch(1000)
					}
				}
			}
			b.ReportMetric(1000*runs/float64(b.N), "ms/100-runs")
			b.ReportMetric(1000*hundred/float64(b.N), "ms/100-cases")
			b.ReportMetric(hundred/runs, "cases/runs")
			b.ReportMetric(thousand/hundred, "1000/100-cases")
			if hundred > 1.5*runs || thousand > 11*hundred {
				b.Errorf("100 cases cost %.2f times 100 runs, and 1,000 cost %.1f times 100: want at most 1.5 and 11", hundred/runs, thousand/hundred)
			}
		})
	}
}
