// A program in another module, which only imports the package.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/confine/confine"
)

func main() {
	res := confine.Run(context.Background(), confine.Command{
		Args: []string{"sh", "-c", `echo x >inside; echo x >"$0/outside"`, os.Args[2]},
		Root: os.Args[1],
	})
	fmt.Println(res.Status)
}
