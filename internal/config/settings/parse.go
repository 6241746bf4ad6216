package settings

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/confine/confine/internal/report/printable"
	"github.com/confine/confine/internal/text"
)

// FileVersion is the version of the format of policy files.
const FileVersion = 1

const versionKey = "version"

// fileParser reads TOML with go-toml's parser, since its decoder does not
// tell which line a value is on.
type fileParser struct {
	toml     unstable.Parser
	name     string
	breaks   []int // the offset of each line break
	seen     map[string]int
	settings []Setting
}

// parse returns the settings of the policy file called name, unchecked.
func parse(name string, data []byte) ([]Setting, error) {
	data = plainText(data)
	p := fileParser{name: name, seen: map[string]int{}}
	for offset, char := range data {
		if char == '\n' {
			p.breaks = append(p.breaks, offset)
		}
	}
	p.toml.Reset(data)
	var table []string
	var first error
	for p.toml.NextExpression() {
		node := p.toml.Expression()
		path, line := p.key(node)
		var err error
		switch {
		case node.Kind != unstable.KeyValue:
			table = path
			if node.Kind != unstable.Table || !slices.Equal(path, []string{string(Env)}) {
				err = p.errorf(line, "unknown table [%.64s]: keys go at the top of the file", strings.Join(path, "."))
			}
		case table == nil && slices.Equal(path, []string{versionKey}):
			// A later version explains any other fault, so it is reported first.
			if text, _ := scalar(node.Value()); text != strconv.Itoa(FileVersion) {
				return nil, p.errorf(line, "version %.64q is not one that this release reads (%d)", text, FileVersion)
			}
		case slices.Equal(table, []string{string(Env)}) && len(path) == 1 && isKey(path[0]):
			// TOML gives a table every line below it, so a rule added at the end would do nothing.
			err = p.errorf(line, `%s is below [env], where it would set a variable: move it above, or write env = ["%[1]s=VALUE"]`, path[0])
		default:
			err = p.assign(slices.Concat(table, path), node.Value(), line)
		}
		first = firstError(first, err)
	}
	if err := firstError(first, p.syntaxError()); err != nil {
		return nil, err
	}
	return p.settings, nil
}

func isKey(name string) bool {
	_, known := Lookup(Key(name))
	return known || name == versionKey
}

func (p *fileParser) assign(path []string, value *unstable.Node, line int) error {
	name := strings.Join(path, ".")
	if earlier, ok := p.seen[name]; ok {
		return p.errorf(line, "%.64s is already set on line %d", name, earlier)
	}
	p.seen[name] = line
	if len(path) == 2 && Key(path[0]) == Env {
		return p.append(Env, path[1]+"=", value, line)
	}
	spec, ok := Lookup(Key(name))
	switch {
	case !ok:
		return p.errorf(line, "unknown key %.64q (did you mean %q?)", name, Nearest(name))
	case value.Kind == unstable.InlineTable && spec.Key == Env:
		for pairs := value.Children(); pairs.Next(); {
			inner, line := p.key(pairs.Node())
			if err := p.assign(slices.Concat(path, inner), pairs.Node().Value(), line); err != nil {
				return err
			}
		}
		return nil
	case value.Kind != unstable.Array:
		return p.append(spec.Key, "", value, line)
	case spec.Arity != List:
		return p.errorf(line, "%s takes one value, not a list", name)
	}
	for items := value.Children(); items.Next(); {
		if err := p.append(spec.Key, "", items.Node(), line); err != nil {
			return err
		}
	}
	return nil
}

func (p *fileParser) append(key Key, prefix string, value *unstable.Node, line int) error {
	if value.Raw.Length > 0 {
		line = p.line(int(value.Raw.Offset))
	}
	text, ok := scalar(value)
	if spec, _ := Lookup(key); value.Kind != unstable.String && prefix == "" && spec.takesText() {
		ok = false
	}
	if !ok {
		return p.errorf(line, "%s: want a string in quotes, not this %s", key, strings.ToLower(value.Kind.String()))
	}
	p.settings = append(p.settings, Setting{key, prefix + text, p.name + ":" + strconv.Itoa(line)})
	return nil
}

// takesText reports whether any text is a value, so that nothing later would
// notice that `write = true` is a mistake.
func (s Spec) takesText() bool {
	return s.IsPath() || s.Key == Env || s.Key == AllowHost || s.Key == Tolerate
}

// scalar returns a value as it would be written after a flag.
func scalar(value *unstable.Node) (string, bool) {
	text := string(value.Data)
	switch value.Kind {
	case unstable.String, unstable.Bool:
		return text, true
	case unstable.Integer, unstable.Float:
		if n, err := strconv.ParseInt(text, 0, 64); err == nil {
			return strconv.FormatInt(n, 10), true
		}
		return strings.ReplaceAll(strings.TrimPrefix(text, "+"), "_", ""), true
	}
	return "", false
}

func (p *fileParser) key(node *unstable.Node) (path []string, line int) {
	for parts := node.Key(); parts.Next(); {
		path = append(path, string(parts.Node().Data))
		line = p.line(int(parts.Node().Raw.Offset))
	}
	return path, line
}

func (p *fileParser) line(offset int) int {
	before, _ := slices.BinarySearch(p.breaks, offset)
	return before + 1
}

func (p *fileParser) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", p.name, line, printable.Shorten(fmt.Sprintf(format, args...)))
}

func (p *fileParser) syntaxError() error {
	var fault *unstable.ParserError
	if !errors.As(p.toml.Error(), &fault) {
		return p.toml.Error()
	}
	data := p.toml.Data()
	line := p.line(len(data))
	if fault.Highlight != nil { // At the end of the file there may be nothing to point at.
		line = p.toml.Shape(p.toml.Range(fault.Highlight)).Start.Line
	}
	return p.errorf(line, "not valid TOML: %s%s", fault.Message, syntaxHint(bytes.Split(data, []byte("\n"))[line-1]))
}

// syntaxHint names the likely cause of a fault in line, where the parser's message hides it.
func syntaxHint(line []byte) string {
	switch {
	case bytes.ContainsRune(line, '\u00a0'):
		return " (the line holds a no-break space: use a plain one)"
	case bytes.ContainsAny(line, "“”‘’"):
		return " (the line holds curly quotes: use straight ones)"
	case bytes.Contains(line, []byte("=")) && !bytes.ContainsAny(line, `"'`):
		return ` (text, sizes and times go in quotes, as in timeout = "30s")`
	}
	return ""
}

// plainText undoes what editors do to a file: byte order marks, UTF-16, and
// line ends other than \n.
func plainText(data []byte) []byte {
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		data = data[:len(data)-len(data)%2] // A shell's newline, appended to UTF-16, is half a character.
	}
	data = bytes.ReplaceAll(text.Decode(data), []byte("\r\n"), []byte("\n"))
	if !bytes.Contains(data, []byte("\n")) {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	return data
}
