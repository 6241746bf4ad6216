package secret

import "github.com/confine/confine/internal/core/plan"

// ProcessName is the only argument of a program that is to be the proxy. Its
// number changes with the messages below, so that two versions never misread each other.
const ProcessName = "confine-proxy-2"

// ControlFD is the proxy's end of its socket. It exits when the other end closes.
const ControlFD = 3

// Linked says that this program holds the proxy. Package proxy sets it when it is initialised.
var Linked bool

// Setup is the first message to the proxy, and the only way by which it gets the values.
type Setup struct {
	Policy Policy
	// Roots are the authorities, in PEM, by which the far end is verified.
	Roots string
	// LeftOut is a file that is not among Roots because the run could change it, if there is one.
	LeftOut string
}

// Ready answers Setup with the run's authority, in PEM, or with what went wrong.
type Ready struct{ Authority, Problem string }

// Connection comes with the descriptor of one that the run has made to any of Sites.
type Connection struct{ Sites []string }

// Call is a request of the proxy's. It comes with a socket, on which a Reply is sent.
type Call struct {
	// Dial is a site to connect to. If it is empty, Denial is to be reported.
	Dial   string
	Denial plan.Denial
}

// Reply comes with a descriptor if a connection was asked for and made.
type Reply struct{ Done bool }
