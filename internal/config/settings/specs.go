package settings

import (
	"slices"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/limit"
)

// Specs lists every key, in the order of the help text.
var Specs = slices.Concat([]Spec{
	{Root, ArgDir, "the one writable folder (default: the current one, in project mode)",
		single(func(r *Resolved) *string { return &r.Command.Root }).unlisted()},
	{Dir, ArgDir, "the working folder, taken from the root",
		single(func(r *Resolved) *string { return &r.Command.Dir })},
	{Env, "K[=V]", "set a variable, or pass on the caller's",
		variables()},
	{Scratch, "", "make HOME and TMPDIR a throwaway folder outside the root",
		toggle(func(r *Resolved) *bool { return &r.Command.Policy.Scratch })},
	{Preset, "NAME", "add a preset: git, go, java, node, python, rust, claude-code, codex or gemini-cli",
		layers(Preset, "git", "go", "java", "node", "python", "rust", "claude-code", "codex", "gemini-cli")},
	{Policy, ArgFile, "add a TOML file whose keys are these flags' names",
		list(func(r *Resolved) *[]string { return &r.Command.Policy.PolicyFiles }).unlisted()},
	{JSON, "", "capture the output and print the result as JSON",
		toggle(func(r *Resolved) *bool { return &r.JSON }).unlisted()},
	{Report, ArgFile, "write the result to a file as JSON",
		single(func(r *Resolved) *string { return &r.Report }).unlisted()},
	{Events, ArgFile, "write the start, each new denial and the result to a file as they happen",
		single(func(r *Resolved) *string { return &r.Events })},
	{PassFD, "N", "give the command this descriptor too",
		numbers(PassFD, func(r *Resolved) *[]int { return &r.Command.Policy.PassFDs }, parseDescriptor)},
	{Overlay, ArgDir, "leave the root unchanged and collect its changes here",
		single(func(r *Resolved) *string { return &r.Overlay })},

	{Write, ArgPath, "allow writing to a file or folder",
		list(func(r *Resolved) *[]string { return &r.Command.Policy.Write }).unlisted()},
	{Read, ArgPath, "allow reading a path, such as a hidden credential store",
		list(func(r *Resolved) *[]string { return &r.Command.Policy.Read }).unlisted()},
	{Protect, ArgPath, "make a path, or a pattern's matches in the root, read-only",
		list(func(r *Resolved) *[]string { return &r.Command.Policy.Protect }).unlisted()},
	{Hide, ArgPath, "make a path, or a pattern's matches in the root, unreadable",
		list(func(r *Resolved) *[]string { return &r.Command.Policy.Hide }).unlisted()},
	{ReadScope, "SCOPE", "host: all but credentials (default); system: system folders and grants",
		choice(ReadScope, func(r *Resolved) *confine.ReadScope { return &r.Command.Policy.ReadScope }, confine.ReadHost, "host", "system")},
	{PrivateTmp, "", "give the run an empty /tmp of its own",
		toggle(func(r *Resolved) *bool { return &r.Command.Policy.PrivateTmp })},
	{AllowDevice, ArgPath, "allow one device, such as a GPU",
		list(func(r *Resolved) *[]string { return &r.Command.Policy.AllowDevices }).unlisted()},

	{AllowHost, "NAME[:PORT]", "allow a host, *.domain or address (default ports 80 and 443)",
		list(func(r *Resolved) *[]string { return &r.Command.Policy.AllowHosts })},
	{AllowHTTP, "RULE", "allow a host for some requests only: 'METHOD HOST[:PORT]/GLOB'",
		list(func(r *Resolved) *[]string { return &r.Command.Policy.AllowHTTP })},
	{Secret, "NAME@HOST", "let requests to a host use your variable, which the run never holds",
		list(func(r *Resolved) *[]string { return &r.Command.Policy.Secrets })},
	{Ask, "", "ask on the terminal before refusing a host",
		toggle(func(r *Resolved) *bool { return &r.Command.Policy.Ask })},
	{AllowPort, "PORT", "allow one TCP port on the host's loopback",
		numbers(AllowPort, func(r *Resolved) *[]int { return &r.Command.Policy.AllowPorts }, parsePort)},
	{Publish, "PORT", "offer one TCP port of the run on the host's loopback",
		numbers(Publish, func(r *Resolved) *[]int { return &r.Command.Policy.Publish }, parsePort)},
	{AllowSocket, ArgPath, "allow one unix socket of the host",
		list(func(r *Resolved) *[]string { return &r.Command.Policy.AllowSockets }).unlisted()},
	{SSHAgent, "", "let ssh use your agent and known hosts, but not your keys",
		toggle(func(r *Resolved) *bool { return &r.Command.Policy.SSHAgent })},
	{AllowNetwork, "", "allow the host's whole network, but not its unix sockets",
		toggle(func(r *Resolved) *bool { return &r.Command.Policy.AllowNetwork })},
}, limitSpecs(), []Spec{
	{Observe, "LEVEL", "refusals to read from the kernel: all (default), exact, writes or off",
		choice(Observe, func(r *Resolved) *confine.Observe { return &r.Command.Policy.Observe }, confine.ObserveAll, "all", "exact", "writes", "off")},
	{Tolerate, "GLOB", "refuse and list a target without making the run blocked",
		list(func(r *Resolved) *[]string { return &r.Command.Policy.Tolerate })},
	{Backend, "NAME", "force a backend: namespace, landlock, userspace or disabled",
		choice(Backend, func(r *Resolved) *confine.Backend { return &r.Command.Backend }, "", "namespace", "landlock", "userspace", "disabled")},
	{Strict, "", "refuse to start if a limit or report cannot be given here",
		toggle(func(r *Resolved) *bool { return &r.Command.Policy.Strict })},
})

func limitSpecs() []Spec {
	specs := make([]Spec, len(limit.Rows))
	for i, row := range limit.Rows {
		specs[i] = Spec{Key(row.Flag), Arg(row.Unit), row.Usage(), amount(row)}
	}
	return specs
}
