// Package datadir keeps the server's data folder: its format version, its
// tokens, the address of its NATS server and that server's streams.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/confine/confine/internal/core/filelock"
	"github.com/confine/confine/internal/text"
)

const (
	formatFile = "format"
	format     = "confined data 1"
	lockFile   = "lock"
)

// Dir is the path of a data folder.
type Dir string

// Default is the data folder of a server that is given none. It is empty if
// the user has no home.
func Default() Dir {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return Dir(filepath.Join(state, "confined"))
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return Dir(filepath.Join(home, ".local", "state", "confined"))
}

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// TokenFile holds the HTTP token unless the operator names another file.
func (d Dir) TokenFile() string { return d.path("token") }

// NATSTokenFile holds the token of the embedded NATS server. It differs from
// the HTTP token because whoever has it can write results.
func (d Dir) NATSTokenFile() string { return d.path("nats-token") }

// Streams is the folder of the embedded NATS server.
func (d Dir) Streams() string { return d.path("nats") }

// Private lists the folder, and each part of it that may be a link to elsewhere.
func (d Dir) Private() []string {
	if d == "" {
		return nil
	}
	return []string{string(d), d.TokenFile(), d.NATSTokenFile(), d.Streams()}
}

// NATSURL returns the address that the embedded NATS server last had.
func (d Dir) NATSURL() (string, error) { return readLine(d.path("nats-url")) }

// SetNATSURL records that address.
func (d Dir) SetNATSURL(url string) error { return writeLine(d.path("nats-url"), url, os.Rename) }

// Claim makes the folder if need be, checks its format, and keeps other
// servers out until release is called.
func (d Dir) Claim() (release func(), err error) {
	if d == "" {
		return nil, errors.New("there is no home folder to keep data in: name a folder with --data")
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("make the data folder: %w", err)
	}
	lock, err := filelock.Try(d.path(lockFile))
	if err != nil {
		return nil, fmt.Errorf("claim the data folder: %w", err)
	} else if lock == nil {
		return nil, fmt.Errorf("another server is using the data folder %q", d)
	}
	release = func() { _ = lock.Close() } // Nothing was written.
	if err := d.prepare(); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (d Dir) prepare() error {
	found, err := readLine(d.path(formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		found, err = format, writeLine(d.path(formatFile), format, os.Rename)
	}
	if err != nil {
		return fmt.Errorf("check the data folder: %w", err)
	}
	if found != format {
		return fmt.Errorf("the data folder %q has format %q, and this release knows only %q", d, found, format)
	}
	// The folder itself may be one that others can enter.
	return os.MkdirAll(d.Streams(), 0o700)
}

// readLine also takes a file that an editor on Windows saved.
func readLine(path string) (string, error) {
	data, err := os.ReadFile(path)
	return strings.TrimSpace(string(text.Decode(data))), err
}

// writeLine writes a private file that a crash leaves whole or absent.
func writeLine(path, line string, place func(from, to string) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), ".confined-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name()) // After a rename it is gone.
	_, err = temp.WriteString(line + "\n")
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return place(temp.Name(), path)
}
