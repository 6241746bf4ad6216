package gateway

// The tests that import confine cannot be in this package, which confine imports.
var (
	NeedWorld  = needWorld
	ServeNames = serveNames
)
