package confine

import (
	"context"

	"github.com/confine/confine/internal/engine"
)

// Run runs cmd confined, or not at all. When it returns, no process of the run
// is left. It is safe for concurrent use, and does not panic.
func Run(ctx context.Context, cmd Command) Result {
	return extension{}.Run(ctx, cmd, engine.Options{})
}

// DetectBackend returns the first backend through which a command has really
// run on this host, or [BackendDisabled]. It remembers that a backend works, or
// that the host refuses it. After any other failure, such as a shortage or a
// slow probe, the next call tries again.
func DetectBackend(ctx context.Context) Backend {
	return extension{}.DetectBackend(ctx, engine.Options{})
}

// Available reports whether any backend works on this host.
func Available(ctx context.Context) bool { return DetectBackend(ctx) != BackendDisabled }

// ResetCapabilityCache forgets what was found out about this host.
func ResetCapabilityCache() { engine.Reset() }

// Probe tries every backend of this system afresh, and leaves the cache alone.
func Probe(ctx context.Context) []Support {
	return convertEach(engine.Probe(orBackground(ctx)), supportFrom)
}

func orBackground(ctx context.Context) context.Context {
	if ctx == nil {
		return context.Background()
	}
	return ctx
}
