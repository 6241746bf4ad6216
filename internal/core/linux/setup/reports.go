//go:build linux && (amd64 || arm64)

package setup

// The kinds of forkvm.Report that the children send.
const (
	ReportResolver   = iota + 1 // with the DNS socket and the sink
	ReportForked                // from the command, with a descriptor of each tmpfs
	ReportListener              // with the filter's listener
	ReportCanary                // the result of the canary's open
	ReportNoExec                // the negated errno, or zero if no program was found
	ReportChild                 // the si_code and si_status of the command
	ReportStragglers            // the command has left processes, and the reaper waits for a byte
	ReportSwept                 // user and system time, each in two parts, and the largest resident size
	ReportSocket                // the result of socket, with the socket if there is one
	ReportSpawned               // the result of the spawner's fork
	ReportUsage                 // as ReportSwept, for the process of the next ReportReaped
	ReportReaped                // the si_code, si_status and si_pid of a child of the spawner's or a leader's
)

// Values of si_code.
const (
	ChildExited  = 1
	ChildTrapped = 4
	ChildStopped = 5
)
