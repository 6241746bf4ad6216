package conformance

func failureChecks() []check { return nil }
