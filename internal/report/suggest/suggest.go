// Package suggest writes the smallest policy file that allows a result's
// denials. The command chose those denials and may have written the result
// itself, so each hint is reviewed afresh and all text is escaped.
package suggest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/config/settings"
	"github.com/confine/confine/internal/config/toolchain"
	"github.com/confine/confine/internal/report/printable"
)

// maxDenials is more than a real result lists, and bounds the work on a forged one.
const maxDenials = 2000

// grant is one value of one key, with the first denial that asked for it.
type grant struct {
	key   settings.Key
	value string
	cause confine.Denial
}

// Policy returns the file for result. It proposes nothing in or around stores.
func Policy(result confine.Result, stores []string) string {
	var grants []grant
	var notes []string
	denials := slices.DeleteFunc(slices.Clone(result.Denials), func(d confine.Denial) bool { return d.Tolerated })
	if len(denials) > maxDenials {
		notes = append(notes, fmt.Sprintf("Only the first %d denials were read.", maxDenials))
		denials = denials[:maxDenials]
	}
	never := neverOffered(stores)
	for _, denial := range denials {
		if g, err := review(denial, never); err != nil {
			notes = append(notes, fmt.Sprintf("Not proposed: %s: %v.", describe(denial), err))
		} else {
			grants = include(grants, g)
		}
	}
	switch {
	case result.TimedOut:
		notes = append(notes, "The run timed out, so it may need more than this, and a longer timeout.")
	case !result.Started:
		notes = append(notes, "The command never started, so the report says nothing of what it needs.")
	case result.DenialSource == confine.SourceStderr:
		notes = append(notes, "The kernel was not observed, so the report may lack denials.")
	case len(denials) == 0:
		notes = append(notes, "Nothing was refused.")
	}

	var out strings.Builder
	fmt.Fprintf(&out, "# The command chose what to attempt. Read each line before you use this file.\nversion = %d\n", settings.FileVersion)
	for _, spec := range settings.Specs {
		writeKey(&out, spec, slices.DeleteFunc(slices.Clone(grants), func(g grant) bool { return g.key != spec.Key }))
	}
	if len(notes) > 0 {
		out.WriteString("\n")
	}
	for _, note := range notes {
		out.WriteString("# " + display.Escape(printable.Shorten(note)) + "\n")
	}
	return out.String()
}

// include adds g unless it is covered already, and drops what it covers.
func include(grants []grant, g grant) []grant {
	if slices.ContainsFunc(grants, func(held grant) bool { return held.covers(g) }) {
		return grants
	}
	return append(slices.DeleteFunc(grants, g.covers), g)
}

func (g grant) covers(other grant) bool {
	spec, _ := settings.Lookup(g.key) // Only known keys are granted.
	switch {
	case g.key == settings.AllowNetwork && (other.key == settings.AllowHost || other.key == settings.AllowPort):
		return true
	case g.key == settings.Write && other.key == settings.Read, g.key == other.key && (g.key == settings.Write || g.key == settings.Read):
		return toolchain.Within(other.value, g.value)
	}
	return g.key == other.key && (spec.Arity != settings.List || g.value == other.value)
}

func writeKey(out *strings.Builder, spec settings.Spec, grants []grant) {
	if len(grants) == 0 {
		return
	}
	out.WriteString("\n")
	if warning := warningFor(spec.Key); warning != "" {
		out.WriteString("# " + warning + "\n")
	}
	if spec.Arity != settings.List {
		fmt.Fprintf(out, "%s = %s # %s\n", spec.Key, literal(spec, grants[0].value), describe(grants[0].cause))
		return
	}
	slices.SortFunc(grants, func(a, b grant) int { return strings.Compare(a.value, b.value) })
	fmt.Fprintf(out, "%s = [\n", spec.Key)
	for _, g := range grants {
		fmt.Fprintf(out, "  %s, # %s\n", literal(spec, g.value), describe(g.cause))
	}
	out.WriteString("]\n")
}

func warningFor(key settings.Key) string {
	switch key {
	case settings.AllowNetwork:
		return "This opens the whole network."
	case settings.AllowSocket, settings.AllowPort:
		return "The command can do whatever the service behind each of these does for it."
	case settings.Observe:
		return "With this, later runs report less of what they are refused."
	}
	return ""
}

func describe(denial confine.Denial) string {
	return display.Denial(confine.Denial{Op: denial.Op, Target: printable.Shorten(denial.Target)})
}

// literal writes value as TOML. Go's quoting is TOML's for the printable text that review lets through.
func literal(spec settings.Spec, value string) string {
	if spec.Arity == settings.Switch || spec.Key == settings.AllowPort {
		return value
	}
	return strconv.Quote(value)
}
