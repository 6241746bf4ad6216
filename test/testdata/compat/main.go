// A 32-bit build of this program uses system call numbers that differ from the host's.
package main

import "os"

func main() {
	if os.Chmod(os.Args[1], 0o600) != nil {
		os.Exit(1)
	}
}
