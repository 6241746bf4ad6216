package conformance

func memoryChecks() []check { return nil }
