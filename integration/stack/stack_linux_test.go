package stack_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/contain/contain/integration/gauntlet"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/stack"
)

// ordered notes each step in the file "order". The later one is slow to stop, so a wrong order shows.
const ordered = `
[services.db]
command = "echo db >>order; exec fixture . on INT [ exec /bin/sh -c 'echo db-stopped >>order' ] publish db say listening hang"
ready-log = "listening"
stop-signal = "INT"
stop-target = "leader"

[tasks.migrate]
command = "echo migrate >>order"
after = ["db"]

[services.web]
command = "echo web >>order; exec fixture . on TERM [ exec /bin/sh -c 'sleep 0.1; echo web-stopped >>order' ] publish web say serving hang"
ready-log = "serving"
after = ["migrate"]
`

func (p *project) wantOrder(want string) {
	p.t.Helper()
	if got := strings.Join(strings.Fields(testbed.Read(p.t, p.Path("order"))), " "); got != want {
		p.t.Errorf("the order was %q, want %q", got, want)
	}
}

// TestEndings has a service make each escape of the gauntlet, and ends the stack in each way.
func TestEndings(t *testing.T) {
	inBoth(t, func(t *testing.T, top string) {
		for _, ending := range []string{"down", "Ctrl-C", "closed terminal", "SIGKILL", "SIGKILL after joining"} {
			t.Run(ending, func(t *testing.T) {
				p := newProject(t, "")
				program := "g" + filepath.Base(filepath.Dir(p.Dir))
				program = program[max(0, len(program)-12):]
				testbed.Check(t, os.Symlink(testbed.Fixture(t), p.Path(program)))
				file, escapes := top+ordered, []string{}
				for name, script := range gauntlet.Scripts() {
					name = strings.ReplaceAll(name, " ", "_")
					escapes = append(escapes, name)
					testbed.Check(t, os.Mkdir(p.Path(name), 0o777))
					file += fmt.Sprintf("[services.%s]\ngrace = 0.2\ncommand = %q\n", name, "./"+program+" "+p.Path(name)+" "+script+" hang")
					t.Cleanup(func() { p.Tell(name + "/enough") })
				}
				p.write("contain.toml", file)
				if ending == "SIGKILL after joining" {
					p.must("up -d")
				}
				up := p.command("up")
				terminal, err := pty.Start(up)
				testbed.Check(t, err)
				t.Cleanup(func() { _, _ = up.Process.Kill(), terminal.Close() })
				_ = testbed.Within(t, "all to be up", func() error {
					for shown, buffer := "", make([]byte, 4096); !strings.Contains(shown, "all is up"); {
						n, err := terminal.Read(buffer)
						if shown += string(buffer[:n]); err != nil {
							t.Errorf("up has ended: %s", shown)
							break
						}
					}
					return nil
				})
				p.Await("db")
				p.Await("web")
				for _, name := range escapes {
					testbed.Await(t, name, func() bool { return p.Has(name + "/escapee.pid") })
					if !locked(p.Path(name + "/lock")) {
						t.Fatalf("%s is not alive before the ending", name)
					}
				}
				switch ending {
				case "down":
					p.must("down")
				case "Ctrl-C":
					_, _ = terminal.WriteString("\x03")
				case "closed terminal":
					terminal.Close()
				default:
					testbed.Check(t, up.Process.Kill())
				}
				if ending != "down" {
					_ = testbed.Within(t, "up to exit", up.Wait)
				}
				if strings.HasPrefix(ending, "SIGKILL") {
					testbed.Await(t, "the stack to end", func() bool { return len(p.live()) == 0 })
				}
				p.AssertGone()
				for _, name := range escapes {
					if locked(p.Path(name + "/lock")) {
						t.Errorf("%s is left", name)
					}
				}
				for s := range procfs.All() {
					if s.Name == program {
						t.Errorf("process %d is left", s.PID)
					}
				}
				if left := p.live(); len(left) > 0 {
					t.Errorf("%s is left", left[0].Name)
				}
				p.wantOrder("db migrate web web-stopped db-stopped")
				if ending == "down" {
					testbed.Check(t, testbed.Within(t, "up to exit", up.Wait))
				}
			})
		}
	})
}

func locked(name string) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	defer syscall.Flock(int(file.Fd()), syscall.LOCK_UN) //nolint:errcheck // it may not be held
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil
}

func TestSecondInterruptHurries(t *testing.T) {
	inBoth(t, func(t *testing.T, top string) {
		for _, ready := range []string{"", `ready-log = "never"`} {
			p := newProject(t, top+"[services.deaf]\ncommand = 'fixture . on TERM [ touch asked ] publish deaf hang'\ngrace = 100\n"+ready)
			up := p.foreground()
			deaf := p.Await("deaf")
			testbed.Check(t, up.Process.Signal(syscall.SIGTERM))
			testbed.Await(t, "the stop signal", func() bool { return p.Has("asked") })
			if deaf.Exited() {
				t.Fatal("it had no grace")
			}
			host := p.Watch("up", up.Process.Pid)
			testbed.Await(t, "up to exit", func() bool {
				host.Signal(syscall.SIGTERM)
				return host.Exited()
			})
			_ = up.Wait()
			p.AssertGone()
		}
	})
}

func TestSecondUp(t *testing.T) {
	inBoth(t, func(t *testing.T, top string) {
		extra := "[services.extra]\ncommand = 'fixture . publish extra hang'\nenv-file = '.env'\n"
		p := newProject(t, top+ordered+extra)
		p.write(".env", "KEY=first-secret\n")
		p.must("up -d migrate")
		p.wantOrder("db migrate")
		p.must("up -d", "db is already running", "migrate has already succeeded")
		db, web, first := p.Await("db"), p.Await("web"), p.Await("extra")

		p.write(".env", "KEY=the-second-secret\n")
		second := p.again("extra", func() { p.must("up -d") })
		p.must("exec extra printenv KEY", "the-second-secret")
		if !first.Gone() || web.Exited() {
			t.Error("want only the service whose variables have changed to be replaced")
		}
		_ = filepath.WalkDir(p.state, func(name string, _ os.DirEntry, _ error) error {
			if text, _ := os.ReadFile(name); strings.Contains(string(text), "second-secret") {
				t.Errorf("%s has a value from the env file", name)
			}
			return nil
		})

		p.write("contain.toml", top+strings.Replace(ordered, "echo migrate", "echo remigrate", 1))
		p.must("stop web")
		p.again("web", func() { p.must("up -d") })
		if !second.Gone() || db.Exited() {
			t.Error("want only the service that has left the file to be stopped")
		}
		p.write("contain.toml", "this is [broken")
		p.expect(125, "up -d", "contain.toml:1")
		p.must("down")
		p.AssertGone()
		p.wantOrder("db migrate web web-stopped remigrate web web-stopped db-stopped")
		p.expect(125, "restart web", "its stack is down")

		p.write("contain.toml", top+ordered)
		p.must("up -d migrate", "migrate has succeeded after")
	})
}

func TestNames(t *testing.T) {
	inBoth(t, func(t *testing.T, top string) {
		file := top + "[services.web]\ncommand = 'fixture . pwd publish web hang'\n"
		a := newProject(t, file)
		b := a.checkout(file)
		a.must("up -d")
		b.must("up -d")
		first, other := a.Await("web"), b.Await("web")
		testbed.Check(t, os.MkdirAll(a.Path("src/deep"), 0o755))
		logs := a.command("logs", "web")
		logs.Dir = a.Path("src/deep")
		if _, out := a.finish(logs); out != a.Dir {
			t.Errorf("the log is %q, want %q", out, a.Dir)
		}
		b.must("exec web pwd", b.Dir)
		a.must("ps web", "\nweb ")
		second := a.again("web", func() { a.must("restart web") })

		a.must("start --name web -- fixture . publish namesake hang")
		namesake := a.Await("namesake")
		a.must("stop web")
		if !first.Gone() || !namesake.Gone() || second.Exited() {
			t.Error("want the workload with the very name to win")
		}
		a.must("down")
		if !second.Gone() || other.Exited() {
			t.Error("want down to stop its own checkout's service alone, though that was restarted")
		}
		third := a.again("web", func() { a.must("up -d") })
		a.must("stop web")
		if !third.Gone() {
			t.Error("a namesake that had ended before still hides the service")
		}
	})
}

func TestForeground(t *testing.T) {
	inBoth(t, func(t *testing.T, top string) {
		p := newProject(t, top+`
[services.a]
command = 'printf "\033[2Jrun $$\nprompt> "; exec fixture . publish a await exit say bye exit 3'
[services.longer]
command = ["fixture", ".", "say", "hello", "await", "exit"]
`)
		up := p.foreground()
		first := p.Await("a")
		p.awaitPrinted("a      | prompt>")
		p.awaitPrinted("all is up")
		second := p.again("a", func() { p.must("restart a") })
		p.awaitPrinted(fmt.Sprint("a      | run ", second.PID))
		p.Tell("exit")
		_ = testbed.Within(t, "up to exit with its last service", up.Wait)
		out := p.printed()
		wantAll(t, out, "longer | hello", "bye", "a exited with status 3", "these failed: a")
		if n := strings.Count(out, fmt.Sprint("| run ", first.PID)); n != 1 || strings.Contains(out, "\033") || up.ProcessState.ExitCode() != 125 || len(p.live()) > 0 {
			t.Errorf("%v; the first run's line was printed %d times", up.ProcessState, n)
		}
	})
}

func TestProcfile(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.write("Procfile", "# two\r\nweb: echo $PS $PORT $WORD; exec fixture . publish web hang\r\n\r\nclock:echo $PS $PORT; exec fixture . publish clock hang\r\n")
	p.write(".env", "PORT=7000\nWORD=\"two words\"\n")
	p.foreground()
	p.awaitPrinted("web   | web.1 7000 two words")
	p.awaitPrinted("clock | clock.1 7100")
	p.Await("web")
	p.Await("clock")
	p.must("down")
	p.AssertGone()
}

// What is wanted is what foreman 0.87 gives.
func TestProcfileTakesValuesAsTheyAre(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.write("Procfile", `web: printf '[%s]' "$A" "$B" "$C" "$D" "$E"; echo; exec fixture . publish web hang`+"\n")
	p.write(".env", "# five\nA=pa$$WORD #1\nB='$A' \nC=\"say \\\"$A\\\"\"\nD='a\\b'\n#E=off\n")
	const want = `[pa$$WORD #1]['$A' ][say "$A"][a\b][]`
	p.must("up --detach")
	p.Await("web")
	p.again("web", func() { p.must("restart web") })
	p.must("down")
	if log := p.must("logs web"); strings.Count(log, want) != 2 {
		t.Errorf("want %s before and after the restart, in:\n%s", want, log)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	const good = "[services.db]\ncommand = 'touch started'\n[services.web]\ncommand = 'true'\n"
	for _, c := range []struct{ name, text, want string }{
		{"contain.toml", good + "after = ['bd']", `contain.toml:5: after: there is no service or task "bd"; the names are db, web`},
		{"contain.toml", good + "after = ['migrat']\n[tasks.migrate]\ncommand = 'true'", "contain.toml:5: after: there is no service or task \"migrat\"; did you mean migrate?"},
		{"contain.toml", good + "after = ['x']\n[tasks.x]\ncommand = 'true'\nafter = ['web']", "contain.toml:8: this is a cycle: web after x after web"},
		{"contain.toml", good + "ready_prot = 1", `contain.toml:5: unknown key "ready_prot"; did you mean ready-port?`},
		{"contain.toml", good + "[service.x]\ncommand = 'true'", `contain.toml:5: unknown key "service"; did you mean services?`},
		{"contain.toml", good + "restart = 'often'", `contain.toml:5: restart = "often"`},
		{"contain.toml", good + "keep-input-open = true", "contain.toml:5: web: --keep-input-open has no effect without --pty"},
		{"contain.toml", good + "[tasks.x]\nrestart = 'always'", "contain.toml:6: restart cannot be set for a task"},
		{"contain.toml", good + "[tasks.x]\ngrace = 1", "contain.toml:5: x needs a command"},
		{"contain.toml", good + "[tasks.web]\ncommand = 'true'", "contain.toml:5: the name web is already used at"},
		{"contain.toml", "publish = [3000]\n" + good, "contain.toml:1: --publish has no effect without"},
		{"contain.toml", "private = true\n" + good + "publish = [3000]", "contain.toml:6: the services share one localhost, so move publish to the top"},
		{"contain.toml", good + "working_dir = 'web'", `contain.toml:5: unknown key "working_dir"; did you mean chdir?`},
		{"contain.toml", "", "contain.toml:1: there is no service"},
		{"Procfile", "db: touch started\nweb npm start", "Procfile:2: want a name, a colon and a command"},
		{"Procfile", "db: touch started\nweb: npm start\x00", "Procfile:2: this has a NUL byte"},
		{"Procfile", "db: touch started\nmy web: npm start", `Procfile:2: invalid name "my web"`},
	} {
		p := newProject(t, "")
		p.write(c.name, c.text)
		p.expect(125, "up -d", c.want)
		if p.Has("started") {
			t.Errorf("something was started for %q", c.text)
		}
	}
	newProject(t, good).expect(125, "up wev", "did you mean web?")
}

func TestSaysWhy(t *testing.T) {
	const waiters = "\n[tasks.seed]\ncommand = 'true'\nafter = ['api']\n[services.web]\ncommand = 'true'\nafter = ['seed']\n"
	t.Parallel()
	held, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Check(t, err)
	t.Cleanup(func() { held.Close() })
	_, taken, _ := net.SplitHostPort(held.Addr().String())
	free := testbed.FreePort(t, "127.0.0.1")
	for name, c := range map[string]struct {
		keys string
		want []string
	}{
		"another port": {
			"command = 'fixture . say starting occupy " + free + " hang'\nready-port = 1\nready-timeout = 3",
			[]string{"api is still not ready after 1.5s", "api was not ready after 3s", "listens on 127.0.0.1:" + free, "    starting"},
		},
		"input": {
			"command = 'echo Password:; read answer'\npty = true\nkeep-input-open = true\nready-log = 'welcome'\nready-timeout = 3",
			[]string{"waits for input; to answer it: contain attach api", "    Password:"},
		},
		"a port that is held": {
			"command = 'fixture . occupy " + taken + " hang'\nready-log = 'serving'",
			[]string{"before it was ready", "address already in use", "port " + taken + " is held by ", fmt.Sprintf("(pid %d)", os.Getpid())},
		},
		"no program":               {"command = ['no-such-program']", []string{"api cannot start: no-such-program: command not found"}},
		"no program for the shell": {"command = 'A=b no-such-program $A'", []string{"api cannot start: no-such-program: command not found"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, "[services.api]\n"+c.keys+waiters)
			t.Log(p.expect(125, "up -d", append(c.want, "waiting for it: seed, web")...))
			if left := p.live(); len(left) > 0 {
				t.Errorf("%s is left", left[0].Name)
			}
		})
	}
	t.Run("a task", func(t *testing.T) {
		p := newProject(t, strings.Replace(ordered, "echo migrate >>order", "echo no such table; exit 4", 1))
		p.expect(125, "up -d", "migrate exited with status 4", "waiting for it: web", "    no such table")
		p.Await("db") // it is left for the next try, but not by an up in the foreground
		p.expect(125, "up", "migrate exited with status 4")
		p.AssertGone()
	})
}

// TestHolderIsSoughtInside has a private service fail after up, on a port whose number the machine uses too.
func TestHolderIsSoughtInside(t *testing.T) {
	t.Parallel()
	testbed.NeedSandbox(t)
	held, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Check(t, err)
	defer held.Close()
	_, port, _ := net.SplitHostPort(held.Addr().String())
	p := newProject(t, strings.ReplaceAll(`private = true
[services.first]
command = "fixture . occupy PORT hang"
ready-port = PORT
[services.second]
command = "fixture . await go occupy PORT hang"
`, "PORT", port))
	p.foreground()
	p.awaitPrinted("all is up")
	p.Tell("go")
	p.awaitPrinted("is held by")
	wantAll(t, p.printed(), "of the service first")
	p.must("down")
}

func TestNothingIsSaidToBeUpOnceAllHasEnded(t *testing.T) {
	p := newProject(t, "[tasks.once]\ncommand = 'true'\n")
	if out := p.must("up", "once has succeeded"); strings.Contains(out, "all is up") {
		t.Errorf("nothing is running, but up printed:\n%s", out)
	}
}

// TestAfterACrash is what a developer sees of services that have died since up, and how they come back.
func TestAfterACrash(t *testing.T) {
	inBoth(t, func(t *testing.T, top string) {
		p := newProject(t, top+`
[tasks.build]
command = "echo built; sleep 0.1; test ! -e broken"
[services.plain]
command = "fixture . say hello await crash exit 3"
[services.watched]
command = "fixture . publish watched await crash exit 4"
watch = "*.js"
`)
		other := p.checkout(top + "[services.elsewhere]\ncommand = 'sleep 100'")
		other.must("up -d")
		p.must("up -d")
		p.Await("watched")
		p.Tell("crash")
		p.expect(3, "wait plain")
		testbed.Await(t, "the watched service to wait", func() bool { return strings.Contains(p.must("logs watched"), "waiting for a change") })
		if out := p.must("ps", "\nplain ", "ended (", "between runs"); strings.Contains(out, "elsewhere") || strings.Contains(out, "\nbuild") {
			t.Errorf("ps has another checkout's service, or a task that has succeeded:\n%s", out)
		}
		p.must("ps --all", "elsewhere")
		p.must("logs", "build   | built", "plain   | hello")

		testbed.Check(t, os.Remove(p.Path("crash")))
		p.again("watched", func() { p.must("up -d", "plain has started", "watched has started") })
		p.must("up -d", "watched is already running")
		p.write("broken", "")
		p.expect(125, "restart build", "build exited with status 1")

		p.must("down")
		p.must("up -d watched")
		p.expect(125, "restart plain", "no part of the running stack")
	})
}

func TestLogKeepsItsBound(t *testing.T) {
	t.Parallel()
	p := newProject(t, "log-limit = '256K'\n[services.flood]\ncommand = 'yes $(seq -s- 50) | head -c 4000000; echo; echo finished; exec sleep 100'")
	p.foreground()
	p.awaitPrinted("flood | finished")
	var size int64
	testbed.Check(t, filepath.Walk(p.state, func(_ string, info os.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return nil
	}))
	if size > 512<<10 {
		t.Errorf("the state directory holds %d bytes", size)
	}
	p.must("down")
}

func TestSandboxedService(t *testing.T) {
	t.Parallel()
	testbed.NeedSandbox(t)
	p := newProject(t, "[tasks.boxed]\nsandbox = true\ncommand = 'touch made && ! touch contain.toml && ! touch ../boxed'\n[tasks.open]\ncommand = 'touch ../open'\n")
	testbed.Check(t, os.Mkdir(p.Path("sub"), 0o755))
	up := p.command("up", "-d")
	up.Dir = p.Path("sub")
	if status, out := p.finish(up); status != 0 || !p.Has("made") || !p.Has("../open") || p.Has("../boxed") {
		t.Errorf("status %d: %s", status, out)
	}
}

func TestPackage(t *testing.T) {
	for _, top := range []string{"", "timeout = 100\n"} { // the second has them run inside the stack's workload
		p := newProject(t, top+strings.ReplaceAll(ordered, "fixture", testbed.Fixture(t)))
		t.Setenv("CONTAIN_STATE_DIR", p.state)
		s, err := stack.Find(p.Dir)
		testbed.Check(t, err)
		var lines []string
		testbed.Check(t, s.Up(testbed.Context(t), stack.Options{Output: func(service string, line []byte) { lines = append(lines, service+": "+string(line)) }}))
		p.Await("db")
		p.Await("web")
		p.must("logs "+s.Workload("web"), "serving")
		testbed.Check(t, s.Down(context.Background()))
		p.AssertGone()
		p.wantOrder("db migrate web web-stopped db-stopped")
		slices.Sort(lines)
		if !slices.Equal(lines, []string{"db: listening", "web: serving"}) {
			t.Errorf("the output was %q", lines)
		}
	}
}
