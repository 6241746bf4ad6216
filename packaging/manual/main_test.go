package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func TestHelpReachesThePageAsWritten(t *testing.T) {
	root, cmd := &cobra.Command{Use: "top"}, &cobra.Command{Use: "sub", Long: "Reads <name> and **/a*b*."}
	root.AddCommand(cmd)
	cmd.Flags().String("hide", "*.key*", "hide `GLOB`, such as **/.env* or __x__")
	toMarkdown(root)
	var page strings.Builder
	if err := doc.GenMan(cmd, nil, &page); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"Reads <name> and **/a*b*.", `--hide\fP="GLOB"`, "hide GLOB, such as **/.env* or __x__ (default *.key*)"} {
		if !strings.Contains(strings.ReplaceAll(page.String(), `\&`, ""), want) { // In roff that escape prints nothing.
			t.Errorf("no %q in\n%s", want, &page)
		}
	}
}
