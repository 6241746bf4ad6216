package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/config/settings"
)

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [run's flags]",
		Short: "Show the effective policy and where each rule came from",
		Long: `Show what "confine run" with the same flags would enforce, and where each rule
came from. No command runs. The exit status is 125 if the run would be refused.`,
		Example: `  confine explain --preset node --policy ci.toml
  confine explain --root ./work --json`,
	}
	flags := addRunFlags(cmd, true)
	cmd.Flags().Lookup(string(settings.JSON)).Usage = "print the explanation as JSON"
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		request, err := flags.Preview()
		told := explanation{Version: 1, Rules: []explainedRule{}, Unsupported: []confine.Feature{}, Warnings: []string{}}
		if err != nil {
			told.Backend, told.Reason = confine.BackendDisabled, invalid(err).Reason
		} else {
			told.fill(cmd.Context(), request)
		}
		if request.JSON {
			err = display.JSON(cmd.OutOrStdout(), told)
		} else {
			err = told.print(cmd.OutOrStdout(), cmd.ErrOrStderr())
		}
		if err == nil && told.Reason != nil {
			return exitRefused
		}
		return err
	}
	return cmd
}

// explanation is what explain prints.
type explanation struct {
	Version     int               `json:"version"`
	Backend     confine.Backend   `json:"backend"`
	Rules       []explainedRule   `json:"rules"`
	Unsupported []confine.Feature `json:"unsupported"`
	Warnings    []string          `json:"warnings"`
	Reason      *confine.Reason   `json:"reason"`
}

// explainedRule is one effective value of one of run's flags.
type explainedRule struct {
	Key    settings.Key `json:"key"`
	Value  string       `json:"value"`
	Origin string       `json:"origin"`
	// Why is the reason for a built-in rule.
	Why string `json:"why"`
}

const (
	originDefault = "default"
	originBuiltIn = "built in"
)

func (e *explanation) fill(ctx context.Context, request settings.Resolved) {
	cmd := request.Command
	cmd.Policy.Write = slices.DeleteFunc(slices.Clone(cmd.Policy.Write), func(path string) bool { return slices.Contains(request.Unmade, path) })
	core := confine.Explain(ctx, cmd)
	e.Backend, e.Reason = core.Backend, core.Reason
	e.Unsupported = append(e.Unsupported, core.Unsupported...)
	e.Warnings = append(e.Warnings, request.Warnings...)
	e.Warnings = append(e.Warnings, core.Warnings...)

	origins := indexOrigins(request.Applied)
	add := func(key settings.Key, value, origin, why string) {
		e.Rules = append(e.Rules, explainedRule{key, value, origin, why})
	}
	for _, rule := range core.Rules {
		key, from := settings.Key(rule.Kind), originBuiltIn
		if rule.Given != "" {
			from = origins.of(key, rule.Given)
			if from == originDefault {
				from = origins.of(settings.Policy, rule.Given)
			}
		}
		add(key, rule.Path, from, rule.Why)
	}
	for _, path := range request.Unmade {
		add(settings.Write, path, origins.of(settings.Write, path), "made by the first run")
	}
	for _, pair := range core.Env {
		name, _, _ := strings.Cut(pair, "=")
		from := origins.of(settings.Env, name, pair)
		if from == originDefault && name == "SSH_AUTH_SOCK" {
			from = origins.of(settings.SSHAgent, anyValue)
		}
		add(settings.Env, pair, from, "")
	}
	request.Command.Limits = core.Limits
	for _, spec := range settings.Specs {
		for _, value := range spec.Show(&request) {
			add(spec.Key, value, origins.of(spec.Key, value, anyValue), "")
		}
	}
	order := map[settings.Key]int{}
	for i, spec := range settings.Specs {
		order[spec.Key] = i
	}
	slices.SortStableFunc(e.Rules, func(a, b explainedRule) int { return order[a.Key] - order[b.Key] })
}

// originIndex finds the setting that gave a value.
type originIndex struct {
	applied []settings.Setting
	// last holds the position of the strongest setting of each key and value, counted from 1.
	last map[settings.Setting]int
}

// anyValue stands for the value of a key that takes only one, however it was spelt.
const anyValue = ""

func indexOrigins(applied []settings.Setting) originIndex {
	index := originIndex{applied, map[settings.Setting]int{}}
	for i, s := range applied {
		index.last[settings.Setting{Key: s.Key, Value: s.Value}] = i + 1
		spec, _ := settings.Lookup(s.Key) // Only known keys are applied.
		if spec.Arity != settings.List {
			index.last[settings.Setting{Key: s.Key, Value: anyValue}] = i + 1
		}
	}
	return index
}

// of names the strongest setting of key that has one of values.
func (o originIndex) of(key settings.Key, values ...string) string {
	strongest := 0
	for _, value := range values {
		strongest = max(strongest, o.last[settings.Setting{Key: key, Value: value}])
	}
	if strongest == 0 {
		return originDefault
	}
	return o.applied[strongest-1].Origin
}

func (e *explanation) print(out, diagnostics io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(e.Rules) > 0 {
		fmt.Fprintf(table, "Backend: %s\n\nRULE\tFROM\tVALUE\n", e.Backend)
	}
	for _, rule := range e.Rules {
		value := rule.Value
		if rule.Why != "" {
			value += "  (" + rule.Why + ")"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", rule.Key, display.Escape(rule.Origin), display.Escape(value))
	}
	err := table.Flush()
	display.Result(diagnostics, confine.Result{Status: confine.StatusError, Unsupported: e.Unsupported, Warnings: e.Warnings, Reason: e.Reason})
	return err
}
