package conformance

func nameChecks() []check { return nil }
