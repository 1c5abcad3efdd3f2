package main

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

func checkRun(t *testing.T, rules tool, command string, wants ...string) {
	t.Helper()
	for _, p := range contain.Protections() {
		if !p.Available {
			testbed.Skip(t, p.Name+" "+p.Detail)
		}
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	rules.dir, rules.outputLimit = cmp.Or(rules.dir, t.TempDir()), 200
	result, err := rules.run(t.Context(), command)
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(result)
	for _, want := range wants {
		if err != nil || !strings.Contains(string(got), want) {
			t.Errorf("%s: want %s in %s (%v)", command, want, got, err)
		}
	}
}

func TestOutcomes(t *testing.T) {
	patient := tool{timeout: testbed.Patience()}
	checkRun(t, patient, "echo out >f; cat f; echo err >&2; exit 3", `"exit_code":3`, `"output":"out\nerr\n"`)
	checkRun(t, patient, "seq 1000", `"output":"1\n2\n`, `999\n1000\n"`, `"dropped_bytes":3693`)
	checkRun(t, patient, "setsid sleep 99 &", `"exit_code":0`, `"leftovers":1`)
	checkRun(t, tool{timeout: 100 * time.Millisecond}, "sleep 99", `"reason":"timeout"`)
	checkRun(t, tool{timeout: testbed.Patience(), idleTimeout: 100 * time.Millisecond}, "sleep 99", `"reason":"idle"`)
}

func TestSecretsStayOut(t *testing.T) {
	secret := t.TempDir() + "/secret"
	if err := os.WriteFile(secret, []byte("key"), 0o644); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SECRET", "key")
	checkRun(t, tool{timeout: testbed.Patience()}, `printf "$SECRET"; cat `+secret+" 2>/dev/null", `"exit_code":1`, `"output":""`, `"remedy":"--read `+secret)
}

func TestCommitsButPlantsNoHook(t *testing.T) {
	rules := tool{dir: t.TempDir(), timeout: testbed.Patience()}
	testbed.Check(t, exec.Command("git", "init", "-q", rules.dir).Run())
	checkRun(t, rules, "touch f; git add f; git -c user.name=Test -c user.email=test@example.com commit -m first", "1 file changed")
	checkRun(t, rules, "touch .git/hooks/pre-commit", `"exit_code":1`, `/.git/hooks/pre-commit","count":`)
}

func TestLimits(t *testing.T) {
	testbed.NeedVM(t, "needs the memory and pids controllers")
	checkRun(t, tool{timeout: testbed.Patience(), memory: 32 << 20, pids: 64}, "head -c 200M /dev/zero | tail", `"reason":"oom"`)
}
