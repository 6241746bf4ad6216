// Command confined offers confine to callers that are not Go programs: over
// HTTP, over MCP, and through a queue with workers on many machines.
package main

import (
	"os"

	"github.com/confine/confine/internal/service"
	_ "github.com/confine/confine/secrets" // confine starts this program as its proxy.
)

func main() { os.Exit(service.Main(os.Args[1:])) }
