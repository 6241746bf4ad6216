//go:build !linux

package cli

import "os"

// openWithoutLinks relies on its caller's check, as no session's processes can be running here.
func openWithoutLinks(path string, create bool) (*os.Root, error) {
	if create {
		if err := os.MkdirAll(path, 0o777); err != nil {
			return nil, err
		}
	}
	return os.OpenRoot(path)
}
