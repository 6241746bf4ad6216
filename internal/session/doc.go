// Package session keeps a session alive between command lines. A detached
// supervisor process holds it, and clients reach it through a control socket.
package session

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/confine/confine"
)

// Name is a session's name, which is also part of the names of its files.
type Name string

// ParseName refuses what could not be a file's name, or would pass for a flag.
func ParseName(text string) (Name, error) {
	const maxLength = 64
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	if text == "" || len(text) > maxLength || text[0] == '-' || strings.Trim(text, allowed) != "" {
		return "", fmt.Errorf(`%.80q is not a session's name: use up to %d letters, digits, "_" and "-", with no "-" first`, text, maxLength)
	}
	return Name(text), nil
}

// ErrNotRunning is the kind of error for a session that never was, or has ended.
var ErrNotRunning = errors.New("is not running")

// Info describes a session. It marshals to an entry of "confine ps --json".
type Info struct {
	Name Name `json:"name"`
	// PID is the supervisor's.
	PID       int             `json:"pid"`
	Backend   confine.Backend `json:"backend"`
	Root      string          `json:"root"`
	StartedAt time.Time       `json:"startedAt"`
	// Running counts the commands that have not returned.
	Running int `json:"running"`
	// IdleMs is how long there has been none.
	IdleMs int64 `json:"idleMs"`
	// AllowHosts and AllowPorts include what has been granted since the start.
	AllowHosts []string `json:"allowHosts"`
	AllowPorts []int    `json:"allowPorts"`
}
