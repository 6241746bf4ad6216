package conformance

import "slices"

// systemChecks are the groups of cases that only Linux has.
func systemChecks() []check {
	return slices.Concat(
		nameChecks(), mountChecks(), secretChecks(), reportChecks(), brokerChecks(),
		filterChecks(), memoryChecks(), endingChecks(), failureChecks(),
		loopbackChecks(), terminalChecks(), ipcChecks(),
	)
}
