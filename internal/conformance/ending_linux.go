package conformance

func endingChecks() []check { return nil }
