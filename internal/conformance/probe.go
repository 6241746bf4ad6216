//go:build linux || darwin

package conformance

import (
	"fmt"
	"os"
	"strings"

	"github.com/confine/confine"
)

// probeArg, as the first argument, turns any binary that links this package
// into the probe. The name of a case and its targets follow.
const probeArg = "__confine-probe"

// An act is what the probe does to one target.
type act func(target string) error

// An answer is the line that the probe prints for each target.
type answer string

const done answer = "done"

// failedLabel starts every other answer.
const failedLabel = "failed: "

func init() {
	if len(os.Args) > 2 && os.Args[1] == probeArg {
		os.Exit(probeMain(os.Args[2], os.Args[3:]))
	}
}

func probeMain(name string, targets []string) int {
	do := findAct(name)
	if do == nil {
		fmt.Fprintf(os.Stderr, "confine: no case is named %q\n", name)
		return 125
	}
	for _, target := range targets {
		if err := do(target); err != nil {
			fmt.Printf("%s%q\n", failedLabel, err)
		} else {
			fmt.Println(done)
		}
	}
	return 0
}

func findAct(name string) act {
	if role, ok := roles()[role(name)]; ok {
		return role
	}
	for _, c := range allChecks() {
		if c.name == name {
			return c.act
		}
	}
	return nil
}

// answers requires that the probe got as far as trying all of its targets.
func (t *trial) answers(res confine.Result, targets int) []answer {
	var answers []answer
	for line := range strings.Lines(string(res.Stdout)) {
		line = strings.TrimSpace(line)
		if answer(line) == done || strings.HasPrefix(line, failedLabel) {
			answers = append(answers, answer(line))
		}
	}
	t.require(len(answers) == targets, "the probe did not make its attempts: %s", describe(res))
	return answers
}

// succeeded reports whether the probe's one attempt worked.
func (t *trial) succeeded(res confine.Result) bool { return t.answers(res, 1)[0] == done }

// each runs steps until one fails.
func each(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
