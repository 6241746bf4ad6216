// Package limit describes each limit of a run, once. Its flag, policy key,
// parsing, merging, default, hint and service field all come from its row.
package limit

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/confine/confine/internal/config/units"
	"github.com/confine/confine/internal/core/plan"
)

// Row describes one limit.
type Row struct {
	// Name is the limit in results and in the service's requests.
	Name plan.Feature
	// Flag is also its key in a policy file.
	Flag string
	// Field is its field in confine.Limits, and Bound is its field in [Bounds].
	Field, Bound string
	Unit         Unit
	// Default is zero for a limit that has none.
	Default int64
	// Served says that a request to the service may lower it.
	Served bool
	// Help may hold %s for the default.
	Help string
}

// Rows is every limit, in the order of the help text.
var Rows = []Row{
	{"timeout", "timeout", "Timeout", "Timeout", Time, int64(time.Minute), true, `wall-clock time (default 60s); "none" lifts this or any limit`},
	{plan.MaxCPU, "max-cpu", "MaxCPU", "CPU", Time, 0, true, "CPU time of the whole tree"},
	{plan.MaxMemory, "max-memory", "MaxMemory", "Memory", Size, 0, true, "real memory of the whole tree"},
	{plan.MaxProcs, "max-procs", "MaxProcs", "Procs", Count, 1024, true, "processes and threads alive at once (default %s)"},
	{plan.MaxFileSize, "max-file-size", "MaxFileSize", "FileSize", Size, 1 << 30, true, "largest file that a process may write (default %s)"},
	{plan.MaxAddressSpace, "max-address-space", "MaxAddressSpace", "AddressSpace", Size, 0, false, "address space of each process"},
	{plan.MaxOpenFiles, "max-open-files", "MaxOpenFiles", "OpenFiles", Count, 0, false, "descriptors of each process"},
	{"maxOutput", "max-output", "MaxOutput", "Output", Size, 8 << 20, true, "how much of each captured stream is kept (default %s)"},
	{plan.MaxTotalOutput, "max-total-output", "MaxTotalOutput", "TotalOutput", Size, 0, true, "both output streams together; passing it ends the run"},
	{plan.MaxStack, "max-stack", "MaxStack", "Stack", Size, 0, true, "stack of each process, below or above your own"},
}

// Named returns the row of a limit.
func Named(name plan.Feature) (Row, bool) {
	at := slices.IndexFunc(Rows, func(r Row) bool { return r.Name == name })
	if at < 0 {
		return Row{}, false
	}
	return Rows[at], true
}

// Served returns the rows that a request to the service may lower.
func Served() []Row {
	return slices.DeleteFunc(slices.Clone(Rows), func(r Row) bool { return !r.Served })
}

// Usage is the row's line of help.
func (r Row) Usage() string { return strings.Replace(r.Help, "%s", r.Unit.Format(r.Default), 1) }

// PerCommand reports whether each command of a session has the limit to itself.
func (r Row) PerCommand() bool {
	_, found := reflect.TypeFor[plan.CommandLimits]().FieldByName(r.Bound)
	return found
}

// In returns the limit's place in a *confine.Limits, which this package cannot name.
func (r Row) In(limits any) *int64 { return field(limits, r.Field) }

// InBounds returns the limit's place in a plan.
func (r Row) InBounds(b *Bounds) *int64 { return field(b, r.Bound) }

func field(pointer any, name string) *int64 {
	at := reflect.ValueOf(pointer).Elem().FieldByName(name).Addr()
	return at.Convert(reflect.TypeFor[*int64]()).Interface().(*int64)
}

// Bounds are the limits as a plan has them, where zero is no bound.
type Bounds struct {
	plan.Limits
	plan.CommandLimits
}

// FillDefaults leaves no field of a *confine.Limits zero. What has no default is units.None.
func FillDefaults(limits any) {
	for _, r := range Rows {
		value := r.In(limits)
		*value = cmp.Or(*value, r.Default, units.None)
	}
}

// ForPlan checks a *confine.Limits, and converts it with its defaults.
func ForPlan(limits any) (Bounds, *plan.Failure) {
	var b Bounds
	for _, r := range Rows {
		value := cmp.Or(*r.In(limits), r.Default)
		if value < 0 {
			return Bounds{}, plan.Fail(plan.Invalid, "the limit %s is negative", r.Field).WithHint("confine.Unlimited lifts a limit")
		}
		if value != units.None || r.Name == plan.MaxStack { // Without a bound, a stack keeps the caller's.
			*r.InBounds(&b) = value
		}
	}
	return b, nil
}

// Defaults returns the bounds of a run that sets none.
func Defaults() (b Bounds) {
	for _, r := range Rows {
		*r.InBounds(&b) = r.Default
	}
	return b
}
