package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/pflag"
)

// version is set by the linker in a release.
var version string

func versionCommand() command {
	return command{
		name:    "version",
		summary: "Print the version and commit",
		define:  func(*pflag.FlagSet) action { return printVersion },
	}
}

func printVersion(args []string) (status, error) {
	if err := noArguments("version", args); err != nil {
		return 0, err
	}
	var module, commit, modified string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
		for _, setting := range info.Settings {
			switch {
			case setting.Key == "vcs.revision":
				commit = setting.Value
			case setting.Key == "vcs.modified" && setting.Value == "true":
				modified = ", modified"
			}
		}
	}
	_, err := fmt.Printf("contain %s (commit %.12s%s, %s, %s/%s)\n", cmp.Or(version, module, "(devel)"),
		cmp.Or(commit, "unknown"), modified, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return 0, err
}
