//go:build unix

package supervise

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"
)

// deliveryGrace is how long a writer gets to take the last output of a run that was ended.
const deliveryGrace = 250 * time.Millisecond

// streams connects the command to the caller through pipes of the run's own. A
// descriptor of the caller's would be a way out: it lies on a writable mount,
// and /proc/self/fd reopens it in any mode.
type streams struct {
	files [3]*os.File
	// passed are the command's ends of the plan's other descriptors, and copies are the caller's.
	passed, copies []*os.File
	inputs         []*input
	// snapshots stand in for inputs that are regular files.
	snapshots []*snapshot
	outputs   []*output
	// total is nil if the output has no bound.
	total *quota
	// fail ends the run.
	fail func(error)
	// dead is done once the tree is.
	dead        context.Context
	declareDead func()
	running     sync.WaitGroup
	abandoned   atomic.Bool
	// writing keeps two streams from using one writer at once.
	writing sync.Mutex
}

// streamFailure is a reader or writer of the caller's that failed or panicked.
type streamFailure struct{ error }

func openStreams(job *Job, fail func(error)) (s *streams, err error) {
	s = &streams{fail: fail}
	s.dead, s.declareDead = context.WithCancel(context.Background())
	if job.Opens != nil {
		return s, nil
	}
	defer func() {
		if err != nil {
			s.finish(context.Background())
		}
	}()
	if file, _ := job.Stdin.(*os.File); file != nil && file == job.Terminal {
		s.files[0] = file
	} else if job.Stdin != nil && !isNull(file) {
		s.files[0], err = s.addInput(job.Stdin)
		if err != nil {
			return s, err
		}
	}
	if job.Plan.TotalOutput != 0 {
		s.total = &quota{limit: job.Plan.TotalOutput}
	}
	counted := s.total != nil // Only what crosses a pipe can be counted.
	shared := sameDestination(job.Stdout, job.Stderr)
	for i, w := range []io.Writer{job.Stdout, job.Stderr} {
		fd, tap := i+1, []io.Writer{nil, job.ErrorText}[i]
		switch file, _ := w.(*os.File); {
		case file != nil && file == job.Terminal && !counted:
			s.files[fd] = file
		case isNull(file) && tap == nil && !counted:
		case fd == 2 && shared && tap == nil:
			s.files[2] = s.files[1] // One pipe keeps their order.
		default:
			s.files[fd], err = s.addOutput(&output{to: w, tap: tap, quota: s.total, shared: shared, number: fd, leftover: job.Leftover})
			if err != nil {
				return s, err
			}
		}
	}
	for _, fd := range job.Plan.Passed {
		if err := s.pass(fd, job.Terminal); err != nil {
			return s, err
		}
	}
	return s, nil
}

// addInput and addOutput return the command's end.
func (s *streams) addInput(from io.Reader) (*os.File, error) {
	file, _ := from.(*os.File)
	if taken := takeSnapshot(file); taken != nil {
		s.snapshots = append(s.snapshots, taken)
		return taken.theirs, nil
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	return theirs, s.feed(&input{from: from, ours: ours, theirs: theirs})
}

func (s *streams) feed(in *input) (err error) {
	s.inputs = append(s.inputs, in)
	if file, _ := in.from.(*os.File); file != nil {
		in.over, in.hangUp, err = os.Pipe()
		if err == nil {
			in.file = file
		}
	}
	return err
}

func (s *streams) addOutput(out *output) (_ *os.File, err error) {
	out.streams = s
	out.ours, out.theirs, err = os.Pipe()
	if err == nil {
		s.outputs = append(s.outputs, out)
	}
	return out.theirs, err
}

func isNull(file *os.File) bool {
	if file == nil {
		return false
	}
	info, err := file.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return false
	}
	null, err := os.Stat(os.DevNull)
	return err == nil && os.SameFile(info, null)
}

func sameDestination(a, b io.Writer) bool {
	fileA, _ := a.(*os.File)
	fileB, _ := b.(*os.File)
	if fileA == nil || fileB == nil {
		return reflect.ValueOf(a).Comparable() && a == b
	}
	infoA, errA := fileA.Stat()
	infoB, errB := fileB.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// start is called only when the command is about to begin, so that a run which
// never does leaves the caller's input unread.
func (s *streams) start() {
	for _, out := range s.outputs {
		out.theirs.Close()
		s.running.Go(func() { s.guard("write the output", out.carry) })
	}
	for _, in := range s.inputs {
		in.done = make(chan struct{})
		go func() {
			defer close(in.done)
			defer in.ours.Close()
			defer endWriting(in.ours)
			s.guard("read the input", in.carry)
		}()
	}
}

// guard ends the run if carry fails, panics or ends its goroutine.
func (s *streams) guard(doing string, carry func() error) {
	err := errors.New("it ended its goroutine")
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
		if err != nil && !s.abandoned.Load() {
			s.fail(streamFailure{fmt.Errorf("%s: %w", doing, err)})
		}
	}()
	err = carry()
}

// finish is called when the tree is dead. It reports whether all output was
// delivered, which it waits for until shortly after end is done.
func (s *streams) finish(end context.Context) (delivered bool) {
	s.declareDead()
	for _, out := range s.outputs {
		out.theirs.Close()
		_ = out.ours.SetReadDeadline(time.Unix(1, 0)) // It fails only if the pipe is already closed.
	}
	for _, in := range s.inputs {
		in.finish()
	}
	for _, taken := range s.snapshots {
		taken.finish()
	}
	drained := make(chan struct{})
	go func() {
		s.running.Wait()
		for _, file := range s.copies {
			file.Close()
		}
		close(drained)
	}()
	defer s.abandoned.Store(true)
	select {
	case <-drained:
	case <-end.Done():
		select {
		case <-drained:
		case <-time.After(deliveryGrace):
			return false // Each pipe is closed when its writer returns.
		}
	}
	for _, out := range s.outputs {
		out.ours.Close()
	}
	return true
}
