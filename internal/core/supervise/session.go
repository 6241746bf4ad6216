package supervise

// Session is a hold on a sandbox that serves many commands. It is safe for concurrent use.
type Session struct {
	// Opened is called once commands can be run in it.
	Opened func()
	sessionLink
}
