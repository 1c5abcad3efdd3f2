// Package settings is the one table from which flags, the keys of a policy, help and
// completion are made. Each setting reads text into a Cmd, which is then judged by package config.
package settings

import (
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/internal/sandbox/profile"
	"github.com/contain/contain/report"
)

// A Use is a set of the commands that take settings.
type Use uint

// The uses.
const (
	Run Use = 1 << iota
	Start
	Exec
	MCP
	CI
	Library // a Go program that loads a policy

	every     = Run | Start | Exec | MCP | CI | Library
	own       = every &^ Exec       // of a workload that is in no job
	commanded = every &^ (MCP | CI) // of one that has the caller's own command
	waited    = Run | Exec          // of one whose result is printed
	readied   = Start | Library     // of one that is waited for until it is ready
)

// A Kind is what a setting's value is, as a file writes it and a shell completes it.
type Kind int

// The kinds.
const (
	Text     Kind = iota
	Number        // text that may be a number
	Switch        // true or false; as a flag it needs no value
	Words         // several with commas between, or a list
	File          // a path that need not exist
	Existing      // a path that must
	Pattern       // a path or a glob
)

// IsPath reports whether a value of this kind names files.
func (k Kind) IsPath() bool { return k >= File }

// A Setting is a flag, and the key of the same name.
type Setting struct {
	Name, Short string
	Value       string // what the help calls its value
	Help        string
	Heading     string // in the help
	Field       string // of Cmd, if it has one
	For         Use
	Kind        Kind
	Repeats     bool   // its values add up
	Sandboxed   bool   // it has no effect without a sandbox
	Variable    string // that gives its default
	Choices     func() []string

	set func(w *Workload, text string) error
}

// Find returns the setting with that name, or nil.
func Find(table []*Setting, name string) *Setting {
	if i := slices.IndexFunc(table, func(s *Setting) bool { return s.Name == name }); i >= 0 {
		return table[i]
	}
	return nil
}

// Flag returns the flag for a field of Cmd. It serves as config.Spelling.
func Flag(field string) string {
	for _, s := range Table() {
		if s.Field == field && field == "Sandbox.HostNetwork" {
			return "--" + s.Name + " host"
		} else if s.Field == field {
			return "--" + s.Name
		}
	}
	return field
}

// Table returns every setting, in the order of the help.
func Table() []*Setting {
	return slices.Concat(
		under("", identity()), under("Readiness", readiness()), under("Timeout", timeouts()), under("Ending", ending()),
		under("Limit", limits()), under("Environment", environment()), under("Privacy", private()), under("Sandbox", sandbox()), under("Sandbox network", network()),
		under("Result", results()), under("Diagnosis", diagnosis()), under("Back end", backend()),
	)
}

func under(heading string, settings []*Setting) []*Setting {
	for _, s := range settings {
		s.Heading = heading
	}
	return settings
}

func identity() []*Setting {
	restarts := choices[contain.RestartPolicy]{{"no", contain.RestartNever}, {"on-failure", contain.RestartOnFailure}, {"always", contain.RestartAlways}}
	return []*Setting{{
		Name: "name", Value: "NAME", Field: "Name", For: own &^ CI,
		Help: "let ps, stop and the other commands find it as NAME",
		set:  store(nonEmpty("a name"), func(w *Workload) *string { return &w.Name }),
	}, {
		Name: "empty", Kind: Switch, Field: "Empty", For: readied,
		Help: "run no command, and last until stopped: a job for contain exec (Linux)",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.Empty }),
	}, {
		Name: "adopt", Value: "PID", Kind: Number, Field: "Adopt", For: readied,
		Help: "run no command, but take in process PID and all that it starts from now on (Linux)",
		set:  store(parsePID, func(w *Workload) *int { return &w.Adopt }),
	}, {
		Name: "log-limit", Value: "SIZE", Kind: Number, Field: "LogLimit", For: readied,
		Help: "keep the newest SIZE of output (default 64M)",
		set:  store(parseSize, func(w *Workload) *int64 { return &w.LogLimit }),
	}, {
		Name: "restart", Value: "POLICY", Field: "Service.Restart", For: readied, Choices: restarts.names,
		Help: "POLICY for starting the command again when it exits: no, on-failure or always (default no)",
		set:  store(restarts.parse, func(w *Workload) *contain.RestartPolicy { return &w.service().Restart }),
	}, {
		Name: "watch", Value: "GLOB", Kind: Pattern, Repeats: true, Field: "Service.Watch", For: readied,
		Help: "start the command again when a file that matches GLOB changes",
		set:  add(ParsePath, func(w *Workload) *[]string { return &w.service().Watch }),
	}, {
		Name: "state-dir", Value: "DIR", Kind: File, For: CI,
		Help: "keep the jobs' records in DIR (default /tmp/contain-ci-UID)",
		set:  store(ParsePath, func(w *Workload) *string { return &w.StateDir }),
	}, {
		Name: "ledger", Value: "FILE", Kind: File, For: CI,
		Help: "append a line of JSON to FILE for each job: how it ended, and what it used and leaked",
		set:  store(ParsePath, func(w *Workload) *string { return &w.Ledger }),
	}, {
		Name: "wrap-up", Value: "DURATION", Kind: Number, For: CI,
		Help: "after a limit has ended a step, allow DURATION for after_script, hooks and artifacts (default 5m)",
		set:  store(parseTimeLimit, func(w *Workload) *time.Duration { return &w.WrapUp }),
	}}
}

func readiness() []*Setting {
	return []*Setting{{
		Name: "ready-port", Value: "PORT", Kind: Number, Repeats: true, Field: "Ready.Ports", For: readied,
		Help: "wait until one of its processes listens on TCP PORT",
		set:  add(parsePort, func(w *Workload) *[]int { return &w.ready().Ports }),
	}, {
		Name: "ready-http", Value: "URL", Field: "Ready.HTTP", For: readied,
		Help: "wait until a GET of URL gives a status from 200 to 399",
		set:  store(nonEmpty("a URL"), func(w *Workload) *string { return &w.ready().HTTP }),
	}, {
		Name: "ready-log", Value: "REGEX", Field: "Ready.Log", For: readied,
		Help: "wait until a line of its output matches REGEX",
		set:  store(parseRegexp, func(w *Workload) **regexp.Regexp { return &w.ready().Log }),
	}, {
		Name: "ready-notify", Kind: Switch, Field: "Ready.Notify", For: readied,
		Help: "wait until it sends READY=1, as to systemd",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.ready().Notify }),
	}, {
		Name: "ready-cmd", Value: "CMD", Field: "Ready.Command", For: readied,
		Help: "wait until the shell command CMD succeeds",
		set:  store(nonEmpty("a command"), func(w *Workload) *string { return &w.ready().Command }),
	}, {
		Name: "ready-timeout", Value: "DURATION", Kind: Number, Field: "Ready.Timeout", For: readied,
		Help: "give it DURATION to become ready; 0 is for ever (default 60s)",
		set:  store(zeroMeans(contain.NoReadyTimeout), func(w *Workload) *time.Duration { return &w.ready().Timeout }),
	}}
}

func timeouts() []*Setting {
	return []*Setting{{
		Name: "timeout", Value: "DURATION", Kind: Number, Field: "Timeout", For: every,
		Help: "end the command after DURATION; 0 is never",
		set:  store(ParseDuration, func(w *Workload) *time.Duration { return &w.Timeout }),
	}, {
		Name: "idle-timeout", Value: "DURATION", Kind: Number, Field: "IdleTimeout", For: every &^ MCP,
		Help: "end it after DURATION with no activity",
		set:  store(ParseDuration, func(w *Workload) *time.Duration { return &w.IdleTimeout }),
	}, {
		Name: "idle-on", Value: "LIST", Kind: Words, Field: "IdleOn", For: every &^ MCP, Choices: activities().names,
		Help: "LIST of what counts as activity: output, cpu, io (default output)",
		set:  store(parseActivity, func(w *Workload) *contain.Activity { return &w.IdleOn }),
	}, {
		Name: "cpu-time", Value: "DURATION", Kind: Number, Field: "CPUTime", For: every,
		Help: "end the command once its processes have used DURATION of CPU",
		set:  store(parseTimeLimit, func(w *Workload) *time.Duration { return &w.CPUTime }),
	}, {
		Name: "lease-pid", Value: "PID", Kind: Number, Field: "LeasePID", For: every &^ MCP,
		Help: "end the command when process PID exits",
		set:  store(parsePID, func(w *Workload) *int { return &w.LeasePID }),
	}, {
		Name: "lease-fd", Value: "FD", Kind: Number, Field: "LeaseFile", For: commanded &^ Library,
		Help: "end it when the pipe or socket FD reaches end of file",
		set:  store(parseDescriptor, func(w *Workload) **os.File { return &w.LeaseFile }),
	}}
}

func ending() []*Setting {
	targets := choices[contain.StopTarget]{{"all", contain.StopAll}, {"leader", contain.StopLeader}, {"others", contain.StopOthers}}
	policies := choices[contain.Leftovers]{{"kill", contain.KillLeftovers}, {"fail", contain.FailLeftovers}, {"wait", contain.WaitLeftovers}, {"keep", contain.KeepLeftovers}}
	return []*Setting{{
		Name: "grace", Value: "DURATION", Kind: Number, Field: "Grace", For: every, Variable: "CONTAIN_GRACE",
		Help: "wait DURATION between the stop signal and the kill; 0 kills at once (default 5s)",
		set:  store(zeroMeans(contain.NoGrace), func(w *Workload) *time.Duration { return &w.Grace }),
	}, {
		Name: "linger", Value: "DURATION", Kind: Number, Field: "Linger", For: every &^ MCP,
		Help: "give other processes DURATION to finish after the command exits (default 250ms)",
		set:  store(zeroMeans(contain.NoLinger), func(w *Workload) *time.Duration { return &w.Linger }),
	}, {
		Name: "stop-signal", Value: "SIGNAL", Kind: Number, Field: "StopSignal", For: every, Choices: UsualSignals,
		Help: "ask processes to exit with SIGNAL (default TERM)",
		set:  store(ParseSignal, func(w *Workload) *os.Signal { return &w.StopSignal }),
	}, {
		Name: "stop-target", Value: "WHO", Field: "StopTarget", For: every &^ MCP, Choices: targets.names,
		Help: "WHO gets the stop signal first: all, leader or, with start --adopt, others (default all)",
		set:  store(targets.parse, func(w *Workload) *contain.StopTarget { return &w.StopTarget }),
	}, {
		Name: "leftovers", Value: "POLICY", Field: "Leftovers", For: commanded, Choices: policies.names,
		Help: "POLICY for processes that outlive the command: kill, fail, wait or keep (default kill)",
		set:  store(policies.parse, func(w *Workload) *contain.Leftovers { return &w.Leftovers }),
	}}
}

func limits() []*Setting {
	return []*Setting{{
		Name: "memory", Value: "SIZE", Kind: Number, For: every,
		Help: "limit memory to SIZE, such as 512M or 1.5G, with no swap",
		set:  store(parseSize, func(w *Workload) *int64 { return &w.limits.memory }),
	}, {
		Name: "cpus", Value: "N", Kind: Number, For: every,
		Help: "limit speed to that of N processors, such as 0.5",
		set:  store(parseCPUs, func(w *Workload) *int64 { return &w.limits.cpuQuota }),
	}, {
		Name: "pids", Value: "N", Kind: Number, For: every,
		Help: "limit processes and threads to N at a time",
		set:  store(parsePIDs, func(w *Workload) *int64 { return &w.limits.pids }),
	}, {
		Name: "resources", Value: "FILE", Kind: File, Field: "Resources", For: every,
		Help: "read limits from FILE, an OCI LinuxResources object or config.json",
		set:  store(ParsePath, func(w *Workload) *string { return &w.limits.file }),
	}, {
		Name: "sampled-limits", Kind: Switch, Field: "SampledLimits", For: every,
		Help: "where the kernel cannot enforce --memory or --pids, watch the command and kill it",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.SampledLimits }),
	}}
}

func environment() []*Setting {
	return []*Setting{{
		Name: "chdir", Value: "DIR", Kind: File, Field: "Dir", For: own,
		Help: "run the command in DIR",
		set:  store(parseDirectory, func(w *Workload) *string { return &w.Dir }),
	}, {
		Name: "chdir", Value: "DIR", Kind: File, For: Exec,
		Help: "run the command in DIR, which starts from the workload's directory",
		set:  store(nonEmpty("a directory"), func(w *Workload) *string { return &w.Dir }),
	}, {
		Name: "user", Value: "USER", Kind: Number, For: every,
		Help: "run the command as USER, with that user's groups and home; needs root",
		set:  store(nonEmpty("a user's name or number"), func(w *Workload) *string { return &w.User }),
	}, { // --env and --unset-env are checked by package config: an error from here would quote a value, which may be secret.
		Name: "env", Value: "NAME[=VALUE]", Repeats: true, Field: "Variables.Set", For: every,
		Help: "set a variable with NAME[=VALUE]; a bare name passes the caller's value",
		set:  add(anyText, func(w *Workload) *[]string { return &w.Variables.Set }),
	}, {
		Name: "env-file", Value: "FILE", Kind: Existing, Repeats: true, Field: "Variables.Files", For: every,
		Help: "set the variables in FILE, which has lines of NAME=VALUE",
		set:  add(ParsePath, func(w *Workload) *[]string { return &w.Variables.Files }),
	}, {
		Name: "unset-env", Value: "GLOB", Repeats: true, Field: "Variables.Unset", For: every,
		Help: "remove the variables whose names match GLOB",
		set:  add(anyText, func(w *Workload) *[]string { return &w.Variables.Unset }),
	}, {
		Name: "clear-env", Kind: Switch, Field: "Variables.Clear", For: every,
		Help: "start with no variables but those of --env and --user",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.Variables.Clear }),
	}, {
		Name: "pty", Kind: Switch, Field: "PTY", For: commanded,
		Help: "give the command a terminal of its own",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.PTY }),
	}, {
		Name: "keep-input-open", Kind: Switch, Field: "KeepInputOpen", For: commanded,
		Help: "with --pty, do not pass on the end of the input, on which some servers quit",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.KeepInputOpen }),
	}}
}

func private() []*Setting {
	return []*Setting{{
		Name: "private", Kind: Switch, Field: "Private", For: own &^ MCP,
		Help: "give it its own localhost, /tmp, /var/tmp, /dev/shm and IPC, with an open way out; see also --publish (Linux)",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.private }),
	}, {
		Name: "share", Value: "PATH", Kind: Existing, Repeats: true, Field: "Private.Share", For: own &^ MCP,
		Help: "with --private, let it see PATH in the machine's /tmp, /var/tmp or /dev/shm",
		set:  add(ParsePath, func(w *Workload) *[]string { return &w.shared }),
	}}
}

func sandbox() []*Setting {
	return []*Setting{{
		Name: "sandbox", Kind: Switch, Field: "Sandbox", For: own,
		Help: "confine the command's files and network, and leave it no way out (Linux)",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.sandboxed }),
	}, {
		Name: "profile", Value: "NAME", Field: "Sandbox.Profile", For: own, Choices: profile.Names,
		Help: "use the sandbox profile NAME: dev lets it build, test and commit in the current repository",
		set:  store(checked(profile.Check), func(w *Workload) *string { return &w.box.Profile }),
	}, {
		Name: "policy", Value: "FILE", Kind: File, For: own,
		Help: "sandbox it, and take further flags from FILE, in TOML",
		set:  store(ParsePath, func(w *Workload) *string { return &w.policy }),
	}, {
		Name: "read", Value: "PATH", Kind: Existing, Repeats: true, Field: "Sandbox.Read", For: own, Sandboxed: true,
		Help: "let the sandbox read PATH too",
		set:  add(ParsePath, func(w *Workload) *[]string { return &w.box.Read }),
	}, {
		Name: "write", Value: "PATH", Kind: Existing, Repeats: true, Field: "Sandbox.Write", For: own, Sandboxed: true,
		Help: "let the sandbox read and write PATH too",
		set:  add(ParsePath, func(w *Workload) *[]string { return &w.box.Write }),
	}, {
		Name: "deny-write", Value: "PATH", Kind: Pattern, Repeats: true, Field: "Sandbox.DenyWrite", For: own, Sandboxed: true,
		Help: "keep PATH, or a glob's matches, read-only even in a writable path",
		set:  add(ParsePath, func(w *Workload) *[]string { return &w.box.DenyWrite }),
	}, {
		Name: "hide", Value: "PATH", Kind: Pattern, Repeats: true, Field: "Sandbox.Hide", For: own, Sandboxed: true,
		Help: "keep PATH, or a glob's matches, from being read or written",
		set:  add(ParsePath, func(w *Workload) *[]string { return &w.box.Hide }),
	}, {
		Name: "tmp-size", Value: "SIZE", Kind: Number, Field: "Sandbox.TmpSize", For: own, Sandboxed: true,
		Help: "limit the sandbox's /tmp and /dev/shm to SIZE each",
		set:  store(parseSize, func(w *Workload) *int64 { return &w.box.TmpSize }),
	}, {
		Name: "overlay", Value: "NAME", Field: "Sandbox.Overlay", For: own, Sandboxed: true, Choices: overlays,
		Help: "leave the real files alone, and keep the changes for review in the overlay NAME; see contain diff",
		set:  store(nonEmpty("a name"), func(w *Workload) *string { return &w.box.Overlay }),
	}, {
		Name: "explain", Kind: Switch, Field: "Sandbox.Explain", For: own, Sandboxed: true,
		Help: "say what the sandbox refused, and which flag would allow it",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.box.Explain }),
	}, {
		Name: "keep-fd", Value: "FD", Kind: Number, Repeats: true, Field: "ExtraFiles", For: own &^ Library, Sandboxed: true,
		Help: "pass descriptor FD into the sandbox",
		set:  (*Workload).keepDescriptor,
	}, {
		Name: "waive", Value: "LIST", Kind: Words, Repeats: true, Field: "Sandbox.Waive", For: own, Sandboxed: true, Choices: protections,
		Help: "start even if this machine cannot give the protections in LIST; see contain doctor",
		set:  (*Workload).waive,
	}}
}

func network() []*Setting {
	networks := choices[bool]{{"none", false}, {"host", true}}
	return []*Setting{{
		Name: "allow-host", Value: "HOST[:PORT]", Repeats: true, Field: "Sandbox.AllowHosts", For: own, Sandboxed: true,
		Help: "let the sandbox connect to HOST[:PORT]: a name, *.name, an address or localhost (default ports 80 and 443)",
		set:  add(checked(checkHost), func(w *Workload) *[]string { return &w.box.AllowHosts }),
	}, {
		// --secret and --allow-http are checked later: an error from here would quote the text, which may hold a secret.
		Name: "secret", Value: "NAME@HOST[:PORT]", Repeats: true, Field: "Sandbox.Secrets", For: own, Sandboxed: true,
		Help: "with NAME@HOST[:PORT], let it send the variable NAME to HOST over HTTPS, and never read it",
		set:  add(anyText, func(w *Workload) *[]string { return &w.box.Secrets }),
	}, {
		Name: "allow-http", Value: "RULE", Repeats: true, Field: "Sandbox.AllowHTTP", For: own, Sandboxed: true,
		Help: "allow a host only the requests that match a RULE, such as 'GET api.example.com/v1/**'",
		set:  add(anyText, func(w *Workload) *[]string { return &w.box.AllowHTTP }),
	}, {
		Name: "allow-push", Value: "REF", Repeats: true, Field: "Sandbox.AllowPush", For: own, Sandboxed: true,
		Help: "let Git push only to REF, such as 'refs/heads/agent/*', at the hosts of --secret and --allow-http",
		set:  add(checked(rule.CheckRef), func(w *Workload) *[]string { return &w.box.AllowPush }),
	}, {
		Name: "ssh-agent", Kind: Switch, Field: "Sandbox.SSHAgent", For: own, Sandboxed: true,
		Help: "let it sign with the keys of your SSH agent, and not change them",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.box.SSHAgent }),
	}, {
		Name: "publish", Value: "[PORT:]PORT", Kind: Number, Repeats: true, Field: "Sandbox.Publish", For: own, Sandboxed: true,
		Help: "make a server in the sandbox, or under --private, reachable on localhost, at [PORT:]PORT: 8080:5173 is 8080 outside and 5173 inside",
		set:  add(parsePublished, func(w *Workload) *[]contain.PublishedPort { return &w.box.Publish }),
	}, {
		Name: "network", Value: "NETWORK", Field: "Sandbox.HostNetwork", For: own, Sandboxed: true, Choices: networks.names,
		Help: "the sandbox's NETWORK: none or host (default none)",
		set:  store(networks.parse, func(w *Workload) *bool { return &w.box.HostNetwork }),
	}}
}

func results() []*Setting {
	return []*Setting{{
		Name: "report", Value: "FILE", Kind: File, Field: "ReportPath", For: every,
		Help: "write a JSON report to FILE",
		set:  store(ParsePath, func(w *Workload) *string { return &w.ReportPath }),
	}, {
		Name: "events", Value: "FILE", Kind: File, Field: "EventsPath", For: every,
		Help: "write JSON events to FILE as they happen",
		set:  store(ParsePath, func(w *Workload) *string { return &w.EventsPath }),
	}, {
		Name: "json", Kind: Switch, For: waited | Start,
		Help: "print the result as one JSON object, with the output of a command that is waited for",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.JSON }),
	}, {
		Name: "max-output", Value: "SIZE", Kind: Number, For: waited,
		Help: "keep only the beginning and the end of each stream, SIZE in all (default 1M with --json)",
		set:  store(parseMaxOutput, func(w *Workload) *int64 { return &w.MaxOutput }),
	}, {
		Name: "stats", Kind: Switch, For: waited,
		Help: "print what all its processes used, as time does",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.Stats }),
	}, {
		Name: "quiet", Short: "q", Kind: Switch, For: waited,
		Help: "say nothing of a timeout, a limit or leftovers",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.Quiet }),
	}}
}

func diagnosis() []*Setting {
	return []*Setting{{
		Name: "show-args", Kind: Switch, Field: "ShowArgs", For: every,
		Help: "put command lines into reports and messages; they may hold secrets",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.ShowArgs }),
	}, {
		Name: "timeline", Value: "FILE", Kind: File, Field: "TimelinePath", For: every,
		Help: "write what ran when, and what it used, to FILE: .html, or .json for Perfetto",
		set:  store(ParsePath, func(w *Workload) *string { return &w.TimelinePath }),
	}, {
		Name: "summary", Value: "FILE", Kind: File, Field: "SummaryPath", For: every,
		Help: "append a summary in Markdown to FILE",
		set:  store(ParsePath, func(w *Workload) *string { return &w.SummaryPath }),
	}, {
		Name: "before-stop", Value: "CMD", Field: "BeforeStop", For: every,
		Help: "after a timeout, run the shell command CMD with the live PIDs in CONTAIN_PIDS",
		set:  store(nonEmpty("a command"), func(w *Workload) *string { return &w.BeforeStop }),
	}, {
		Name: "before-stop-timeout", Value: "DURATION", Kind: Number, Field: "BeforeStopTimeout", For: every,
		Help: "give that command DURATION (default 30s)",
		set:  store(parseTimeLimit, func(w *Workload) *time.Duration { return &w.BeforeStopTimeout }),
	}}
}

func backend() []*Setting {
	backends := choices[report.Backend]{
		{"auto", ""}, {"cgroup", report.Cgroup}, {"systemd", report.Systemd}, {"subreaper", report.Subreaper}, {"pgroup", report.Pgroup}, {"job", report.Job},
	}
	return []*Setting{{
		Name: "backend", Value: "NAME", Field: "Backend", For: own, Variable: "CONTAIN_BACKEND", Choices: backends.names,
		Help: "hold the processes with NAME: auto, cgroup, systemd, subreaper, pgroup or job (default auto)",
		set:  store(backends.parse, func(w *Workload) *report.Backend { return &w.Backend }),
	}, {
		Name: "cgroup-parent", Value: "DIR", Kind: File, Field: "CgroupParent", For: own, Variable: "CONTAIN_CGROUP_PARENT",
		Help: "make the command's cgroup beneath DIR",
		set:  store(ParsePath, func(w *Workload) *string { return &w.CgroupParent }),
	}, {
		Name: "pid-namespace", Kind: Switch, Field: "PIDNamespace", For: own,
		Help: "give the command a PID namespace, which ends even if contain and its supervisor are killed (Linux)",
		set:  store(parseSwitch, func(w *Workload) *bool { return &w.PIDNamespace }),
	}}
}
