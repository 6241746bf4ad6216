package gateway_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/gateway"
	_ "github.com/confine/confine/secrets"
)

// user gives answers in turn, and then says no.
type user struct {
	answers []confine.Answer
	mu      sync.Mutex
	asked   []string
}

func (u *user) ask(_ context.Context, destination string) confine.Answer {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.asked = append(u.asked, destination)
	if len(u.asked) > len(u.answers) {
		return confine.AnswerNo
	}
	return u.answers[len(u.asked)-1]
}

// asking returns a command that evaluates each expression, and asks u.
func asking(t *testing.T, backend confine.Backend, u *user, expressions ...string) confine.Command {
	cmd := command(t, backend, confine.Policy{Ask: true}, tool(t, "python3"), "-c", evaluator)
	cmd.Stdin, cmd.OnAsk = strings.NewReader(strings.Join(expressions, "\n")), u.ask
	return cmd
}

func wantRun(t *testing.T, res confine.Result, output string, refused ...string) {
	t.Helper()
	var got []string
	for _, d := range res.Denials {
		if !d.Tolerated {
			got = append(got, d.Target)
		}
	}
	slices.Sort(got)
	if strings.Join(strings.Fields(string(res.Stdout)), " ") != output || !slices.Equal(got, refused) {
		t.Errorf("got %q, %q, %v, %+v; want %q, %v", res.Stdout, res.Stderr, got, res.Reason, output, refused)
	}
}

func TestAnAnswerDecidesAConnection(t *testing.T) { everywhere(t, anAnswerDecidesAConnection) }

func anAnswerDecidesAConnection(t *testing.T, backend confine.Backend) {
	port, connections := web(t)
	for host, destination := range map[string]string{
		"Allowed.TEST.": "allowed.test:" + port, "203.0.113.10": "203.0.113.10:" + port, "2001:db8::10": "[2001:db8::10]:" + port,
	} {
		for _, c := range []struct {
			answers   []confine.Answer
			output    string
			questions int
		}{
			{[]confine.Answer{confine.AnswerRun}, "hello hello hello", 1},
			{[]confine.Answer{confine.AnswerOnce}, "hello failed failed", 2},
			{[]confine.Answer{confine.AnswerNo, confine.AnswerRun}, "failed failed failed", 1},
			{[]confine.Answer{7}, "failed failed failed", 1},
		} {
			u, before := &user{answers: c.answers}, connections.Load()
			res := confine.Run(t.Context(), asking(t, backend, u, slices.Repeat([]string{get(host, port)}, 3)...))
			if strings.Contains(c.output, "failed") {
				wantRun(t, res, c.output, destination)
			} else {
				wantRun(t, res, c.output)
			}
			if made := int(connections.Load() - before); made != strings.Count(c.output, "hello") || !slices.Equal(u.asked, slices.Repeat([]string{destination}, c.questions)) {
				t.Errorf("%s, %v: %d connections after the questions %q", host, c.answers, made, u.asked)
			}
		}
	}
}

func TestWhatNoAnswerOpens(t *testing.T) { onEachBackend(t, whatNoAnswerOpens) }

func whatNoAnswerOpens(t *testing.T, backend confine.Backend) {
	port, connections := web(t)
	u := &user{answers: slices.Repeat([]confine.Answer{confine.AnswerRun}, 9)}
	cmd := asking(t, backend, u, get("own.test", port), get("192.0.2.1", port), get("127.0.0.1", port), get("other.test", port),
		`socket.gethostbyname("a\x1b[8m.test")`, `(s := socket.socket(type=socket.SOCK_DGRAM)).connect(("203.0.113.53", 53)) or s.send(b"x") and "failed"`)
	cmd.Policy.Tolerate = []string{"other.test", `"a*`}
	wantRun(t, confine.Run(t.Context(), cmd), strings.Repeat("failed ", 5)+"failed", "127.0.0.1:"+port, "192.0.2.1:"+port, "203.0.113.53:53", "own.test:"+port)
	if connections.Load() != 0 || !slices.Equal(u.asked, []string{"own.test:" + port}) {
		t.Errorf("%d connections after the questions %q", connections.Load(), u.asked)
	}
}

func TestAskingNeedsThePolicyAndTheCallback(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend confine.Backend) {
		port, _ := web(t)
		for _, drop := range []func(*confine.Command){func(c *confine.Command) { c.OnAsk = nil }, func(c *confine.Command) { c.Policy.Ask = false }} {
			cmd := asking(t, backend, &user{answers: []confine.Answer{confine.AnswerRun}}, get("allowed.test", port), get("203.0.113.10", port))
			drop(&cmd)
			wantRun(t, confine.Run(t.Context(), cmd), "failed failed", "203.0.113.10:"+port, "allowed.test")
		}
		cmd := asking(t, backend, &user{})
		cmd.Policy.Observe = confine.ObserveOff
		if res := confine.Run(t.Context(), cmd); res.Started {
			t.Error("it ran with no tracer")
		}
	})
}

func TestNoLookupLeavesBeforeAYes(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend confine.Backend) {
		port, _ := web(t)
		queries := gateway.ServeNames(t, map[string]string{"yes.test": "203.0.113.10"})
		cmd := asking(t, backend, &user{}, `socket.gethostbyname("unused.test")[:4]`, get("no.test", port), get("yes.test", port))
		cmd.OnAsk = func(_ context.Context, destination string) confine.Answer {
			if queries.Load() != 0 {
				t.Errorf("a query left before the answer on %s", destination)
			}
			return map[string]confine.Answer{"yes.test:" + port: confine.AnswerOnce}[destination]
		}
		wantRun(t, confine.Run(t.Context(), cmd), "198. failed hello", "no.test:"+port, "unused.test")
		if queries.Load() == 0 {
			t.Error("the nameserver was never used")
		}
	})
}

func TestQuestionsAreSharedAndBounded(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend confine.Backend) {
		port, _ := web(t)
		u := &user{answers: []confine.Answer{confine.AnswerRun}}
		parallel := `{*__import__("concurrent.futures").futures.ThreadPoolExecutor(8).map(lambda _: ` + get("allowed.test", port) + `, range(8))}.pop()`
		expressions := []string{parallel}
		for i := range 15 {
			expressions = append(expressions, get(fmt.Sprintf("h%d.test", i), port))
		}
		cmd := asking(t, backend, u, append(expressions, parallel)...)
		cmd.OnAsk = func(ctx context.Context, destination string) confine.Answer {
			time.Sleep(20 * time.Millisecond) // The other connections arrive.
			return u.ask(ctx, destination)
		}
		res := confine.Run(t.Context(), cmd)
		if string(res.Stdout) != "hello\n"+strings.Repeat("failed\n", 15)+"hello\n" || len(u.asked) != 11 {
			t.Errorf("got %q, %q after the questions %q", res.Stdout, res.Stderr, u.asked)
		}
	})
}

func TestARunEndsDuringAQuestion(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend confine.Backend) {
		port, connections := web(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		cmd := asking(t, backend, &user{}, get("allowed.test", port))
		told := make(chan struct{})
		cmd.OnAsk = func(ctx context.Context, _ string) confine.Answer {
			cancel()
			<-ctx.Done()
			close(told)
			<-t.Context().Done() // Run does not wait for it.
			return confine.AnswerRun
		}
		res := confine.Run(ctx, cmd)
		<-told
		if wantRun(t, res, "", "allowed.test:"+port); connections.Load() != 0 || res.Usage.WallMs > 10000 {
			t.Errorf("%d connections in %d ms", connections.Load(), res.Usage.WallMs)
		}
	})
}

func TestNodeIsAskedAboutAndRunsAgain(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend confine.Backend) {
		port, _ := web(t)
		cmd := asking(t, backend, &user{answers: slices.Repeat([]confine.Answer{confine.AnswerOnce}, 3)})
		cmd.Args = []string{tool(t, "node"), "-e", nodeClient, "http://allowed.test:" + port}
		for range 3 { // The last has a sandbox that was prepared ahead.
			wantHello(t, confine.Run(t.Context(), cmd))
		}
	})
}

func TestAYesIsNoWayRoundARuleForRequests(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend confine.Backend) {
		port, connections := web(t)
		u := &user{answers: []confine.Answer{confine.AnswerRun}}
		cmd := asking(t, backend, u, get("203.0.113.10", port))
		cmd.Policy.AllowHTTP = []string{"GET allowed.test:" + port + "/only"}
		if res := confine.Run(t.Context(), cmd); res.Status != confine.StatusBlocked || len(u.asked) != 1 || connections.Load() != 0 {
			t.Errorf("got %s, %q, %+v and %d connections after the questions %q", res.Status, res.Stdout, res.Reason, connections.Load(), u.asked)
		}
	})
}

func TestAnAnswerHoldsForAWholeSession(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend confine.Backend) {
		port, _ := web(t)
		u := &user{answers: []confine.Answer{confine.AnswerRun}}
		session := confine.Open(t.Context(), asking(t, backend, u))
		defer session.Close()
		for range 2 {
			wantHello(t, session.Run(t.Context(), confine.Command{Args: []string{tool(t, "curl"), "-sS", "http://allowed.test:" + port}}))
		}
		if len(u.asked) != 1 {
			t.Errorf("the questions were %q", u.asked)
		}
	})
}

func TestANoHoldsAtTheAddressOfAnInspectedHost(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend confine.Backend) {
		port, connections := web(t)
		for answer, made := range []int32{confine.AnswerNo: 0, confine.AnswerOnce: 1} {
			cmd := asking(t, backend, &user{answers: []confine.Answer{confine.Answer(answer)}})
			cmd.Args = []string{tool(t, "curl"), "-s", "--resolve", "allowed.test:" + port + ":203.0.113.10", "http://allowed.test:" + port + "/only"}
			cmd.Policy.AllowHTTP = []string{"GET allowed.test:" + port + "/only"}
			if res := confine.Run(t.Context(), cmd); made == 0 {
				wantRun(t, res, "", "203.0.113.10:"+port)
			} else {
				wantRun(t, res, "hello")
			}
			if connections.Load() != made {
				t.Errorf("answer %d: %d connections", answer, connections.Load())
			}
		}
	})
}

func TestInASessionANoIsTheDenialOfWhoeverConnected(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend confine.Backend) {
		port, _ := web(t)
		asked, answer, heard := make(chan struct{}), make(chan struct{}), make(chan string, 16)
		listen := func(who string) func(confine.Event) {
			return func(e confine.Event) {
				if e.Denial != nil && !e.Denial.Tolerated {
					heard <- who + " " + e.Denial.Target
				}
			}
		}
		opening := asking(t, backend, &user{})
		opening.OnEvent = listen("session")
		opening.OnAsk = func(_ context.Context, destination string) confine.Answer {
			if strings.HasPrefix(destination, "other.test") {
				close(asked)
				<-answer
			}
			return confine.AnswerNo
		}
		session := confine.Open(t.Context(), opening)
		defer session.Close()
		fetch := func(host string) confine.Command {
			return confine.Command{Args: []string{tool(t, "curl"), "-s", "http://" + host + ":" + port}}
		}
		wantRun(t, session.Run(t.Context(), fetch("allowed.test")), "", "allowed.test:"+port)

		// This client is gone by the time of the answer, and another command runs.
		ctx, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		go func() { <-asked; giveUp() }()
		session.Run(ctx, fetch("other.test"))
		bystander := confine.Command{Args: []string{tool(t, "sleep"), "60"}, OnEvent: func(e confine.Event) {
			if e.Type == confine.EventStarted {
				close(answer)
			}
			listen("bystander")(e)
		}}
		go session.Run(t.Context(), bystander)
		select {
		case got := <-heard:
			if got != "session other.test:"+port {
				t.Errorf("heard %q", got)
			}
		case <-time.After(20 * time.Second):
			t.Error("nobody heard of the refusal")
		}
	})
}

func TestAYesIsForOneHostAndPort(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend confine.Backend) {
		port, _ := web(t)
		second, _ := web(t)
		cmd := asking(t, backend, &user{answers: []confine.Answer{confine.AnswerRun}},
			get("allowed.test", port), get("allowed.test", second), get("a.allowed.test", port), get("other.test", port), get("203.0.113.10", port))
		wantRun(t, confine.Run(t.Context(), cmd), "hello failed failed failed failed",
			"203.0.113.10:"+port, "a.allowed.test:"+port, "allowed.test:"+second, "other.test:"+port)
	})
}
