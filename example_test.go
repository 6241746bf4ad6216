package confine_test

import (
	"context"
	"fmt"
	"time"

	"github.com/confine/confine"
)

func ExampleRun() {
	result := confine.Run(context.Background(), confine.Command{
		Args:   []string{"./submission"},
		Root:   "work",
		Limits: confine.Limits{Timeout: 5 * time.Second, MaxMemory: 256 << 20},
	})
	fmt.Println(result.Status)
	for _, denial := range result.Denials {
		fmt.Printf("%s %q: %s\n", denial.Op, denial.Target, denial.Hint)
	}
}
