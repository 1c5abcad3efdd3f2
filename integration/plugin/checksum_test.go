package plugin_test

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func digestOf(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	testbed.Check(t, err)
	sum := sha256.Sum256(content)
	return sum[:]
}

// verified returns a command that demands the digest that its program has now.
func verified(t testing.TB, path string, args ...string) *contain.Cmd {
	t.Helper()
	cmd := contain.Command(path, args...)
	cmd.SHA256 = digestOf(t, cmd.Path)
	return cmd
}

func assertOutput(t *testing.T, cmd *contain.Cmd, want string) {
	t.Helper()
	if got, err := cmd.CombinedOutput(); string(got) != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestChecksumMatches(t *testing.T) {
	fixture, supervisor := testbed.Fixture(t), testbed.Contain(t)
	temp := setTempRoot(t, testbed.Dir(t))
	pool := contain.NewPool(1)
	defer pool.Close()
	for name, adjust := range map[string]func(*contain.Cmd){
		"plain":           func(*contain.Cmd) {},
		"dedicated":       func(cmd *contain.Cmd) { cmd.Supervisor = supervisor },
		"pooled":          func(cmd *contain.Cmd) { cmd.Pool = pool },
		"relative to Dir": func(cmd *contain.Cmd) { cmd.Dir, cmd.Path = filepath.Dir(fixture), "./"+filepath.Base(fixture) },
	} {
		t.Run(name, func(t *testing.T) {
			cmd := verified(t, fixture, temp, "say", "verified")
			adjust(cmd)
			assertOutput(t, cmd, "verified\n")
			assertEmpty(t, temp)
		})
	}
}

func TestChecksumRefuses(t *testing.T) {
	fixture := testbed.Fixture(t)
	good := digestOf(t, fixture)
	bad := digestOf(t, fixture)
	bad[len(bad)-1]++
	for name, c := range map[string]struct {
		path    string
		digest  []byte
		is      error
		mention string
	}{
		"wrong":       {fixture, bad, contain.ErrChecksum, hex.EncodeToString(good)},
		"empty":       {fixture, []byte{}, nil, "has 0 bytes"},
		"hexadecimal": {fixture, []byte(hex.EncodeToString(good)), nil, "hexadecimal"},
		"missing":     {filepath.Join(filepath.Dir(fixture), "missing.exe"), good, fs.ErrNotExist, "missing.exe"},
	} {
		t.Run(name, func(t *testing.T) {
			temp := setTempRoot(t, testbed.Dir(t))
			cmd := contain.Command(c.path, temp, "touch", "ran")
			cmd.SHA256, cmd.TempDirEnv = c.digest, []string{"SCRATCH"}
			err := cmd.Run()
			if err == nil || (c.is != nil && !errors.Is(err, c.is)) || cmd.Result.Reason != report.StartFailed {
				t.Fatalf("got %v, with the reason %q", err, cmd.Result.Reason)
			}
			assertMentions(t, err.Error(), c.mention)
			assertEmpty(t, temp)
		})
	}
}
