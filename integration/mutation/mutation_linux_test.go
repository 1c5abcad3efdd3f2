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

const (
	core    = "./integration/core"
	network = "./integration/network"
	gateway = "internal/gateway/"
)

var mutations = []struct{ name, file, from, to, pkg, test string }{
	{"no subreaper", "subreaper/subreaper_linux.go", "PR_SET_CHILD_SUBREAPER, 1,", "PR_SET_CHILD_SUBREAPER, 0,", core, "GauntletOnSubreaper/leader_exits"},
	{"no kill", "internal/supervisor/ending/ending.go", "\tm.world.Kill()\n", "m.GaveUp(); if m.Done() { return }\n", core, "GauntletOnCgroup/term_contain"},
	{"no lease", "internal/supervisor/requests.go", "w.machine.Stop(report.LeaseLost)", "", core, "GauntletOnSubreaper/kill_contain"},
	{"supervisor in the host's group", "internal/supervisor/process_unix.go", `_ = os.Chdir("/")`, "if unix.Setpgid(0, p.host) == nil { return }", core, "GauntletOnSubreaper/kill_group"},
	{"no rescue", "internal/supervisor/keeper/keeper.go", "r = backend.Rescue(context.Background(), remains, c.Leader.PID)", "_, _, _ = backend.Rescue, context.Background, remains", core, "GauntletOnCgroup/kill_supervisor"},
	{"no adoption", "internal/host/wrapper/wrapper.go", "w.Adopter = native.Adopt()", "", core, "GauntletOnSubreaper/kill_supervisor"},
	{"no removal", "cgroup/group_linux.go", "func (g Group) Remove() error {", "func (g Group) Remove() error { if os.Getpid() > 0 && !strings.HasSuffix(os.Args[0], \".test\") { return nil }", core, "GauntletOnCgroup/leader_exits"},
	{"headless taken for dead", "internal/sys/procfs/stat_linux.go", "|| s.Threads > 1", "|| (s.Threads > 1 && os.Args[0] != \"contain-supervisor\")", core, "GauntletOnSubreaper/leader_exits/headless"},
	{"no deadline in the supervisor", "internal/supervisor/start.go", "if c.Timeout > 0", "if c.Timeout < 0", core, "TimeoutFiresWhileTheHostIsStopped"},
	{"no CONT", "internal/backend/linux/nested_linux.go", "signal(member, sig, unix.SIGCONT)", "signal(member, sig)", ".", "StoppedMemberRunsItsHandler/subreaper"},
	{"no mark on a sandbox", "internal/sandbox/isolate/restrict_linux.go", "err := proc.MarkSandboxed(); err != nil", "err := proc.ErrUnseen; err == nil", "./integration/jobs", "NoWayOutOfASandbox"},
	{"a job's guests can be traced", "internal/helper/guest_linux.go", "Chmod(0o111)", "Chmod(0o555)", "./integration/jobs", "CommandsShareOneSandbox"},
	{"a dead guest's command is left", "internal/backend/linux/guest_linux.go", "case l.start.Empty:", "case l.start.Empty && leader.PID < 0:", "./integration/jobs", "GauntletInSandbox/kill_supervisor"},
	{"a step outlives its caller", "internal/supervisor/requests.go", "w.machine.Stop(report.LeaseLost)", "", "./integration/jobs", "GauntletOnSubreaper/kill_contain"},
	{"a nested service is signalled twice", "internal/backend/linux/nested_linux.go", "case StandsAlone(member):", "case member.PID < 0:", "./integration/jobs", "NestedService"},
	{"no reprieve for a nested supervisor", "internal/backend/linux/nested_linux.go", "reprieve = 2 * time.Second", "reprieve = -time.Second", "./integration/jobs", "NestedService"},
	{"a job's variables steer ci", "ci/hook_linux.go", "os.Unsetenv(name)", "nil", "./integration/jobs", "VariablesCannotWiden"},
	{"a job's HOME steers ci", "cmd/contain/ci.go", `os.Setenv("HOME", account.HomeDir)`, `os.Setenv("OTHER", account.HomeDir)`, "./integration/jobs", "BuildkiteVariables"},
	{"a name is a command to GitHub", "ci/github_linux.go", `ReplaceAll(line, "##[",`, `ReplaceAll(line, "##[[",`, "./integration/jobs", "TestGitHub$"},
	{"the worker is stopped with its job", "internal/backend/linux/nested_linux.go", "t.launcher.start.Ending.StopTarget == config.StopOthers:", "config.StopOthers < 0:", "./integration/jobs", "StopSparesAnAdopted"},
	{"a job outlives its runner", "ci/gitlab_linux.go", "cmp.Or(c.LeasePID, os.Getppid())", "0", "./integration/jobs", "GitLabJobEndsWithItsRunner"},
	{"a sandbox's supervisor is trusted", "internal/state/registry/enter_linux.go", "proc.CheckPeer(fd, false) }); err != nil", "proc.CheckPeer(fd, false) }); false", "./integration/jobs", "SandboxsWorkloadIsNotTrusted"},
	{"another tool's sandbox may enter", "internal/state/registry/serve.go", "checkClient(conn, req.Op == Enter ||", "checkClient(conn,", "./integration/jobs", "AnotherToolsSandbox"},
	{"a readiness command leaves the sandbox", "internal/host/readiness.go", "case of.Sandbox != nil ||", "case false ||", "./integration/jobs", "ReadyCommandStaysInTheSandbox"},
	{"a readiness command is not called off", "internal/host/readiness.go", "_ = s.Kill()", "_ = s", "./integration/jobs", "ReadyCommandIsContained/the_workload_ends"},
	{"a workload's process is adopted away", "internal/backend/linux/adopt_linux.go", `g != "/"; g`, `g == "/"; g`, "./integration/jobs", "TestAdopt"},
	{"elders not spared", "internal/backend/linux/adopter_linux.go", "a.shared = true", "", core, "ChildrenFromBeforeAreNeverSignalled"},
	{"waits for end of file", "internal/host/stdio/deliver.go", "o.Drain()", "_ = o", ".", "StrangerOnThePipes"},
	{"no claims", "internal/host/link.go", "_ = l.lease.Send(wire.Request{Claim: &claim})", "", "./integration/soak -whole", "KillAtEachStep/cgroup/host"},
	{"no watchdog", "internal/host/control.go", "\ts.expectEnd()\n", "", ".", "StoppedSupervisorIsWoken"},
	{"no mirror", "internal/host/wrapper/job_unix.go", "now.State == proc.Stopped ||", "now.PID < 0 ||", core, "SuspendAndResume/Ctrl-Z"},
	{"no repair", "internal/host/wrapper/wrapper.go", "if killed {", "if false {", core, "ModesAreRestoredAfterAKill"},
	{"the leader leads its terminal's session", "internal/supervisor/process_unix.go", "if from.HoldTerminal {", "if false {", core, "LeadersExitHangsNobodyUp"},
	{"the keyboard is always taken", "internal/sys/terminal/keyboard_unix.go", "return k.always ||", "return true ||", core, "SharingATerminal/--pty/before_a_pager"},
	{"keys for a sandbox between pipes", "internal/host/stdio/terminal_unix.go", "!serves[0] && serves[1] &&", "!serves[0] &&", core, "SandboxGetsNoKeys/between"},
	{"stays in the session", "internal/host/lineage_unix.go", "group != 0 && group == session", "session < 0", core, "CtrlZInAnOrphanedGroup"},
	{"hidden taken for gone", "internal/sys/procfs/stat_linux.go", "case pid <= 0 ||", "case pid != 0 ||", "./integration/promise", "HiddenProcessesAreEnded"},
	{"a peak from samples alone", "ci/summary.go", "*largest > inherited &&", "*largest > inherited<<10 &&", "./integration/jobs", "PeakOfABriefJob"},
	{"up with nothing running", "cmd/contain/stack.go", "return slices.Contains(live, s.Workload(name))", "return len(live) >= 0", "./integration/stack", "NothingIsSaidToBeUp"},
	{"threads started one at a time", "internal/sys/reserve/threads_linux.go", "for open.Load() == 0 {", "for open.Load() == 2 {", "./internal/sys/reserve", "ReservedThreads"},
	{"no kill after a failed launch", "internal/backend/linux/tree_linux.go", `backend.Kill(context.Background(), Remains("", wire.Started{}, &Adopter{}).Kill)`, "", "./integration/soak", "HolderNeverTold"},
	{"no threads for signals", "internal/supervisor/start.go", "threads+reserve.Signals, reserve.Threads", "threads, reserve.Unlocked", "./integration/promise", "EveryKindEndsWithTheThreads"},
	{"no reserve of threads", "internal/sys/reserve/reserve.go", "if n > held {", "if n < held {", "./integration/promise", "EndingNeedsNoNewThread"},
	{"clients unbounded", "internal/supervisor/start.go", "min(minClients+spare/2, maxClients)", "max(spare, 10000)", "./integration/promise", "ClientsCannotHoldUpTheEnding"},
	{"the agent's job outlives its server", "cmd/contain/mcp.go", "true, os.Getpid()", "true, os.Getppid()", "./integration/mcp", "EscapesDieWhenTheServerIsKilled"},
	{"a cancelled call runs on", "internal/agent/tools_linux.go", "its id\n\t\t_ = c.cmd.Process.Stop()", "its id\n\t\t_ = c.cmd", "./integration/mcp", "EscapesDieOnCancellation"},
	{"no sampled limit", "internal/supervisor/ending/survey.go", "m.Kill(report.OOM)", "", "./internal/supervisor", "LongOrders"},
	{"shared pages counted many times", "internal/backend/survey_linux.go", "exact || forked[s.PID] || f.Shared > 0", "exact && !exact", "./integration/diagnosis", "SharedPagesCountOnce/subreaper"},
	{"vfork counted twice", "internal/backend/survey_linux.go", "case !s.Execed && hasParent", "case false && hasParent", "./integration/diagnosis", "VforkDoesNotDoubleMemory"},
	{"a hook with no limit", "internal/supervisor/ending/hook.go", "m.enter(hooking, m.policy.BeforeStop)", "m.enter(hooking, 1<<60)", "./internal/supervisor", "EveryOrder"},
	{"a hook that is not called off", "internal/supervisor/hook_unix.go", "defer context.AfterFunc(ctx, func() { lease.Close() })()", "", "./integration/diagnosis", "HookDoesNotShareTheGrace"},
	{"arguments always shown", "internal/supervisor/describe.go", "Args: withArgs ||", "Args: true ||", "./integration/diagnosis", "TimeoutLeadsWithTheCause"},
	{"no covers", "internal/sandbox/isolate/guard_linux.go", "err = c.cover(cover)", "continue", "./integration/sandbox", "TestHide$"},
	{"parents not pinned", "internal/sandbox/isolate/guard_linux.go", "range pins.Paths {", "range pins.Paths[:0] {", "./integration/sandbox", "TestDenyWrite"},
	{"hard links not protected", "internal/sandbox/deny_linux.go", "names > 1 {", "names > 99 {", "./integration/sandbox", "TestDenyWrite"},
	{"no last look after a lost guard", "internal/supervisor/finish.go", "\tw.checkProtected()\n", "", "./integration/sandbox", "SandboxEndsWithItsGuard"},
	{"any .git file trusted", "internal/sandbox/git/repository_linux.go", "return submoduleTree(repo.GitDir, settings) == repo.Root", "return len(settings) >= 0", "./integration/sandbox", "NoWiderWorkspace"},
	{"a secret forgotten", "internal/sandbox/protect/judge_linux.go", "} else if remembers && !open {", "} else if false {", "./integration/sandbox", "SecretsAtAnyDepth"},
	{"root's /proc uncovered", "internal/sandbox/isolate/tools_linux.go", "if !owner {", "if true {", "./integration/sandbox", "OrdinaryTools"},
	{"a writable policy", "internal/settings/workload.go", "w.box.DenyWrite = append(w.box.DenyWrite, glob.Quote(w.policy))", "_ = glob.Quote", "./integration/sandbox", "PolicyFile"},
	{"covers left writable", "internal/sandbox/isolate/guard_linux.go", "unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV", "unix.MOUNT_ATTR_NODEV", "./integration/sandbox", "TestDenyWrite"},
	{"denials dropped in silence", "internal/sandbox/prepare_linux.go", "policy.protects = layout.needsMounts(machine.NoNamespaces == nil)", "", "./integration/sandbox", "DenialsNeedNamespaces"},
	{"--chdir opens its directory", "internal/settings/workload.go", `w.box.Workspace = cmp.Or(w.box.Workspace, ".")`, "", "./integration/sandbox", "ChdirGrantsNothing"},
	{"/tmp not bounded", "internal/sandbox/isolate/mount_linux.go", "if m.Size > 0 {", "if false {", "./integration/sandbox", "TmpIsPrivateInEveryLayout"},
	{"Git's hooks writable", "internal/sandbox/git/survey_linux.go", `s.trust(hooks)`, "", "./integration/sandbox", "ProfileProtects"},
	{"a spoilt repository passed over", "internal/sandbox/git/repository_linux.go", `outer == nil && exists(dir+"/.git")`, "false", "./integration/sandbox", "NoWiderWorkspace"},
	{"a home as the workspace", "internal/sandbox/profile/resolve_linux.go", "if f.tooWide(dir) {", "if false {", "./integration/sandbox", "NoWiderWorkspace"},
	{"every variable passed", "internal/sandbox/protect/tables.go", "return !slices.Contains(passed, name)", "return name == passed[0][:0]", "./integration/sandbox", "EverySandboxProtects"},
	{"a pulled setting undone", "internal/sandbox/guard/look_linux.go", "if in.git.Fetched(c.Path) {", "if false {", "./integration/sandbox", "APulledSetting"},
	{"protected paths applied", "internal/sandbox/layer/apply_linux.go", "c.Conflict || c.Protected", "c.Conflict", "./integration/sandbox", "OverlayRefuses"},
	{"an overlay that writes through", "internal/sandbox/overlay_linux.go", "Kind: wire.Layered, Target: l.workspace, Source: dir", "Kind: wire.Writable, Target: l.workspace, Source: l.workspace", "./integration/sandbox", "TestOverlay$"},
	{"a refreshed index in conflict", "internal/sandbox/layer/index_linux.go", "sum.Write(rest[modeAt : modeAt+4])", "sum.Write(rest[:hashAt])", "./internal/sandbox/layer", "IndexStampFollows"},
	{"a mounted overlay not locked", "internal/sandbox/isolate/layer_linux.go", "unix.LOCK_SH|unix.LOCK_NB", "unix.LOCK_UN", "./integration/sandbox", "OverlayKeepsProtectionsAndOneUser"},
	{"conflicts applied", "internal/sandbox/layer/apply_linux.go", "c.Conflict || c.Protected", "c.Protected", "./integration/sandbox", "OverlayRefuses"},
	{"a pattern needs no dot", gateway + "rule/rule.go", `CutPrefix(r.Host, "*")`, `CutPrefix(r.Host, "*.")`, network, "ForbiddenServer/by_a_name_that_ends"},
	{"server names unread", gateway + "link_linux.go", " || to.port == rule.HTTPSPort", "", network, "ForbiddenServer/by_a_forged_server"},
	{"only the first Host read", gateway + "inspect/http.go", "r.upgrades && c.Switched()", "first", network, "ForbiddenServer/by_a_forged_Host"},
	{"any answer from DNS followed", gateway + "outside_linux.go", `objection == ""`, `objection != "?"`, network, "AnswerThatChanges"},
	{"search domains tried", gateway + "outside_linux.go", `host += "."`, `host += ""`, network, "DNSCarriesNothingOut"},
	{"UDP routed", gateway + "inside/route_linux.go", "rule(unix.RTM_DELRULE, 0, 0, nil)", "nil", network, "UDPStaysClosed"},
	{"the init's channel inherited", gateway + "inside/setup_linux.go", "F_DUPFD_CLOEXEC", "F_DUPFD", network, "InheritsNoSocket"},
	{"no half-close", gateway + "pump_linux.go", "closeWrite(p.to)", "p.to.Close()", network, "ClosesItsHalf"},
	{"last bytes dropped", gateway + "gateway_linux.go", "question.Finish && g.deliver", "false && g.deliver", network, "LastBytes"},
	{"a secret sent to any host", gateway + "intercept/request_linux.go", "case !x.rules.Sends(secret.Name, x.host, x.port):", "case false:", network, "SecretGoesNowhereElse"},
	{"echoes not scrubbed", gateway + "intercept/request_linux.go", " ModifyResponse: x.scrubResponse,", "", network, "EchoedSecret"},
	{"pushes not judged", gateway + "intercept/request_linux.go", "len(x.rules.Refs) > 0 && mayPush(r)", "false", network, "PushesOnlyToAllowedRefs"},
	{"one connection too many", gateway + "delivery_linux.go", "len(ls.open) >= ls.most", "len(ls.open) > ls.most", network, "ConnectionsAreBounded"},
	{"the proxy's password inherited", "internal/sandbox/prepare_linux.go", "network.WithoutProxy(p.Env)", "p.Env", network, "BehindAProxy"},
	{"the proxy's password restarted", "internal/host/name.go", "network.WithoutProxy(naming.Env)", "naming.Env", network, "BehindAProxy"},
	{"a given-up kill taken for success", "internal/supervisor/finish.go", "if !w.machine.Empty() {", "if false {", "./internal/supervisor", "EveryOrder"},
	{"the loop waits for its host", "internal/supervisor/supervisor.go", "s.outbox.Add(func() { _ = s.lease.Send(notice) })", "_ = s.lease.Send(notice)", "./internal/supervisor", "EveryOrder"},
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
