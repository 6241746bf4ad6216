package confine

import "context"

func noBackend() *Reason {
	return &Reason{Code: ReasonUnavailable, Message: "no backend works on this host"}
}

// Run runs cmd confined, or not at all.
func Run(_ context.Context, _ Command) Result {
	reason := noBackend()
	return Result{Version: resultVersion, Status: StatusDisabled, Backend: BackendDisabled, Reason: reason, Stderr: []byte(reason.Message)}
}

// DetectBackend returns the first backend that works on this host.
func DetectBackend(context.Context) Backend { return BackendDisabled }

// Available reports whether any backend works on this host.
func Available(ctx context.Context) bool { return DetectBackend(ctx) != BackendDisabled }

// ResetCapabilityCache forgets what DetectBackend found.
func ResetCapabilityCache() {}

// Probe tries every candidate backend afresh.
func Probe(context.Context) []Support { return nil }
