package conformance

func brokerChecks() []check { return nil }
