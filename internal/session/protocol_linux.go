package session

import (
	"time"

	"github.com/confine/confine"
)

// A connection is a hello, a greeting, and then one request and its replies. A
// request for a terminal may come first. Strings that need not be UTF-8 go as bytes.

// version changes with the meaning of any message. The two that carry it never change.
const version = 1

// patience is how long either end waits for a step that takes no work.
const patience = 10 * time.Second

type hello struct {
	Version   int
	Challenge uint64
}

type greeting struct {
	Version           int
	Answer, Challenge uint64
	Name              Name
	// Writable is the root, and then the write grants.
	Writable [][]byte
}

type verb string

const (
	verbTerminal verb = "terminal"
	verbExec     verb = "exec"
	verbSignal   verb = "signal" // only during an exec
	verbAllow    verb = "allow"
	verbInfo     verb = "info"
	verbLogs     verb = "logs"
	verbStop     verb = "stop"
)

type request struct {
	Verb   verb
	Answer uint64

	Args, Env [][]byte
	Dir       []byte
	Timeout   time.Duration
	MaxOutput int64
	// Streams says what the input, output and errors are. Each streamFile has a descriptor attached.
	Streams [3]stream
	// ShowDenials has denials written to the errors as they age.
	ShowDenials bool
	// SendDenials has them sent as replies.
	SendDenials bool

	Signal int

	Hosts []string
	Ports []int
}

type stream string

const (
	streamNone     stream = "" // no input, or captured output
	streamFile     stream = "file"
	streamTerminal stream = "terminal"
)

// reply ends a request, unless it has Denial or Stopped.
type reply struct {
	Error   string          `json:",omitempty"`
	Denial  *confine.Denial `json:",omitempty"`
	Stopped bool            `json:",omitempty"`
	Result  *confine.Result `json:",omitempty"`
	// Shown is what ShowDenials wrote.
	Shown []confine.Denial `json:",omitempty"`
	Info  *Info            `json:",omitempty"`
	Log   *Log             `json:",omitempty"`
}

func toBytes(texts []string) (out [][]byte) {
	for _, text := range texts {
		out = append(out, []byte(text))
	}
	return out
}

func toStrings(list [][]byte) (out []string) {
	for _, data := range list {
		out = append(out, string(data))
	}
	return out
}
