package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/host/profile"
	"github.com/contain/contain/internal/host/resources"
)

func (w *workload) defineSandbox() {
	var sandbox contain.Sandbox
	wanted := w.flags.Bool("sandbox", false, "confine the command's files and network, and leave it no way out (Linux)")
	define(w.flags, &sandbox.Profile, func(name string) (string, error) { return name, profile.Check(name) },
		"profile", "use the sandbox profile `NAME`: dev lets it build, test and commit in the current repository")
	suggest(w.flags, "profile", []string{profile.Dev})
	var policy string
	define(w.flags, &policy, parsePath, "policy", "sandbox it, and take further flags from `FILE`, in TOML")
	settings := newFlags("") // each of which needs --sandbox
	define(settings, &sandbox.Read, addPath(&sandbox.Read), "read", "let the sandbox read `PATH` too; may be repeated")
	define(settings, &sandbox.Write, addPath(&sandbox.Write), "write", "let the sandbox read and write `PATH` too; may be repeated")
	define(settings, &sandbox.DenyWrite, addPath(&sandbox.DenyWrite), "deny-write", "keep `PATH`, or a glob's matches, read-only even in a writable path; may be repeated")
	define(settings, &sandbox.Hide, addPath(&sandbox.Hide), "hide", "keep `PATH`, or a glob's matches, from being read or written; may be repeated")
	define(settings, &sandbox.TmpSize, resources.ParseSize, "tmp-size", "limit the sandbox's /tmp and /dev/shm to `SIZE` each")
	define(settings, &sandbox.Overlay, nonEmpty("a name"), "overlay", "leave the real files alone, and keep the changes for review in the overlay `NAME`; see contain diff")
	settings.BoolVar(&sandbox.Explain, "explain", false, "say what the sandbox refused, and which flag would allow it")
	settings.Func("keep-fd", "pass descriptor `FD` into the sandbox; may be repeated", w.keepDescriptor)
	defineChoice(settings, &sandbox.HostNetwork, []choice[bool]{{"none", false}, {"host", true}},
		"network", "the sandbox's `NETWORK`: none or host (default none)")
	defineNetwork(settings, &sandbox)
	settings.Func("waive", "start even if this machine cannot give the protections in `LIST`; see contain doctor", func(list string) error {
		for name := range strings.SplitSeq(list, ",") {
			sandbox.Waive = append(sandbox.Waive, strings.TrimSpace(name))
		}
		return nil
	})
	w.flags.AddFlagSet(settings)
	w.flags.BoolVar(&w.cmd.PIDNamespace, "pid-namespace", false, "give the command a PID namespace, which ends even if contain and its supervisor are killed (Linux)")
	w.afterwards = append(w.afterwards, w.mentionSandbox)
	// It comes first, because a profile changes the variables that --env adds to.
	w.checks = slices.Insert(w.checks, 0, func() (err error) {
		if !*wanted {
			sandbox.Profile = cmp.Or(sandbox.Profile, w.defaultProfile)
		}
		if *wanted || sandbox.Profile != "" || policy != "" && !w.flags.Changed("sandbox") {
			protectPolicy(&sandbox, policy)
			if w.cmd.Sandbox = &sandbox; w.cmd.Dir != "" {
				sandbox.Workspace = "." // --chdir grants nothing
			}
			return nil
		}
		settings.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed {
				err = cmp.Or(err, fmt.Errorf("--%s has no effect without --sandbox", flag.Name))
			}
		})
		return err
	})
}

// keepDescriptor passes an inherited descriptor on under its own number.
func (w *workload) keepDescriptor(text string) error {
	const first = 3
	fd, err := strconv.Atoi(text)
	if err != nil || fd < first {
		return fmt.Errorf("want the number of a file descriptor from %d up; 0, 1 and 2 are always passed", first)
	}
	files := w.cmd.ExtraFiles
	if fd-first < len(files) && files[fd-first] != nil {
		return nil
	}
	file, err := parseDescriptor(text)
	if err != nil {
		return err
	}
	files = append(files, make([]*os.File, max(fd-first+1-len(files), 0))...)
	files[fd-first], w.cmd.ExtraFiles = file, files
	return nil
}

func addPath(paths *[]string) func(string) ([]string, error) {
	return func(text string) ([]string, error) {
		path, err := parsePath(text)
		return append(*paths, path), err
	}
}
