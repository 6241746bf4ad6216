package plan

// Answer is the user's word on a destination that is not granted.
type Answer int

// The answers. Any other value is AnswerNo.
const (
	AnswerNo Answer = iota
	AnswerOnce
	AnswerRun
)
