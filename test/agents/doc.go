// Package agents tests the presets for coding agents with the real programs,
// against mocks of their providers, in a network namespace with no route out.
package agents
