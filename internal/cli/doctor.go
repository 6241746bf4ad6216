package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/conformance"
	"github.com/confine/confine/internal/doctor"
)

const (
	checkupVersion = 1
	// exitUnwell is for a host on which no backend works, or a case did not hold.
	exitUnwell exitStatus = 1
)

// A checkup is what doctor prints.
type checkup struct {
	Version int `json:"version"`
	// Backend is the one that a run would use: the first of Backends that starts a command, or disabled.
	Backend      confine.Backend     `json:"backend"`
	Backends     []backendCheckup    `json:"backends"`
	Host         doctor.Facts        `json:"host"`
	Verification *conformance.Report `json:"verification,omitempty"`
}

type backendCheckup struct {
	confine.Support
	Findings []doctor.Finding `json:"findings"`
}

type doctorOptions struct {
	json, verify bool
	backend      string
}

func backendNames() []string {
	return []string{string(confine.BackendNamespace), string(confine.BackendLandlock), string(confine.BackendUserspace), string(confine.BackendDisabled)}
}

func newDoctorCommand() *cobra.Command {
	var opts doctorOptions
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say which backends work on this host, and why not",
		Long: `doctor runs a command through each backend. For one that does not work it names
the cause and the narrowest remedy. It exits with 0 if the backend that a run
would use works.

With --verify it also tries to break each guarantee, aiming only at files,
sockets and processes of its own, and exits with 0 only if each was tried and
no case failed.`,
		Example: `  confine doctor
  confine doctor --verify
  confine doctor --verify --backend landlock --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.backend != "" && !slices.Contains(backendNames(), opts.backend) {
				return fmt.Errorf("unknown backend %q (there are %s)", opts.backend, strings.Join(backendNames(), ", "))
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return runDoctor(ctx, cmd.OutOrStdout(), opts)
		},
	}
	cmd.Flags().BoolVar(&opts.json, "json", false, "print one JSON object")
	cmd.Flags().BoolVar(&opts.verify, "verify", false, "run the conformance cases on this host")
	cmd.Flags().StringVar(&opts.backend, "backend", "", "look only at the backend `NAME`")
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions(backendNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func runDoctor(ctx context.Context, out io.Writer, opts doctorOptions) error {
	text := out
	if opts.json {
		text = io.Discard
	}
	result := examine(ctx, confine.Backend(opts.backend))
	printCheckup(text, result, confine.Backend(opts.backend))
	well := slices.ContainsFunc(result.Backends, func(b backendCheckup) bool { return b.Backend == result.Backend && b.Available })
	if opts.verify {
		setup := conformance.Setup{Backend: result.Backend, Progress: func(outcome conformance.Outcome) { printOutcome(text, outcome) }}
		if opts.backend != "" {
			setup.Backend = confine.Backend(opts.backend)
		}
		fmt.Fprintln(text)
		report := conformance.Verify(ctx, setup)
		printVerdict(text, report)
		result.Verification, well = &report, well && report.Passed()
	}
	if opts.json {
		if err := display.JSON(out, result); err != nil {
			return err
		}
	}
	if !well {
		return exitUnwell
	}
	return nil
}

func examine(ctx context.Context, only confine.Backend) checkup {
	result := checkup{Version: checkupVersion, Backend: confine.BackendDisabled, Backends: []backendCheckup{}, Host: doctor.Gather()}
	for _, probe := range confine.Probe(ctx) {
		if probe.Backend == confine.BackendDisabled || only != "" && probe.Backend != only {
			continue
		}
		if probe.Available && result.Backend == confine.BackendDisabled {
			result.Backend = probe.Backend
		}
		probe.Unsupported = append([]confine.Feature{}, probe.Unsupported...) // A list in JSON, never null.
		result.Backends = append(result.Backends, examineBackend(ctx, result.Host, probe))
	}
	return result
}

// examineBackend asks more than the probe, which shows only that a command starts.
// Where the case cannot be set up, the probe's answer stands.
func examineBackend(ctx context.Context, host doctor.Facts, probe confine.Support) backendCheckup {
	if probe.Available {
		everyday := conformance.Setup{Backend: probe.Backend, Only: func(name string) bool { return name == conformance.EverydayCase }}
		for _, outcome := range conformance.Verify(ctx, everyday).Cases {
			if outcome.Verdict == conformance.Failed {
				probe.Available = false
				probe.Reason = &confine.Reason{Code: confine.ReasonUnavailable, Message: "a command starts, but everyday calls on files fail: " + outcome.Detail}
			}
		}
	}
	tried := doctor.Probe{
		Backend: string(probe.Backend), Available: probe.Available, Untraced: slices.Contains(probe.Unsupported, confine.FeatureDenialReports),
	}
	if probe.Reason != nil {
		tried.Message, tried.Hint = probe.Reason.Message, probe.Reason.Hint
	}
	return backendCheckup{probe, doctor.Diagnose(host, tried)}
}

func printCheckup(w io.Writer, result checkup, only confine.Backend) {
	host := strings.TrimSpace(result.Host.OS + " " + result.Host.Kernel)
	if abi := result.Host.LandlockABI; abi > 0 {
		host += fmt.Sprint(", Landlock ABI ", abi)
	}
	fmt.Fprintf(w, "host: %s, uid %d\n", display.Escape(host), result.Host.UID)
	for _, backend := range result.Backends {
		if backend.Available {
			fmt.Fprintf(w, "%s: works\n", backend.Backend)
		} else {
			fmt.Fprintf(w, "%s: does not work: %s\n", backend.Backend, display.Escape(backend.Reason.Message))
		}
		for _, feature := range backend.Unsupported {
			fmt.Fprintf(w, "  not enforceable here: %s\n", feature)
		}
		for _, finding := range backend.Findings {
			fmt.Fprintf(w, "  cause:  %s\n  remedy: %s\n", display.Escape(finding.Message), display.Escape(finding.Remedy))
			if finding.Profile != "" {
				fmt.Fprintf(w, "\n%s\n", finding.Profile)
			}
		}
	}
	if result.Host.OS != "darwin" && (only == "" || only == confine.BackendUserspace) {
		fmt.Fprintf(w, "%s: only for macOS (%s)\n", confine.BackendUserspace, doctor.Unverified)
	}
	if result.Backend == confine.BackendDisabled {
		fmt.Fprintln(w, "backend: disabled, which runs nothing")
	} else {
		fmt.Fprintln(w, "backend:", result.Backend)
	}
}

func printOutcome(w io.Writer, outcome conformance.Outcome) {
	label, detail := "RAN", display.Escape(outcome.Detail)
	switch outcome.Verdict {
	case conformance.Skipped:
		label = "SKIPPED"
	case conformance.Failed:
		label = "FAILED"
	case conformance.Refused:
		detail = "stricter, refused by name: " + detail
	case conformance.Declared:
		detail = "declared unsupported: " + detail
	case conformance.Gap:
		detail = "known gap, not enforced: " + detail
	}
	if detail != "" {
		detail = " (" + detail + ")"
	}
	fmt.Fprintf(w, "%-7s %s%s\n", label, outcome.Name, detail)
}

func printVerdict(w io.Writer, report conformance.Report) {
	verdict := "verified"
	switch untried := report.Untried(); {
	case report.Unavailable != "":
		verdict = "SKIPPED, NOT PASSED: " + display.Escape(report.Unavailable)
	case report.Count(conformance.Failed) > 0:
		verdict = "NOT VERIFIED: a case did not hold"
	case len(untried) > 0:
		verdict = fmt.Sprint("NOT VERIFIED: no case ran for ", untried)
	case report.Count(conformance.Gap) > 0:
		verdict = "verified, but for the known gap above"
	}
	fmt.Fprintf(w, "\n%s\n%s: %s\n", report.Tally(), report.Backend, verdict)
}
