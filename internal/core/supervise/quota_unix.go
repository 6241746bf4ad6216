//go:build unix

package supervise

import (
	"errors"
	"sync/atomic"
)

var errTooMuchOutput = errors.New("too much output")

// quota is how much the two standard streams may carry together.
type quota struct {
	limit int64
	spent atomic.Int64
}

// take returns how many of n more bytes may pass. A nil quota passes them all.
func (q *quota) take(n int) int {
	if q == nil {
		return n
	}
	over := q.spent.Add(int64(n)) - q.limit
	return n - int(min(max(over, 0), int64(n)))
}

func (q *quota) passed() bool { return q != nil && q.spent.Load() > q.limit }
