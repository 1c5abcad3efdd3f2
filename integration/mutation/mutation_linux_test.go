// Package mutation_test proves that the containment tests can fail: it turns one
// mechanism off at a time, and expects the named test to notice. That is slow, so
// without -mutate ("make mutate") it only checks that each change still applies.
package mutation_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var mutate = flag.Bool("mutate", false, "run the tests against each mutant")

const core = "./integration/core"

var mutations = []struct{ name, file, from, to, pkg, test string }{
	{"no subreaper", "subreaper/subreaper_linux.go", "PR_SET_CHILD_SUBREAPER, 1,", "PR_SET_CHILD_SUBREAPER, 0,", core, "GauntletOnSubreaper/leader_exits"},
	{"no kill", "internal/ending/ending.go", "m.world.Kill(m.round)", "false", core, "GauntletOnCgroup/term_contain"},
	{"no lease", "internal/supervisor/workload.go", "w.machine.Stop(report.LeaseLost)", "", core, "GauntletOnSubreaper/kill_contain"},
	{"supervisor in the host's group", "internal/supervisor/process_unix.go", `_ = os.Chdir("/")`, "if unix.Setpgid(0, p.host) == nil { return }", core, "GauntletOnSubreaper/kill_group"},
	{"no rescue", "rescue.go", "tree.Rescue(site, r.leader, r.adopter)", "tree.Remains{}", core, "GauntletOnCgroup/kill_supervisor"},
	{"no adoption", "wrapper_unix.go", "r.adopter = tree.Adopt()", "", core, "GauntletOnSubreaper/kill_supervisor"},
	{"no removal", "cgroup/group_linux.go", "func (g Group) Remove() error {", "func (g Group) Remove() error { if os.Getpid() > 0 && !strings.HasSuffix(os.Args[0], \".test\") { return nil }", core, "GauntletOnCgroup/leader_exits"},
	{"headless taken for dead", "internal/procfs/stat_linux.go", "|| s.Threads > 1", "|| (s.Threads > 1 && os.Args[0] != \"contain-supervisor\")", core, "GauntletOnSubreaper/leader_exits/headless"},
	{"no deadline in the supervisor", "internal/supervisor/start.go", "start.Timeout > 0", "start.Timeout < 0", core, "TimeoutFiresWhileTheHostIsStopped"},
	{"no CONT", "internal/tree/adopted_linux.go", "signal(member, sig, unix.SIGCONT)", "signal(member, sig)", ".", "StoppedMemberRunsItsHandler/subreaper"},
	{"elders not spared", "internal/tree/adopter_linux.go", "a.shared = true", "", core, "ChildrenFromBeforeAreNeverSignalled"},
	{"waits for end of file", "deliver.go", "o.Drain()", "_ = o", ".", "StrangerOnThePipes"},
	{"no claims", "launch.go", "_ = r.supervisor.Send(lease.Request{Claim: &claim})", "", "./integration/soak -whole", "KillAtEachStep/host/cgroup"},
	{"no watchdog", "requests.go", "\t\tr.expectEnd()\n", "", ".", "StoppedSupervisorIsWoken"},
	{"no mirror", "wrapper_unix.go", "tree.Suspended(r.leader)", "false", core, "SuspendAndResume/Ctrl-Z"},
	{"no repair", "wrapper_unix.go", "r.terminal.Repair()", "", core, "ModesAreRestoredAfterAKill"},
	{"stays in the session", "lineage_unix.go", "group != 0 && group == session", "session < 0", core, "CtrlZInAnOrphanedGroup"},
}

func TestMutants(t *testing.T) {
	root, _ := filepath.Abs("../..")
	for _, m := range mutations {
		t.Run(m.name, func(t *testing.T) {
			original := filepath.Join(root, m.file)
			source, err := os.ReadFile(original)
			if err != nil || strings.Count(string(source), m.from) != 1 {
				t.Fatalf("%s does not hold %q once: %v", m.file, m.from, err)
			}
			if !*mutate {
				return
			}
			t.Parallel()
			mutant, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
			os.WriteFile(mutant, []byte(strings.Replace(string(source), m.from, m.to, 1)), 0o644)
			plan, _ := json.Marshal(map[string]map[string]string{"Replace": {original: mutant}})
			os.WriteFile(overlay, plan, 0o644)

			cmd := exec.Command("go", append([]string{"test", "-count=1", "-vet=off", "-run", m.test}, strings.Fields(m.pkg)...)...)
			cmd.Dir, cmd.Env = root, append(os.Environ(), "GOFLAGS=-overlay="+overlay)
			out, _ := cmd.CombinedOutput()
			_, failure, failed := strings.Cut(string(out), "--- FAIL")
			if !failed || strings.Contains(failure, ": build ") {
				t.Fatalf("%s did not fail for the right reason:\n%s", m.test, out)
			}
			t.Logf("%.400s", failure)
		})
	}
}
