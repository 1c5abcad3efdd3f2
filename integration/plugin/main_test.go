// Package plugin_test tests go-plugin plugins under the runner, and the fields
// of Cmd that it rests on.
package plugin_test

import (
	"os"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func probeProgram(t testing.TB) string { return testbed.Binary(t, "integration/plugin/pluginprobe") }

// tempVariables name the directory for temporary files, on one system or another.
var tempVariables = []string{"TMPDIR", "TMP"}

// setTempRoot has this process keep its temporary files in dir.
func setTempRoot(t *testing.T, dir string) string {
	t.Helper()
	for _, name := range tempVariables {
		t.Setenv(name, dir)
	}
	return dir
}

func entries(t testing.TB, dir string) (names []string) {
	t.Helper()
	list, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range list {
		names = append(names, entry.Name())
	}
	return names
}

func assertEmpty(t testing.TB, dir string) {
	t.Helper()
	if left := entries(t, dir); len(left) > 0 {
		t.Errorf("left in %s: %q", dir, left)
	}
}
