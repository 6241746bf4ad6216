package conformance

func filterChecks() []check { return nil }
