package conformance

func mountChecks() []check { return nil }
