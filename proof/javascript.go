package proof

import (
	"context"
	"slices"
	"strings"
)

// sniffJavaScript exits with exitModule for code that is not CommonJS. It
// compiles the code and never runs it. "await (x)" also parses as a call of a
// function named await, and "await void (x)" does not.
const sniffJavaScript = `const code = require("fs").readFileSync(0, "utf8").replace(/^#!/, "//");
const parses = text => {
  try { return require("vm").compileFunction(text, ["exports", "require", "module", "__filename", "__dirname"]) } catch { return false }
};
const plain = code.replace(/(?<![.\w$]|\b(?:for|function)\s+)await(?=\s*[(\[\x60])/g, "await void ");
process.exitCode = !parses(code) || !parses(plain) && parses("async () => {" + plain + "\n}") ? 3 : 0`

const exitModule = 3

// isModule asks Node's own parser. The answer goes into the file's name, so that
// the target's package.json has no say, and the control runs the code in the same way.
func (w *workspace) isModule(ctx context.Context, code string) bool {
	if !slices.ContainsFunc([]string{"import", "export", "await"}, func(word string) bool { return strings.Contains(code, word) }) {
		return false
	}
	cmd := w.command(tool{w.lang, w.interpreter}, w.interpreter.path, "--input-type=commonjs", "-e", sniffJavaScript)
	cmd.Stdin = strings.NewReader(code)
	// If Node fails to answer, a module is a syntax error, which decides nothing.
	return exitedWith(w.execute(ctx, cmd), exitModule)
}
