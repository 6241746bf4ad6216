package settings

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/limit"
)

// samples returns two values of a key, written as explain shows them.
func samples(spec Spec) (a, b string) {
	switch {
	case spec.choices != nil:
		return spec.choices[1], spec.choices[0]
	case spec.Arity == Switch:
		return "true", "false"
	case spec.Key == Env:
		return "K=a", "L=b"
	case spec.Arg == Arg(limit.Time):
		return "7s", "9s"
	case spec.IsLimit, spec.Arg == "PORT", spec.Key == PassFD:
		return "7", "9"
	}
	return "/a", "/b"
}

func applied(t *testing.T, base confine.Command, list ...Setting) Resolved {
	t.Helper()
	r := Resolved{Command: base}
	if err := r.apply(list); err != nil {
		t.Fatal(err)
	}
	r.Applied = nil
	return r
}

// changed names the fields of v that are not empty.
func changed(v reflect.Value) (names []string) {
	for field, value := range v.Fields() {
		switch {
		case value.Kind() == reflect.Struct:
			names = append(names, changed(value)...)
		case !value.IsZero() && (value.Kind() != reflect.Slice || value.Len() > 0):
			names = append(names, field.Name)
		}
	}
	return names
}

func TestEveryRow(t *testing.T) {
	setBy := map[string]Key{}
	for _, spec := range Specs {
		t.Run(string(spec.Key), func(t *testing.T) {
			a, b := samples(spec)
			flagA, flagB := Setting{spec.Key, a, "flag"}, Setting{spec.Key, b, "flag"}
			fromFile, err := parse("file", fmt.Appendf(nil, "%s = %q", spec.Key, a))
			own := applied(t, confine.Command{}, flagA)
			if err != nil || !reflect.DeepEqual(applied(t, confine.Command{}, fromFile...), own) {
				t.Errorf("the key in a file is not the flag: %v", err)
			}
			if spec.Key == Preset {
				return // It has no field.
			}
			fields := changed(reflect.ValueOf(own))
			if len(fields) != 1 || setBy[fields[0]] != "" {
				t.Fatalf("it sets %v", fields)
			}
			setBy[fields[0]] = spec.Key
			isRule := spec.IsPath() && spec.Key != Dir && spec.Key != Overlay
			own.Applied = []Setting{flagA}
			if shown := spec.Show(&own); !slices.Equal(shown, []string{a}) && (shown != nil || !isRule && spec.Key != Env && spec.Key != JSON) {
				t.Errorf("explain shows %q", shown)
			}

			var empty confine.Command
			Merge(&empty, own.Command)
			if !slices.Equal(changed(reflect.ValueOf(empty)), changed(reflect.ValueOf(own.Command))) {
				t.Errorf("merging into an empty command gave %+v", empty)
			}
			merged, want := own.Command, own
			if spec.Key == Env {
				want = applied(t, confine.Command{}, flagB, flagA)
			} else if spec.Arity == List {
				want = applied(t, confine.Command{}, flagA, flagB, flagA)
			}
			Merge(&merged, applied(t, confine.Command{Policy: own.Command.Policy}, flagB).Command)
			if fmt.Sprint(merged) != fmt.Sprint(want.Command) {
				t.Errorf("merged\n%+v\nwant\n%+v", merged, want.Command)
			}
		})
	}
	for _, group := range []reflect.Type{reflect.TypeFor[confine.Policy](), reflect.TypeFor[confine.Limits]()} {
		for field := range group.Fields() {
			if ofPresets := field.Name == "HomeFiles" || field.Name == "GitWorktree"; !ofPresets && setBy[field.Name] == "" {
				t.Errorf("no row sets %s.%s", group.Name(), field.Name)
			}
		}
	}
}

func TestEachLimitReachesAPlaceOfItsOwnInThePlan(t *testing.T) {
	places := map[string]bool{}
	for _, row := range limit.Rows {
		var limits confine.Limits
		for _, other := range limit.Rows {
			if other.Default != 0 {
				*other.In(&limits) = confine.Unlimited
			}
		}
		*row.In(&limits) = 7
		bounds, failure := limit.ForPlan(&limits)
		set := changed(reflect.ValueOf(bounds))
		if failure != nil || len(set) != 1 || places[set[0]] {
			t.Fatalf("%s sets %v: %v", row.Flag, set, failure)
		}
		places[set[0]] = true
		*row.In(&limits) = -1
		if _, failure := limit.ForPlan(&limits); failure == nil {
			t.Errorf("%s may be negative", row.Flag)
		}
	}
}

// policy-v1.want is what the first release read from the file.
func TestAPolicyOfVersion1Opens(t *testing.T) {
	const file = "testdata/policy-v1.toml"
	got, err := Resolve(Request{Given: []Setting{{Policy, file, "--policy"}}, Dry: true})
	want, readErr := os.ReadFile("testdata/policy-v1.want")
	if err != nil || readErr != nil {
		t.Fatal(err, readErr)
	}
	var shown string
	for _, s := range got.Applied {
		if s.Key != Policy {
			shown += fmt.Sprintf("%s %s\n", s.Key, s.Value)
		}
	}
	if shown != string(want) {
		t.Errorf("it read\n%s", shown)
	}
}
