//go:build linux || darwin

package darwin

import (
	"encoding/json"
	"os"
	"syscall"

	"github.com/confine/confine/internal/core/plan"
)

// The sole arguments that turn the caller's executable into a party of a run.
const (
	keeperArg = "--keep-confined-run"
	childArg  = "--enter-confined-run"
)

// The keeper's descriptors, of which the child gets those below keeperFD.
// Their own standard streams are not the command's, because the program's other
// initialisers may print.
const (
	childFD = 3 + iota
	stdinFD
	stdoutFD
	stderrFD
	keeperFD
	terminalFD
)

// launch is the keeper's first message. Each later one is a signal for the command's group.
type launch struct {
	Args     texts
	Terminal bool
}

// notice is a message from the keeper: the command has stopped, or else the run is over.
type notice struct {
	Stopped bool
	Outcome plan.Outcome
}

// entry is the child's first message. It answers with a sighting, and waits
// for the rlimits, which are the word to start. Only a failure follows that.
type entry struct {
	Args, Env, Programs texts
	Dir                 []byte
	Canary              canary
}

// texts are strings that pass through JSON whether or not they are UTF-8.
type texts [][]byte

func textsOf(list []string) (t texts) {
	for _, s := range list {
		t = append(t, []byte(s))
	}
	return t
}

func (t texts) strings() []string {
	list := make([]string, len(t))
	for i, text := range t {
		list[i] = string(text)
	}
	return list
}

// channel is one end of a socket that carries messages.
type channel struct {
	*os.File
	decoder *json.Decoder
}

func channelOn(fd int) channel {
	file := os.NewFile(uintptr(fd), "channel")
	return channel{file, json.NewDecoder(file)}
}

func (c channel) send(message any) error    { return json.NewEncoder(c.File).Encode(message) }
func (c channel) receive(message any) error { return c.decoder.Decode(message) }

// newChannel returns an end that has deadlines, and one to hand over.
func newChannel() (near channel, far *os.File, err error) {
	syscall.ForkLock.RLock() // macOS cannot make a socket close-on-exec from the start.
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return channel{}, nil, err
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	_ = syscall.SetNonblock(pair[0], true) // It cannot fail on a new socket.
	return channelOn(pair[0]), os.NewFile(uintptr(pair[1]), "channel"), nil
}
