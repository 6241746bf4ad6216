package gateway

import (
	"context"
	"sync"
	"time"

	"github.com/confine/confine/internal/core/plan"
)

const (
	// answerTime is how long one question waits.
	answerTime = 30 * time.Second
	// A run that has had maxQuestions, or maxNoes, is asked about no more.
	maxQuestions = 100
	maxNoes      = 10
)

// questions puts one question at a time, and remembers the lasting answers.
type questions struct {
	Asker
	// turn holds a token while a question is open.
	turn chan struct{}

	mu          sync.Mutex
	settled     map[Host]plan.Answer
	asked, noes int
}

// newQuestions returns nil, which asks nothing, if there is no asker.
func newQuestions(asker *Asker) *questions {
	if asker == nil {
		return nil
	}
	return &questions{Asker: *asker, turn: make(chan struct{}, 1), settled: map[Host]plan.Answer{}}
}

// covers reports whether a question may yet be put about a name or a destination.
func (q *questions) covers(to Host) bool {
	if q == nil || q.Ignores(to.String()) {
		return false
	}
	_, open := q.status(to)
	return open
}

// status returns the answer for a destination, unless that is open to a question.
func (q *questions) status(to Host) (_ plan.Answer, open bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	answer, settled := q.settled[to]
	return answer, !settled && q.asked < maxQuestions && q.noes < maxNoes
}

// decide returns the answer for one connection.
func (q *questions) decide(ctx context.Context, to Host) plan.Answer {
	if answer, open := q.status(to); !open {
		return answer
	}
	select {
	case q.turn <- struct{}{}:
	case <-ctx.Done():
		return plan.AnswerNo
	}
	if answer, open := q.status(to); !open || ctx.Err() != nil {
		<-q.turn
		return answer
	}
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	given, noted := make(chan plan.Answer, 1), make(chan struct{})
	defer close(noted)
	go func() {
		given <- q.put(ctx, to)
		<-noted
		<-q.turn // An asker that is late still has the turn.
	}()
	answer := plan.AnswerNo
	select {
	case answer = <-given:
	case <-ctx.Done():
	}
	return q.note(to, answer)
}

func (q *questions) put(ctx context.Context, to Host) (answer plan.Answer) {
	defer func() { _ = recover() }() // An asker that panics has said no.
	if answer = q.Ask(ctx, to.String()); ctx.Err() != nil {
		return plan.AnswerNo
	}
	return answer
}

func (q *questions) note(to Host, answer plan.Answer) plan.Answer {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.asked++
	switch answer {
	case plan.AnswerOnce:
		return answer
	case plan.AnswerRun:
	default:
		answer = plan.AnswerNo
		q.noes++
	}
	q.settled[to] = answer
	return answer
}
