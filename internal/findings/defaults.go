package findings

import (
	"time"

	"github.com/confine/confine"
)

// ProofDefaults returns the settings in which a proof's runs differ from any other run.
func ProofDefaults() confine.Command {
	return confine.Command{
		Policy: confine.Policy{ReadScope: confine.ReadSystem},
		Limits: confine.Limits{Timeout: 45 * time.Second, MaxMemory: 2 << 30, MaxOutput: 1 << 20},
	}
}
