// Package layers_test holds the source to its layers, and the programs to their weight.
package layers_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

const module = "github.com/contain/contain"

// layers says what the packages in each folder may import: one another, the folders
// named beside it, and whatever those may import. A row can name only rows above it.
// The longest folder that holds a package is its row, and "." is the root package alone.
var layers = []struct{ folder, mayImport string }{
	// Formats, and thin layers over the system.
	{"internal/sys", ""},
	{"report", "internal/sys"},
	{"pidfd", "internal/sys"},
	{"darwin", "internal/sys"},
	{"windows", "internal/sys"},
	{"internal/sys/proc", "pidfd darwin windows"},
	{"subreaper", "internal/sys/proc"},

	// What the processes say to each other.
	{"internal/config", "internal/sys/proc report"},
	{"internal/wire", "internal/config"},
	{"internal/helper", "internal/wire"},
	{"internal/second", "internal/config"},

	// The capabilities.
	{"cgroup", "internal/helper"},
	{"internal/gateway", "internal/helper internal/second"},
	{"internal/sandbox", "internal/gateway subreaper"},
	{"internal/private", "internal/sandbox cgroup"},
	{"internal/backend", "internal/private"},
	{"internal/state", "internal/backend"},
	{"internal/diagnose", "internal/state"},

	// The two ends of a run.
	{"internal/supervisor", "internal/diagnose"},
	{"internal/host", "internal/supervisor"},

	// The library.
	{"overlay", "internal/sandbox"},
	{"named", "internal/state"},
	{"readytls", "internal/host"},
	{"internal/service", "internal/host"},
	{".", "internal/service named"},
	{"goplugin", "."},
	{"internal/settings", ". overlay"},
	{"internal/outcome", "internal/settings"},
	{"policy", "internal/settings"},
	{"ci", "internal/outcome"},
	{"stack", "internal/outcome"},

	// Programs and tests.
	{"internal/agent", "."},
	{"cmd", "internal/agent ci policy readytls stack"},
	{"examples", "ci policy readytls stack goplugin"},
	{"internal/test", "."},
	{"integration", "examples internal/test"},
}

// What slows the start of each program that links it.
const (
	web     = "net/http crypto/tls crypto/x509 "
	mcp     = "github.com/modelcontextprotocol "
	plugins = "github.com/hashicorp google.golang.org/grpc "
	flags   = "github.com/spf13/pflag "
	// A helper begins its work before these are initialised, but only if it does not import them.
	forHosts = "regexp github.com/containerd github.com/coreos github.com/godbus github.com/pelletier "
)

// weights says what a package must not link, directly or otherwise.
var weights = []struct{ pkg, mustNotLink string }{
	{".", web + mcp + plugins + flags},
	{"ci", web + mcp + plugins + flags},
	{"policy", web + mcp + plugins + flags},
	{"stack", web + mcp + plugins + flags},
	{"named", web + mcp + plugins + flags + forHosts},
	{"readytls", mcp + plugins + flags},
	{"cmd/contain", web + mcp + plugins},
	{"cmd/contain-mcp", plugins},
	{"internal/supervisor", web + forHosts + "net"},
	{"internal/supervisor/keeper", web + forHosts + "net"},
	{"internal/sandbox/isolate", web + forHosts + "net"},
	{"internal/gateway", web + forHosts},
}

func TestLayers(t *testing.T) {
	allowed := map[string][]string{}
	for _, row := range layers {
		all := []string{row.folder}
		for lower := range strings.FieldsSeq(row.mayImport) {
			if allowed[lower] == nil {
				t.Fatalf("the row of %s names %s, which has no row above it", row.folder, lower)
			}
			all = append(all, allowed[lower]...)
		}
		allowed[row.folder] = slices.Compact(slices.Sorted(slices.Values(all)))
	}
	eachSystem(t, "Imports", func(t *testing.T, imports map[string][]string) {
		for pkg, paths := range imports {
			folder := folderOf(pkg)
			if folder == "" {
				t.Errorf("%s is in no folder of the table", pkg)
				continue
			}
			for _, path := range paths {
				if imported, ours := local(path); ours && !slices.Contains(allowed[folder], folderOf(imported)) {
					t.Errorf("%s must not import %s", pkg, imported)
				}
			}
		}
	})
}

func TestWeights(t *testing.T) {
	eachSystem(t, "Deps", func(t *testing.T, linked map[string][]string) {
		for _, row := range weights {
			if len(linked[row.pkg]) == 0 && strings.HasSuffix(t.Name(), "/linux") { // which has every package
				t.Errorf("there is no package %s", row.pkg)
			}
			for heavy := range strings.FieldsSeq(row.mustNotLink) {
				if heavy == "net" && strings.HasSuffix(t.Name(), "/windows") { // where x/sys imports it
					continue
				}
				isModule := strings.Contains(heavy, ".")
				if i := slices.IndexFunc(linked[row.pkg], func(path string) bool { return path == heavy || isModule && within(path, heavy) }); i >= 0 {
					t.Errorf("%s must not link %s", row.pkg, linked[row.pkg][i])
				}
			}
		}
	})
}

// With those tags the standard library has no C, and a program is static unless something else brings some.
func TestNoPackageNeedsCgo(t *testing.T) {
	if testbed.Current() != testbed.Native {
		testbed.SkipFor(t, testbed.Native, "needs the go command")
	}
	list := exec.Command("go", "list", "-deps", "-tags", "netgo,osusergo", "-f", "{{if .CgoFiles}}{{.ImportPath}}{{end}}", module+"/...")
	list.Env = append(list.Environ(), "GOOS=linux", "CGO_ENABLED=1")
	if out, err := list.Output(); err != nil || len(out) > 0 {
		t.Errorf("these use cgo: %s (%v)", out, err)
	}
}

// eachSystem gives check a field of "go list" for each package of the module, tests aside.
func eachSystem(t *testing.T, field string, check func(*testing.T, map[string][]string)) {
	if testbed.Current() != testbed.Native {
		testbed.SkipFor(t, testbed.Native, "needs the go command")
	}
	for _, system := range []string{"linux", "darwin", "windows"} {
		t.Run(system, func(t *testing.T) {
			var stderr strings.Builder
			list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+"/...")
			list.Env, list.Stderr = append(list.Environ(), "GOOS="+system, "GOARCH=amd64", "CGO_ENABLED=0"), &stderr
			out, err := list.Output()
			if err != nil {
				t.Fatalf("go list: %v\n%s", err, &stderr)
			}
			packages := map[string][]string{}
			for line := range strings.Lines(string(out)) {
				paths := strings.Fields(line)
				pkg, _ := local(paths[0])
				packages[pkg] = paths[1:]
			}
			check(t, packages)
		})
	}
}

// local returns an import path as the tables spell it, and whether it is of this module.
func local(path string) (string, bool) {
	if path == module {
		return ".", true
	}
	return strings.CutPrefix(path, module+"/")
}

func folderOf(pkg string) (folder string) {
	for _, row := range layers {
		if within(pkg, row.folder) && len(row.folder) > len(folder) {
			folder = row.folder
		}
	}
	return folder
}

func within(path, folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }
