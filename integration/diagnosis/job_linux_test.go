package diagnosis

import (
	"syscall"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestStepsOfAJob(t *testing.T) {
	t.Parallel()
	const idle = "echo $$ >l; mv l leader.pid; exec sleep 100"
	hog := append([]string{"exec", "--sampled-limits", "--memory=50M", "job", "--"}, script(t, `kept = b"x" * (80 << 20); hang()`)...)
	t.Run("plain", func(t *testing.T) {
		r := begin(t, "--name job --backend subreaper", "sh", "-c", idle)
		r.Await("leader")
		wantText(t, r.ask(hog...), "ran out of memory at its limit of 50 MiB (sampled")
		wantText(t, r.ask("exec", "--timeout=50ms", "--before-stop=echo seen $CONTAIN_PIDS | wc -w", "--summary=s.md", "--timeline=t.json", "job", "sleep", "100"), "2\n", "timed out")
		wantText(t, r.read("s.md"), "`sleep` timed out")
		wantText(t, r.read("t.json"), "stop (SIGTERM)")
		r.ask("exec", "--summary=lost.md", "--timeout="+margin, "job", "sh", "-c", "exec >&- 2>&-; trap 'kill -KILL $PPID; exit' TERM; sleep 100 & wait")
		wantText(t, r.read("lost.md"), "`sh` lost its supervisor")
		r.cmd.Process.Signal(syscall.SIGTERM)
		r.wait(-int(syscall.SIGTERM))
	})
	t.Run("isolated", func(t *testing.T) {
		r := begin(t, "--name job --pid-namespace", "sh", "-c", "touch up; exec sleep 100")
		testbed.Await(t, "the job to start", func() bool { return r.Has("up") })
		wantText(t, r.ask(hog...), "ran out of memory at its limit of 50 MiB (sampled")
		wantText(t, r.ask("exec", "--timeout=50ms", "--summary=s.md", "--timeline=t.json", "job", "sleep", "100"), "timed out")
		wantText(t, r.read("s.md"), "`sleep` timed out")
		wantText(t, r.read("t.json"), "stop (SIGTERM)")
		wantText(t, r.ask("exec", "--timeout=50ms", "--before-stop=echo seen $CONTAIN_PIDS | wc -w", "job", "sleep", "100"), "2\n", "timed out")
		r.cmd.Process.Signal(syscall.SIGTERM)
		r.wait(-int(syscall.SIGTERM))
	})
}
