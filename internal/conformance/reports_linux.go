package conformance

func reportChecks() []check { return nil }
