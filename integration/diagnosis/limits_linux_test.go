package diagnosis

import (
	"slices"
	"testing"

	"github.com/contain/contain/report"
)

func onEachBackend(t *testing.T, test func(t *testing.T, flags string)) {
	t.Parallel()
	for _, backend := range []string{"subreaper", "pgroup"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			test(t, "--sampled-limits --backend "+backend)
		})
	}
}

func TestSampledMemoryLimit(t *testing.T) {
	onEachBackend(t, func(t *testing.T, flags string) {
		// Neither passes the limit alone, and neither heeds TERM.
		r := begin(t, flags+" --memory 100M --grace 1h", script(t, `
signal.signal(signal.SIGTERM, signal.SIG_IGN)
def hog(): os.setsid(); kept = b"x" * (70 << 20); publish("hog"); hang()
child("hog", hog); publish("leader"); expect("grow"); kept = b"x" * (40 << 20); hang()`)...)
		r.Await("leader")
		hog := r.Await("hog")
		r.Tell("grow")
		wantText(t, r.wait(137).stderr, "ran out of memory at its limit of 100 MiB (sampled at ", "the largest process was hog (pid")
		s := r.report.Sampled
		if r.report.Reason != report.OOM || r.report.Guarantees.LimitsEnforced || !slices.Equal(s.Limits, []string{"memory"}) ||
			s.Largest.PID != hog.PID || *s.MemoryPeak <= 100<<20 || *s.ProcessesPeak != 2 || r.report.Usage.MemoryPeak != nil {
			t.Error(r.read("report.json"))
		}
	})
}

func TestSharedPagesCountOnce(t *testing.T) {
	onEachBackend(t, func(t *testing.T, flags string) {
		// Nine processes have 60 MiB between them, and a file's pages that do not count.
		// One more waits between vfork and exec, in its parent's memory. Then they stay until the timeout.
		r := begin(t, flags+" --memory 100M --grace 0 --idle-timeout "+margin, script(t, `
private, shared = hold(30), mmap.mmap(-1, 30 << 20)
for part in private: shared.write(part); talk()
with open(sys.executable, "rb") as f: files = [mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ) for _ in range(8)]
def touch(): [m.find(b"nowhere in it", 0) for m in [shared] + files]; hang()
for _ in range(8): child("sharer", touch); talk()
os.mkfifo("never")
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 9, "never", os.O_RDONLY, 0)])`)...).wait(124)
		if s := r.report.Sampled; *s.MemoryPeak < 30<<20 || *s.MemoryPeak > 100<<20 || r.report.TreeCount != 10 {
			t.Error(r.read("report.json"))
		}
	})
}

func TestVforkDoesNotDoubleMemory(t *testing.T) {
	t.Parallel()
	r := begin(t, "--sampled-limits --backend subreaper --memory 100M --grace 0 --idle-timeout "+margin, script(t, `
kept = hold(70); os.mkfifo("never")
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 9, "never", os.O_RDONLY, 0)])`)...).wait(124)
	if s := r.report.Sampled; *s.MemoryPeak < 70<<20 || *s.ProcessesPeak != 2 {
		t.Error(r.read("report.json"))
	}
}

func TestSampledProcessLimit(t *testing.T) {
	onEachBackend(t, func(t *testing.T, flags string) {
		r := begin(t, flags+" --pids 5", script(t, `
child("other", lambda: (publish("other"), hang())); expect("grow")
for _ in range(4): threading.Thread(target=hang).start()`)...)
		r.Await("other")
		r.Tell("grow")
		wantText(t, r.wait(137).stderr, "too many processes and threads for its sampled limit of 5")
		if r.report.Reason != report.PIDs || r.report.Guarantees.LimitsEnforced || !slices.Equal(r.report.Sampled.Limits, []string{"pids"}) {
			t.Error(r.read("report.json"))
		}
	})
}

func TestSamplingIsOfferedAndNeverAssumed(t *testing.T) {
	t.Parallel()
	wantText(t, begin(t, "--backend subreaper --memory 1G", "true").wait(125).stderr, "--sampled-limits")
	wantText(t, begin(t, "--backend subreaper --memory 1G --cpus 1 --sampled-limits", "true").wait(125).stderr, "cannot limit")
	wantText(t, begin(t, "--sampled-limits", "true").wait(125).stderr, "no effect without a limit")

	// Whichever this machine gives, the report must say.
	r := begin(t, "--memory 1G --sampled-limits", "true").wait(0)
	if sampled := r.report.Sampled != nil; sampled == r.report.Guarantees.LimitsEnforced {
		t.Error(r.read("report.json"))
	} else if sampled {
		wantText(t, r.ask("doctor"), "--sampled-limits")

	}
}
