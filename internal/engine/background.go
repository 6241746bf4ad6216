package engine

import (
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// background takes the output of the processes that a session's commands have left running.
type background struct {
	// writers are for standard output and error. A nil one drops what it gets.
	writers [2]io.Writer
	writing sync.Mutex

	mu      sync.Mutex
	pipes   map[*os.File]bool
	closed  atomic.Bool
	readers sync.WaitGroup
}

func (b *background) start(stdout, stderr io.Writer) {
	b.writers, b.pipes = [2]io.Writer{stdout, stderr}, map[*os.File]bool{}
	b.closed.Store(false)
}

// adopt reads a pipe or a terminal to its end, for the stream of that number, and closes it.
func (b *background) adopt(from *os.File, fd int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pipes == nil {
		from.Close()
		return
	}
	b.pipes[from] = true
	b.readers.Go(func() {
		buffer := make([]byte, 16<<10)
		for err := error(nil); err == nil; {
			var n int
			n, err = from.Read(buffer)
			b.write(b.writers[fd-1], buffer[:n])
		}
		from.Close()
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.pipes, from)
	})
}

// write drops what a writer fails to take, as that is no reason to stop a server.
func (b *background) write(to io.Writer, data []byte) {
	defer func() { _ = recover() }()
	b.writing.Lock()
	defer b.writing.Unlock()
	if to != nil && len(data) > 0 && !b.closed.Load() {
		_, _ = to.Write(data)
	}
}

// close is for a session whose processes are dead. It waits briefly for their last output.
func (b *background) close() {
	const patience = 250 * time.Millisecond
	b.mu.Lock()
	pipes := b.pipes
	b.pipes = nil
	b.mu.Unlock()
	drained := make(chan struct{})
	go func() {
		b.readers.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(patience):
	}
	b.closed.Store(true)
	for pipe := range pipes {
		pipe.Close()
	}
}
