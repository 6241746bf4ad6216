// Command confine runs a program confined, or not at all.
package main

import (
	"os"

	"github.com/confine/confine/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
