package runflags

import (
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/settings"
)

// usage is the help text of one flag, with this command's own default.
func (opts Options) usage(spec settings.Spec) string {
	text := spec.Usage
	if own := settings.Limit(opts.Defaults.Limits, spec.Key); own != "" {
		text, _, _ = strings.Cut(text, " (default")
		text += " (default " + own + ")"
	}
	if spec.Key == settings.Root && !opts.Project {
		text, _, _ = strings.Cut(text, " (default")
	}
	if spec.Key == settings.ReadScope && opts.Defaults.Policy.ReadScope == confine.ReadSystem {
		text = strings.Replace(text, " (default)", "", 1) + " (default)"
	}
	return text
}
