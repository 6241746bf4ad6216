// Command manual writes the man pages and shell completions of confine and
// confined. It is a program of its own so that neither links the generator.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/confine/confine/internal/cli"
	"github.com/confine/confine/internal/service"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: manual FOLDER VERSION")
		os.Exit(2)
	}
	if err := write(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}

func write(dir, version string) error {
	for _, sub := range []string{"man", "completions/bash", "completions/zsh", "completions/fish"} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o755); err != nil {
			return err
		}
	}
	for _, root := range []*cobra.Command{cli.Command(), service.Command()} {
		name := root.Name()
		root.DisableAutoGenTag = true
		toMarkdown(root)
		header := &doc.GenManHeader{Source: "confine " + version, Manual: "confine manual"}
		err := errors.Join(
			doc.GenManTree(root, header, filepath.Join(dir, "man")),
			root.GenBashCompletionFileV2(filepath.Join(dir, "completions/bash", name), true),
			root.GenZshCompletionFile(filepath.Join(dir, "completions/zsh", "_"+name)),
			root.GenFishCompletionFile(filepath.Join(dir, "completions/fish", name+".fish"), true),
		)
		if err != nil {
			return err
		}
	}
	return nil
}

var markup = strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "<", `\<`, "[", `\[`, "`", "\\`")

// toMarkdown rewrites the help, which is plain text, for a generator that reads
// Markdown and would take the stars of a pattern for emphasis.
func toMarkdown(cmd *cobra.Command) {
	cmd.Long = markup.Replace(cmd.Long)
	cmd.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(flag)
		flag.Usage = markup.Replace(usage)
		if value != "" {
			// The generator prints the default where a reader expects the value's name.
			if !isZero(flag.DefValue) {
				flag.Usage += markup.Replace(" (default " + flag.DefValue + ")")
			}
			flag.DefValue = markup.Replace(value)
		} else if flag.DefValue == "" {
			flag.DefValue = "false"
		}
	})
	for _, sub := range cmd.Commands() {
		toMarkdown(sub)
	}
}

func isZero(value string) bool {
	return value == "" || value == "0" || value == "0s" || value == "[]"
}
