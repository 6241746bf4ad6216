package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const ledgerVersion = 1

// Ledger is how large the files that hold messages were. NATS takes a file that
// has shrunk for the whole truth, so only this shows the loss.
type Ledger struct {
	Version int `json:"version"`
	// Final is set if the server had stopped, so that no file has changed since.
	Final bool `json:"final"`
	// Sizes is by path in the folder of streams.
	Sizes map[string]int64 `json:"sizes"`
}

func (d Dir) ledgerFile() string { return filepath.Join(d.Streams(), "ledger") }

// Ledger returns the last ledger, which is empty if none was written.
func (d Dir) Ledger() (Ledger, error) {
	var ledger Ledger
	line, err := readLine(d.ledgerFile())
	if errors.Is(err, fs.ErrNotExist) {
		return ledger, nil
	} else if err == nil {
		err = json.Unmarshal([]byte(line), &ledger)
	}
	if err == nil && ledger.Version != ledgerVersion {
		err = fmt.Errorf("it has version %d, and this release knows %d", ledger.Version, ledgerVersion)
	}
	if err != nil {
		return Ledger{}, fmt.Errorf("read %q: %w", d.ledgerFile(), err)
	}
	return ledger, nil
}

// SetLedger replaces the ledger.
func (d Dir) SetLedger(ledger Ledger) error {
	ledger.Version = ledgerVersion
	line, err := json.Marshal(ledger)
	if err != nil {
		return err
	}
	return writeLine(d.ledgerFile(), string(line), os.Rename)
}
