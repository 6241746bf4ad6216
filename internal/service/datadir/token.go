package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// ReadToken returns the token in the file at path.
func ReadToken(path string) (string, error) {
	token, err := readLine(path)
	switch {
	case err != nil:
		return "", fmt.Errorf("read the token: %w", err)
	case token == "":
		return "", fmt.Errorf("the token file %q is empty: put a token in it, or delete it", path)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", fmt.Errorf("the token file %q must hold one word of printable ASCII", path)
	}
	return token, nil
}

// EnsureToken is ReadToken, but first makes a random token if there is no file.
func EnsureToken(path string) (string, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		// A link, unlike a rename, leaves a rival's token in place.
		if err := writeLine(path, rand.Text(), os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", fmt.Errorf("make the token file %q: %w", path, err)
		}
	}
	return ReadToken(path)
}
