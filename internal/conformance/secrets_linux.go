package conformance

func secretChecks() []check { return nil }
