package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/internal/test/testbed"
)

var update = flag.Bool("update", false, "write docs/reference.md")

const referenceStart = `# Reference

<!-- Made from the table of settings by: go test ./cmd/contain -run Reference -update -->

` + "`contain help COMMAND`" + ` explains each command. Those that start a workload share the settings below.
A setting is a flag, and without its dashes a key of a [policy](sandbox.md) or a [stack](stacks.md).
One that ends in … may be repeated, or given a list. The last column is its field of [` + "`Cmd`" + `](library.md).

A duration is written ` + "`90`, `1.5`, `500ms`, `1m30s` or `2d`" + `, and a bare number is seconds. A timeout of ` + "`0` or `inf`" + ` is none.
A size is written ` + "`512M`, `512MiB` or `1.5G`" + `. Every unit is binary, and a bare number is bytes.
`

// reference returns the page of the manual that lists the settings.
func reference() string {
	var page strings.Builder
	page.WriteString(referenceStart)
	heading := "-"
	for _, s := range settings.Table() {
		if s.Heading != heading {
			if heading = s.Heading; heading != "" {
				fmt.Fprintf(&page, "\n## %s\n", heading)
			}
			page.WriteString("\n|Setting|Effect|Commands|Go|\n|---|---|---|---|\n")
		}
		usage, help, field := strings.TrimSpace("--"+s.Name+" "+s.Value), s.Help, ""
		if s.Repeats {
			usage += "…"
		}
		if s.Variable != "" {
			help += "; also `$" + s.Variable + "`"
		}
		if s.Field != "" {
			field = "`" + s.Field + "`"
		}
		fmt.Fprintf(&page, "|`%s`|%s|%s|%s|\n", usage, strings.ReplaceAll(help, "*", `\*`), takenBy(s.For), field)
	}
	return page.String()
}

func takenBy(use settings.Use) string {
	var takers, others []string
	for _, c := range []struct {
		use  settings.Use
		name string
	}{{settings.Run, "run"}, {settings.Start, "start"}, {settings.Exec, "exec"}, {settings.MCP, "mcp"}, {settings.CI, "ci"}} {
		if use&c.use != 0 {
			takers = append(takers, c.name)
		} else {
			others = append(others, c.name)
		}
	}
	switch {
	case len(others) == 0:
		return "all"
	case len(others) < len(takers):
		return "not " + strings.Join(others, ", ")
	}
	return strings.Join(takers, ", ")
}

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/reference.md"
	if testbed.Current() != testbed.Native {
		testbed.SkipFor(t, testbed.Native, "needs the source")
	}
	if *update {
		testbed.Check(t, os.WriteFile(path, []byte(reference()), 0o644))
	}
	if page := strings.ReplaceAll(testbed.Read(t, path), "\r", ""); page != strings.TrimSpace(reference()) {
		t.Error("the settings have changed; run: go test ./cmd/contain -run Reference -update")
	}
}
