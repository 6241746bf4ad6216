package proof_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/confine/confine/proof"
)

func Example() {
	opts := proof.Options{Target: "app"}
	for finding, err := range proof.Read(os.Stdin) {
		if err != nil {
			log.Fatal(err)
		}
		result := proof.Prove(context.Background(), finding, opts)
		fmt.Println(result.Tier, result.Evidence.Reason)
	}
}
