package gateway

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/confine/confine/internal/core/plan"
)

func TestAYesThatComesLateOrNeverIsANo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		open := 0
		q := newQuestions(&Asker{Ask: func(_ context.Context, destination string) plan.Answer {
			if open++; open > 1 {
				t.Error("two questions are open")
			}
			defer func() { open-- }()
			if destination == "panic.test:1" {
				panic(destination)
			}
			time.Sleep(map[string]time.Duration{"late.test:1": 31 * time.Second, "slow.test:1": 29 * time.Second}[destination])
			return plan.AnswerRun
		}})
		start := time.Now()
		if got := q.decide(t.Context(), host(t, "late.test:1")); got != plan.AnswerNo || time.Since(start) != 30*time.Second {
			t.Errorf("got %v after %v", got, time.Since(start))
		}
		if slow, panicked := q.decide(t.Context(), host(t, "slow.test:1")), q.decide(t.Context(), host(t, "panic.test:1")); slow != plan.AnswerRun || panicked != plan.AnswerNo {
			t.Errorf("got %v and %v", slow, panicked)
		}
	})
}

func TestEvenYesesAreBounded(t *testing.T) {
	q := newQuestions(&Asker{Ask: func(context.Context, string) plan.Answer { return plan.AnswerOnce }})
	for i := range maxQuestions + 1 {
		if got := q.decide(t.Context(), host(t, "a.test:1")); (got == plan.AnswerOnce) != (i < maxQuestions) {
			t.Fatalf("question %d: got %v", i, got)
		}
	}
}
