// Package observe decides which of a run's failed calls are denials: those that
// the sandbox refused, and that would have worked outside it. It enforces nothing.
package observe
