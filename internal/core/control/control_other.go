//go:build !linux

package control

import "os"

// Folders returns nothing, as this system has no sessions.
func Folders() []string { return nil }

// InUse reports false.
func InUse(string) bool { return false }

// Claim claims nothing.
func Claim(string) (*os.File, error) { return nil, nil }
