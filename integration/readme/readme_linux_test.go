// Package readme_test runs what the README shows.
package readme_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) {
	os.Setenv("CGO_ENABLED", "0") // as for the other tests' programs, so that nothing is compiled again
	testbed.Main(m)
}

const root = "../.."

func blocks(t *testing.T, page, language string, want int) (found []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(testbed.Read(t, root+"/"+page), -1) {
		found = append(found, match[1])
	}
	if len(found) != want {
		t.Fatalf("%s has %d %s blocks, and this test knows %d", page, len(found), language, want)
	}
	return found
}

func expect(t *testing.T, cmd *exec.Cmd, pattern string) {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if !regexp.MustCompile(pattern).Match(out) {
		t.Errorf("got %v, and output that does not match %s:\n%s", err, pattern, out)
	}
}

func TestFirstCommand(t *testing.T) {
	cmd := exec.Command("sh", "-c", blocks(t, "README.md", "sh", 2)[0])
	cmd.Dir = root
	expect(t, cmd, `contain: sh timed out after 1s; ended [23] processes: .*sleep.*sleep.*\nexit status 124\n$`)
}

func TestCommands(t *testing.T) {
	cmd := exec.Command("sh", "-ec", blocks(t, "README.md", "sh", 2)[1]+"cat greeting report.json")
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(testbed.Contain(t))+":"+os.Getenv("PATH"))
	// The leftover is a fork of the shell until it gets to execute sleep.
	expect(t, cmd, `(?s)ended 1 leftover process: (sleep|sh) .*status 123\n.*idle.*status 124\n.*\nweb +running.*\nhello\n\{.*"reason":"idle"`)
}

func TestProgram(t *testing.T) {
	file := filepath.Join(t.TempDir(), "main.go")
	os.WriteFile(file, []byte(blocks(t, "docs/library.md", "go", 5)[0]), 0o644)
	expect(t, exec.Command("go", "run", file), `^timed out: true, after printing "working\\n"\n$`)
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) (names []string) {
	prose := regexp.MustCompile("(?s)```.*?```").ReplaceAllString(page, "")
	punctuation := regexp.MustCompile(`[^\pL\pN_ -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(prose, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(root + "/docs/*.md")
	readme, _ := os.ReadFile(root + "/README.md")
	for _, page := range append(pages, root+"/README.md") {
		text, _ := os.ReadFile(page)
		for _, link := range regexp.MustCompile(`\]\(([^):]+)\)`).FindAllStringSubmatch(string(text), -1) {
			path, anchor, hasAnchor := strings.Cut(link[1], "#")
			target := filepath.Join(filepath.Dir(page), cmp.Or(path, filepath.Base(page)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if hasAnchor && !slices.Contains(anchors(testbed.Read(t, target)), anchor) {
				t.Errorf("%s: %s leads to no heading", page, link[1])
			}
		}
		if name := filepath.Base(page); name != "README.md" && !strings.Contains(string(readme), "docs/"+name) {
			t.Errorf("the README does not list %s", name)
		}
	}
}
