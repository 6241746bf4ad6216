package proof

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// signsOfNotRunning match what interpreters and shells print when code does not
// parse, or lacks a module or a program. The first group is the line to quote.
// They leave out a syntax error in data, with which a sound target rejects an attack.
var signsOfNotRunning = sync.OnceValue(func() []*regexp.Regexp {
	var signs []*regexp.Regexp
	for _, pattern := range []string{
		// Shells, and programs that start others.
		`^(\S+: (?:(?:line )?\d+: )(?:.*: )?(?:[Ss]yntax error|unexpected EOF|Bad substitution|.*bad substitution|Illegal option).*)`,
		`^(` + stem + `\.sh: (?:line )?\d+: .*(?:conditional |operator expected|delimited by end-of-file|unbound variable|parameter not set|can't cd to ).*)`,
		`^(\S*xargs: .*: No such file or directory)`,
		`^(\S*sh: .*: (?:not found|No such file or directory|Permission denied))$`,
		`^(\S+: (?:line )?\d+: .*: not found)$`,
		`^(\S*sh: \d+: (?:\.: )?(?:cannot open|Can't open) .*)`,
		`^(.*(?:: command not found|: bad interpreter|: cannot execute|: failed to run command|error while loading shared libraries).*)`,
		`^(\S*env: .*: No such file or directory)`,
		// Python. A file that does not parse is named with no function.
		`^  File "[^<].*", line \d+\n(?:    .*\n)*((?:Syntax|Indentation|Tab)Error: .*)`,
		`(?:\A|^\S.*\n)  File "<.*", line \d+\n(?:    .*\n)*((?:Syntax|Indentation|Tab)Error: .*)`,
		`^(SyntaxError: (?:Non-UTF-8|encoding problem|source code).*)`,
		`^(.*(?:No module named |ImportError: |cannot import name |: can't open file ).*)`,
		`, in _execute_child\n(?:    .*\n)*(\w+Error: .*)`,
		// The last frame is the proof's own: its file, or the only frame of "python -c".
		`(?:` + stem + `\.py|^Traceback .*\n  File "<\w+>)", line \d+, in .*\n(?:    .*\n)*` +
			`((?:NameError:|UnboundLocalError:|AttributeError: module|TypeError: \S+\(\) (?:missing|takes|got)) .*)`,
		// Node. Its own loader throws for a file that does not parse.
		`^(SyntaxError\b.*)\n(?:.*\n){0,8}?    at (?:wrapSafe|internalCompileFunction|compileSourceTextModule|makeContextifyScript|\S*(?:moduleStrategy|[iI]nstantiate)) `,
		`^(.*(?:Cannot find (?:module|package) |ERR_REQUIRE_ESM|ERR_UNKNOWN_BUILTIN_MODULE|ERR_UNKNOWN_FILE_EXTENSION|ERR_UNSUPPORTED_DIR_IMPORT|ERR_PACKAGE_PATH_NOT_EXPORTED|ERR_DLOPEN_FAILED).*)`,
		`^(.*\bspawn(?:Sync)? .* (?:ENOENT|EACCES).*)`,
		`^(ReferenceError: .*|TypeError: .* is not a (?:function|constructor))\n(?:[^ \n].*\n)?    at (?:[^(\n]*\()?[^(\n]*(?:` + stem + `\.[cm]js|\[eval\]|\[stdin\]):`,
		// Go, as a proof and as a command in one.
		`^(.*(?:executable file not found in|fork/exec .*: (?:no such file|permission denied|exec format)).*)`,
		`^(\S+\.go:\d+:\d+: (?:syntax error|undefined: |no required module|cannot find |package .* is not in ).*)`,
		// What else a shell proof is likely to call.
		`^(.*(?:Can't locate \S+ in @INC|cannot load such file --|Could not find or load main class|PHP Parse error|aborted due to compilation errors).*)`,
	} {
		signs = append(signs, regexp.MustCompile("(?m)"+pattern))
	}
	return signs
})

// The exit codes with which a shell says that it could not start a program.
const (
	exitNotExecutable = 126
	exitNotFound      = 127
)

// breakage quotes a sign that the proof never got as far as its attack, or is
// empty. A proof can print what it likes, so this may only take a verdict away.
func (t trial) breakage() string {
	if signs := t.printedBreakage(); len(signs) > 0 {
		return signs[0]
	}
	if exitedWith(t.Result, exitNotFound) || exitedWith(t.Result, exitNotExecutable) {
		return fmt.Sprintf("exit code %d is a shell's for a program that it cannot start", *t.ExitCode)
	}
	return ""
}

// newBreakage lists the signs that t printed and before did not. It ignores numbers, as a patch moves lines.
func (t trial) newBreakage(before trial) []string {
	number := regexp.MustCompile(`\b\d+\b`)
	old := map[string]bool{}
	for _, sign := range before.printedBreakage() {
		old[number.ReplaceAllString(sign, "")] = true
	}
	return slices.DeleteFunc(t.printedBreakage(), func(sign string) bool { return old[number.ReplaceAllString(sign, "")] })
}

func (t trial) printedBreakage() (signs []string) {
	const searched = 64 << 10 // At each end of a stream.
	for _, stream := range [][]byte{t.Stderr, t.Stdout} {
		if len(stream) > 2*searched {
			stream = fmt.Appendf(nil, "%s\n%s", stream[:searched], stream[len(stream)-searched:])
		}
		for _, sign := range signsOfNotRunning() {
			for _, match := range sign.FindAllSubmatch(stream, -1) {
				signs = append(signs, fmt.Sprintf("%.200s", strings.TrimSpace(string(match[1]))))
			}
		}
	}
	return signs
}
