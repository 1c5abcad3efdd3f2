package release

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// notAPI matches what apidiff says of packages that are not internal, and yet are not for import.
var notAPI = regexp.MustCompile(`^- (\./|package ` + regexp.QuoteMeta(module) + `/)(cmd|examples|integration)/`)

func TestAPI(t *testing.T) {
	released, today := versions(t)
	for _, target := range []string{"linux/amd64", "darwin/arm64", "windows/amd64"} {
		system, arch, _ := strings.Cut(target, "/")
		t.Run(system, func(t *testing.T) {
			env, saved := []string{"GOOS=" + system, "GOARCH=" + arch}, filepath.Join(t.TempDir(), "api")
			_, err := tool(released.source, env, *apidiff, "-m", "-w", saved, module)
			testbed.Check(t, err)
			changes, err := tool(today.source, env, *apidiff, "-m", "-incompatible", saved, module)
			testbed.Check(t, err)
			for change := range strings.Lines(changes) { // its status is 0 whatever it finds
				if !notAPI.MatchString(change) {
					t.Error(strings.TrimSpace(change))
				}
			}
		})
	}
}

var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z-]+)  +[A-Z]`)
	flagLine    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[a-z0-9-]+)( \S)?`)
)

// usage lists the commands and flags that a version's help names.
func usage(s scene, v version) (all []string) {
	for _, command := range commandLine.FindAllStringSubmatch(s.contain(v, 0, "help"), -1) {
		all = append(all, command[1])
		for _, flag := range flagLine.FindAllStringSubmatch(s.contain(v, 0, "help", command[1]), -1) {
			value := ""
			if flag[3] != "" {
				value = " VALUE"
			}
			all = append(all, command[1]+" "+flag[2]+value)
			if flag[1] != "" {
				all = append(all, command[1]+" "+flag[1]+value)
			}
		}
	}
	return all
}

func TestCommandsAndFlags(t *testing.T) {
	released, today := versions(t)
	s := newScene(t)
	noneGone(t, usage(s, released), usage(s, today), "completion", "run --timeout VALUE", "run -q", "ps --json")
}

func TestJSONFields(t *testing.T) {
	released, today := versions(t)
	fields := func(v version) []string {
		s := newScene(t)
		formats, err := s.command(v.host, "formats").Output()
		testbed.Check(t, err)
		samples := decode[map[string]any](t, string(formats))

		// The command wraps those formats, and has one of its own.
		s.contain(v, 0, "start --name web --", s.Argv("publish leader hang")...)
		s.Supervisor(s.Await("leader").PID)
		for name, words := range map[string]string{"ps": "ps --json", "tree": "tree --json web", "doctor": "doctor --json"} {
			samples[name] = decode[any](t, s.contain(v, 0, words))
		}
		s.contain(v, 0, "stop web")
		// Which fields a process has depends on what it is doing at that instant.
		return slices.DeleteFunc(shape("", samples), func(field string) bool {
			return strings.Contains(field, ".processes[].") && !strings.HasPrefix(field, ".workload.")
		})
	}
	noneGone(t, fields(released), fields(today),
		".report.usage.oom_kills: float64", ".event.report.tree[].wait_channel: string", ".empty report.signal",
		".ps.workloads[].name: string", ".tree.version: float64", ".doctor.findings[].remedy: string")
}

// shape lists the path of everything in a JSON value, and again with its type unless it is null.
func shape(path string, value any) []string {
	all := []string{path}
	switch value := value.(type) {
	case nil:
		return all
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			all = append(all, shape(path+"."+name, value[name])...)
		}
	case []any:
		for _, element := range value {
			all = append(all, shape(path+"[]", element)...)
		}
	}
	return append(all, fmt.Sprintf("%s: %T", path, value))
}

// noneGone checks that today has all that was released. The landmarks show that
// the release's list was read properly.
func noneGone(t *testing.T, released, today []string, landmarks ...string) {
	t.Helper()
	for _, landmark := range landmarks {
		if !slices.Contains(released, landmark) {
			t.Errorf("%q was not found in the release, only %q", landmark, released)
		}
	}
	for _, item := range slices.Compact(slices.Sorted(slices.Values(released))) {
		if !slices.Contains(today, item) {
			t.Errorf("gone since the release: %s", item)
		}
	}
	t.Logf("compared %d items", len(released))
}
