package release

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// notAPI matches what apidiff says of packages that are not internal, and yet are not for import.
var notAPI = regexp.MustCompile(`^- (\./|package ` + regexp.QuoteMeta(module) + `/)(cmd|examples|integration)/`)

// changedName finds the last word of the name in a line of apidiff's.
var changedName = regexp.MustCompile(`^- [^:,]*?(\w+)[:,] `)

// manualWords lists the words that a version's manual shows as code. In prose, "Event" is no name.
func manualWords(t *testing.T, v version) (words []string) {
	pages, err := filepath.Glob(v.source + "/docs/*.md")
	testbed.Check(t, err)
	code, word := regexp.MustCompile("(?s)```.*?```|`[^`]+`"), regexp.MustCompile(`\w+`)
	for _, page := range append(pages, v.source+"/README.md") {
		for _, text := range code.FindAllString(testbed.Read(t, page), -1) {
			words = append(words, word.FindAllString(text, -1)...)
		}
	}
	return words
}

func TestAPI(t *testing.T) {
	released, today := versions(t)
	shown := manualWords(t, released)
	for _, target := range []string{"linux/amd64", "darwin/arm64", "windows/amd64"} {
		system, arch, _ := strings.Cut(target, "/")
		t.Run(system, func(t *testing.T) {
			env, saved := []string{"GOOS=" + system, "GOARCH=" + arch}, filepath.Join(t.TempDir(), "api")
			_, err := tool(released.source, env, *apidiff, "-m", "-w", saved, module)
			testbed.Check(t, err)
			changes, err := tool(today.source, env, *apidiff, "-m", "-incompatible", saved, module)
			testbed.Check(t, err)
			for change := range strings.Lines(changes) { // its status is 0 whatever it finds
				switch name := changedName.FindStringSubmatch(change); {
				case notAPI.MatchString(change):
				case name == nil || slices.Contains(shown, name[1]):
					t.Error(strings.TrimSpace(change))
				default:
					t.Log("not in the release's manual, and so for the changelog:", strings.TrimSpace(change))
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

// The keys of a policy are the names of flags.
func TestPolicyKeys(t *testing.T) {
	released, today := versions(t)
	s := newScene(t)
	names := usage(s, released)
	keys := func(v version) (known []string) {
		for _, name := range names {
			command, key, _ := strings.Cut(strings.TrimSuffix(name, " VALUE"), " --")
			if key == "" || !slices.Contains(names, command+" --policy VALUE") {
				continue
			}
			// No key takes a date, so nothing runs. The complaint tells whether the key or the value is at fault.
			testbed.Check(t, os.WriteFile(s.Path("policy.toml"), []byte(key+" = 2000-01-01\n"), 0o600))
			args := []string{command, "--policy", "policy.toml"}
			if command == "ci" {
				args = append(args, "buildkite")
			}
			if out, _ := s.command(v.contain, args...).CombinedOutput(); strings.Contains(string(out), "want ") {
				known = append(known, command+" "+key)
			}
		}
		return known
	}
	noneGone(t, keys(released), keys(today), "run timeout", "run hide", "start ready-port", "mcp memory", "ci pids")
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
