package doctor

import (
	"os"
	"runtime"
)

// Gather asks this host for its facts, and changes nothing.
func Gather() Facts {
	facts := Facts{OS: runtime.GOOS, UID: os.Geteuid(), ZeroQuotas: []string{}, FilteredCalls: []string{}}
	facts.Executable, _ = os.Executable() // Without it the profile names a placeholder.
	if facts.OS == "linux" {
		facts.readLinux(os.DirFS("/"))
		facts.askKernel()
	}
	facts.MaskedProc = append([]string{}, facts.MaskedProc...) // A list in JSON, never null.
	return facts
}
