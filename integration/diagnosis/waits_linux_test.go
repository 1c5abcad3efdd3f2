package diagnosis

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
)

// hangs has one process for each way to hang, named after it.
const hangs = `
def pipe(use, other):
    def work():
        ends = os.pipe()
        child("holder", lambda: (os.close(ends[1 - other]), hang()))
        os.close(ends[other]); use(ends[1 - other])
    return work
def poll(fd): p = select.poll(); p.register(fd, select.POLLIN); p.poll()
def epoll(fd): p = select.epoll(); p.register(fd, select.EPOLLIN); p.register(os.pipe()[0], select.EPOLLIN); p.poll()
def own(): os.read(os.pipe()[0], 1)
def lock(take, file):
    def work():
        child("locker", lambda: (take(os.open(file, os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX), publish(file), hang()))
        expect(file + ".pid"); take(os.open(file, os.O_RDWR), fcntl.LOCK_EX)
    return work
def inherited():
    def taker():
        fcntl.flock(os.open("c", os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX); child("heir")
    os.waitpid(child("taker", taker), 0); fcntl.flock(os.open("c", os.O_RDWR), fcntl.LOCK_EX)
def unix():
    a, b = socket.socketpair(); child("peer", lambda: (a.close(), hang())); b.close(); a.recv(1)
def tcp():
    s = socket.create_server(("127.0.0.1", 0))
    child("client", lambda: (socket.create_connection(s.getsockname()), hang())); s.accept()[0].recv(1)
def threads():
    l = threading.Lock(); l.acquire(); t = threading.Thread(target=l.acquire); t.start(); t.join()
def shared():
    m = mmap.mmap(-1, 4096); s = ctypes.byref(ctypes.c_char.from_buffer(m)); c = ctypes.CDLL(None)
    c.sem_init(s, 1, 0); c.sem_wait(s)
def spin():
    os.nice(5)
    while True: pass
child("read", pipe(lambda fd: os.read(fd, 1), 1))
child("write", pipe(lambda fd: os.write(fd, bytes(1 << 21)), 0))
child("poll", pipe(poll, 1))
child("select", pipe(lambda fd: select.select([fd], [], []), 1))
child("epoll", pipe(epoll, 1))
child("own", own)
child("stdin", lambda: os.read(0, 1))
child("fifo", lambda: (os.mkfifo("f"), open("f")))
child("flock", lock(fcntl.flock, "a"))
child("record", lock(fcntl.lockf, "b"))
child("inherited", inherited)
child("unix", unix)
child("tcp", tcp)
child("accept", lambda: socket.create_server(("127.0.0.1", 0)).accept())
child("terminal", lambda: os.read(os.openpty()[1], 1))
child("threads", threads)
child("shared", shared)
child("signal", signal.pause)
child("spin", spin)
name("parent"); os.waitpid(child("timer"), 0)
`

func TestTreeNamesEachWait(t *testing.T) {
	const pid, held = ` \(pid \d+\)`, `a pipe that holder \(pid \d+\) holds open$`
	want := map[string]string{
		"read": "^waits for " + held, "poll": "^waits for " + held, "select": "^waits for " + held, "epoll": "^waits for " + held,
		"write":     "^waits to write to " + held,
		"own":       "^waits for a pipe that own" + pid,
		"stdin":     `^waits for a pipe that .* \(pid \d+, outside the workload\) holds open$`,
		"fifo":      "named pipe to be opened",
		"flock":     "^waits for a lock on a file that locker" + pid + " holds$",
		"record":    "^waits for a lock on a file that locker" + pid + " holds$",
		"inherited": `^waits for a lock on a file that heir \(pid \d+, escaped\) holds$`,
		"unix":      "^waits for a socket connected to peer" + pid + "$",
		"tcp":       "^waits for a socket connected to client" + pid + ` at 127\.0\.0\.1:\d+$`,
		"accept":    `^waits for a connection on 127\.0\.0\.1:\d+$`,
		"terminal":  "input from the terminal", "threads": "only for its own threads", "shared": "lock in shared memory",
		"signal": "^waits for a signal$", "spin": "^is spinning", "timer": "^waits for a timer$",
		"parent": "^waits for a child: timer" + pid + "$",
	}
	if os.Geteuid() == 0 { // the workload's user cannot see this process's end
		want["stdin"] = "^waits for a pipe$"
	}
	for _, backend := range []string{"subreaper", "pgroup"} {
		t.Run(backend, func(t *testing.T) {
			r := prepare(t, []string{"--name", "hung", "--backend", backend}, script(t, hangs)...)
			_, err := r.cmd.StdinPipe()
			testbed.Check(t, err)
			r.start()
			var wrong []string
			defer func() {
				if wrong != nil {
					t.Error(strings.Join(wrong, "\n"))
				}
			}()
			testbed.Await(t, "each wait to be named", func() bool {
				var w named.Workload
				json.Unmarshal([]byte(r.ask("tree", "--json", "hung")), &w)
				got := map[string]string{}
				for _, p := range w.Processes {
					if p.WaitsFor != nil && p.Memory != nil && *p.Memory > 0 && p.Args == nil {
						got[p.Name] = p.WaitsFor.String()
					}
				}
				wrong = nil
				for name, pattern := range want {
					if !regexp.MustCompile(pattern).MatchString(got[name]) {
						wrong = append(wrong, fmt.Sprintf("%s: %q", name, got[name]))
					}
				}
				return wrong == nil
			})
			// A look has 0.8 s, and on a busy machine may leave processes out.
			shows := func(wait string, args ...string) (table string) {
				testbed.Await(t, "a table with "+wait, func() bool { table = r.ask(args...); return strings.Contains(table, wait) })
				return table
			}
			wantText(t, shows("waits only for its own threads", "tree", "hung"), "MEMORY")
			wantText(t, shows("a lock on "+r.Path("a"), "tree", "--show-args", "hung"), python+" -c")
			r.cmd.Process.Signal(syscall.SIGTERM)
			r.wait(-int(syscall.SIGTERM))
		})
	}
}

func TestTimeoutLeadsWithTheCause(t *testing.T) {
	t.Parallel()
	const secret = "100.271828"
	for _, showArgs := range []bool{false, true} {
		t.Run(fmt.Sprint("args=", showArgs), func(t *testing.T) {
			t.Parallel()
			flags := fmt.Sprintf("--idle-timeout %s --show-args=%t --summary summary.md --timeline t.json --events events", margin, showArgs)
			r := begin(t, flags, "sh", "-c", "(setsid sleep "+secret+" &) | cat").wait(124)
			lines := strings.Split(r.stderr, "\n")
			if !regexp.MustCompile(`^contain: cat \(pid \d+(: cat)?\) waits for a pipe that sleep \(pid \d+, escaped\) holds open$`).MatchString(lines[0]) {
				t.Errorf("it said: %s", r.stderr)
			}
			wantText(t, lines[len(lines)-1], "sh was idle for "+margin+"; ended 3 processes")
			wantText(t, r.read("summary.md"), "was ended for being idle", "escaped) holds open`")
			for _, file := range []string{"stderr", "report.json", "summary.md", "t.json", "events"} {
				if strings.Contains(r.read(file), secret) != showArgs {
					t.Errorf("%s is wrong about the arguments:\n%s", file, r.read(file))
				}
			}
		})
	}
}

func TestHolderOutsideTheWorkload(t *testing.T) {
	t.Parallel()
	r := prepare(t, []string{"--timeout", margin}, "cat").asCaller()
	_, err := r.cmd.StdinPipe()
	testbed.Check(t, err)
	wantText(t, r.start().wait(124).stderr, fmt.Sprintf("(pid %d, outside the workload)", os.Getpid()))
}

func TestFiguresNeedNoController(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"auto", "subreaper", "pgroup"} {
		r := prepare(t, []string{"--backend", backend}, script(t, `os.waitpid(child("big", lambda: b"x" * (60 << 20)), 0)`)...).asCaller().start().wait(0)
		usage := r.report.Usage
		if usage.MaxRSS == nil || *usage.MaxRSS < 60<<20 || *usage.MaxRSS > 120<<20 || r.report.Sampled != nil || r.report.Top != nil {
			t.Errorf("%s: %s", backend, r.read("report.json"))
		}
		_, err := os.ReadFile("/proc/pressure/cpu")
		if inCgroup := slices.Contains([]string{"cgroup", "systemd"}, string(r.report.Backend)); (usage.Pressure != nil) != (inCgroup && err == nil) {
			t.Errorf("%s: pressure is %+v", r.report.Backend, usage.Pressure)
		}
	}
}
