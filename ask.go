package confine

import (
	"context"

	"github.com/confine/confine/internal/core/plan"
)

// Answer is what [Command.OnAsk] says of a connection.
type Answer int

// The answers.
const (
	AnswerNo   Answer = iota // refuse it, and do not ask about that host and port again
	AnswerOnce               // allow this one connection
	AnswerRun                // allow that host and port until the run ends
)

func (c Command) askForEngine() func(context.Context, string) plan.Answer {
	if c.OnAsk == nil {
		return nil
	}
	return func(ctx context.Context, destination string) plan.Answer {
		return map[Answer]plan.Answer{AnswerOnce: plan.AnswerOnce, AnswerRun: plan.AnswerRun}[c.OnAsk(ctx, destination)]
	}
}
