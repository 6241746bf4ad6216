package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/report/suggest"
	"github.com/confine/confine/internal/text"
)

// maxReport leaves room for two full streams in which every byte is escaped.
const maxReport = 128 << 20

func newSuggestCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "suggest REPORT",
		Short: "Print the smallest policy file that allows a report's denials",
		Long: `Print the smallest policy file that allows the denials in REPORT, which is the
result of "confine run --report" or "--json"; - is standard input.

Credential stores, a home folder and files that the host later runs are never
proposed. The command chose what to attempt, so read the file before you use it.`,
		Example: `  confine run --report report.json -- make
  confine suggest report.json > confine.toml
  confine run --policy confine.toml -- make`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError(cmd, errors.New("name one report"))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := readReport(args[0])
			if err != nil {
				return fmt.Errorf("read report %q: %w", args[0], bareError(err))
			}
			stores, err := suggest.CredentialStores(cmd.Context())
			if err != nil {
				return err
			}
			_, err = io.WriteString(cmd.OutOrStdout(), suggest.Policy(result, stores))
			return err
		},
	}
}

func readReport(path string) (result confine.Result, err error) {
	file := os.Stdin
	if path != "-" {
		file, err = openReport(path)
		if err != nil {
			return result, err
		}
		defer file.Close()
	}
	data, err := io.ReadAll(io.LimitReader(file, maxReport+1))
	if err != nil {
		return result, err
	}
	if len(data) > maxReport {
		return result, errors.New("it is larger than 128 MiB")
	}
	if len(data) == 0 {
		return result, errors.New("it is empty")
	}
	if err := json.Unmarshal(text.Decode(data), &result); err != nil {
		return result, fmt.Errorf("it is not one result in JSON: %w", err)
	}
	if result.Status == "" {
		return result, errors.New(`it has no "status": write it with "confine run --report FILE"`)
	}
	return result, nil
}

// openReport never waits on a FIFO, which a run may have left at path.
func openReport(path string) (*os.File, error) {
	if isStream(path) {
		return os.Open(path)
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, errors.New("it is not a regular file")
	}
	return file, nil
}
