package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/cmd/contain/internal/screen"
	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
	"github.com/contain/contain/stack"
)

const upHelp = `
The services are those of the nearest contain.toml, or else Procfile. Each starts as
soon as those in its "after" are ready. If the stack is running, only what is missing
or has changed is started. Ctrl-C stops everything in order, and a second kills it.

Example of contain.toml, whose other keys are the flags of "contain start":
  [services.db]
  command = "postgres -D data"
  ready-port = [5432]
  ready-cmd = "pg_isready"

  [services.web]
  command = "npm start"
  after = ["db"]

Inside the project, ps, logs, exec, restart, stop and the others take a service's name.
The exit status is 125 if the file is refused, or a service fails.
`

func upCommand() command {
	return command{
		name:    "up",
		args:    "[SERVICE...]",
		summary: "Run a project's services, from contain.toml or a Procfile",
		help:    upHelp,
		define: func(flags *pflag.FlagSet) action {
			detach := flags.BoolP("detach", "d", false, "return when all is ready, and leave it running")
			schema := flags.Bool("schema", false, "only print the JSON Schema of contain.toml")
			return func(services []string) (status, error) {
				if *schema {
					return 0, show(string(stack.Schema()))
				}
				return up(stack.Options{Services: services, Detach: *detach})
			}
		},
	}
}

func up(options stack.Options) (status, error) {
	s, err := stack.Find(".")
	if err != nil {
		return 0, err
	}
	names, err := s.Services()
	if err != nil {
		return 0, err
	}
	manager := os.Getenv("NOTIFY_SOCKET")
	os.Unsetenv("NOTIFY_SOCKET") // no service may speak for the stack

	console := newConsole(names)
	defer console.close()
	in := catchInterrupts(console)
	options.Events, options.Hurry = console.event, in.hurry.Done()
	options.Output = func(service string, line []byte) {
		if err := console.line(service, line); err != nil {
			in.stop(err)
		}
	}
	if err = s.Up(in.ctx, options); err == nil {
		published, _ := s.Published(in.ctx) // Wait tells of a stack that has gone
		for _, port := range published {
			console.tell(screen.Bold, address(port))
		}
		if !options.Detach {
			live, _ := named.Names(named.NamesOptions{}) // failing that, it says nothing
			if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(live, s.Workload(name)) }) {
				console.tell(screen.Bold, "all is up; Ctrl-C stops it")
			}
			notify(manager, "READY=1")
			if err = s.Wait(in.ctx); in.ctx.Err() != nil {
				notify(manager, "STOPPING=1")
				err = s.Down(in.hurry)
			}
		}
	}
	sig, interrupted := errors.AsType[interrupt](context.Cause(in.ctx))
	if err != nil && (!interrupted || err.Error() != sig.Error()) {
		console.tell(screen.Red, strings.TrimPrefix(err.Error(), "contain: "))
		return statusFailed, nil
	} else if interrupted {
		return -status(sig), nil
	}
	return 0, context.Cause(in.ctx)
}

func address(port report.PublishedPort) string {
	return fmt.Sprintf("port %d is at http://localhost:%d", port.Inside, port.Outside)
}

// notify tells systemd, if that is what listens at socket.
func notify(socket, state string) {
	if conn, err := net.Dial("unixgram", socket); err == nil {
		_, _ = conn.Write([]byte(state)) // it then gives up on the unit by itself
		conn.Close()
	}
}

// An interrupt is the signal that stopped a stack.
type interrupt syscall.Signal

func (i interrupt) Error() string { return syscall.Signal(i).String() }

// interrupts turns the first signal into the end of ctx, and a further Ctrl-C or TERM into that of hurry.
type interrupts struct {
	ctx, hurry context.Context
	stop       context.CancelCauseFunc
}

func catchInterrupts(console *console) (in interrupts) {
	var hurry context.CancelFunc
	in.ctx, in.stop = context.WithCancelCause(context.Background())
	in.hurry, hurry = context.WithCancel(context.Background())
	caught := make(chan os.Signal, 4)
	for _, sig := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(caught, sig)
		}
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // to get the error of the write instead
	go func() {
		first, _ := (<-caught).(syscall.Signal)
		began := time.Now()
		console.tell(screen.Bold, "stopping; press Ctrl-C again to kill")
		in.stop(interrupt(first))
		// A wrapper such as npm passes on the Ctrl-C that this process has had already.
		const echo = 200 * time.Millisecond
		for sig := range caught {
			if sig != syscall.SIGHUP && time.Since(began) >= echo {
				break
			}
		}
		hurry()
		console.abandon()
	}()
	return in
}

// A console prints the services' lines on the standard output, and news of them on the
// standard error. A reader that has stopped holds up neither the news nor a hurried exit.
type console struct {
	out, errOut screen.Screen
	names       []string
	width       int
	colours     *regexp.Regexp

	lines, news chan string
	broken      chan error
	abandoned   chan struct{}
	writing     sync.WaitGroup
	told        chan struct{}
}

func newConsole(names []string) *console {
	c := &console{
		out: screen.Of(os.Stdout), errOut: screen.Of(os.Stderr), names: names, colours: regexp.MustCompile(`\x1b\[[0-9;]*m`),
		lines: make(chan string, 256), news: make(chan string, 1<<13), broken: make(chan error, 1), abandoned: make(chan struct{}), told: make(chan struct{}),
	}
	for _, name := range names {
		c.width = max(c.width, len(name))
	}
	go func() {
		for out := bufio.NewWriter(os.Stdout); ; {
			line := <-c.lines
			_, err := out.WriteString(line)
			if len(c.lines) == 0 {
				err = out.Flush()
			}
			if err != nil && len(c.broken) == 0 {
				c.broken <- err
			}
			c.writing.Done()
		}
	}()
	go func() {
		for text := <-c.news; text != ""; text = <-c.news {
			fmt.Fprint(os.Stderr, text)
		}
		close(c.told)
	}()
	return c
}

// line keeps a service's colours, and none of its other commands for the terminal.
func (c *console) line(service string, line []byte) error {
	palette := []screen.Style{"36", "33", "32", "35", "34", "96", "93", "92", "95", "94"}
	i := slices.Index(c.names, service)
	if i < 0 { // a later up has added it
		i, c.names, c.width = len(c.names), append(c.names, service), max(c.width, len(service))
	}
	text := string(line[bytes.LastIndexByte(line, '\r')+1:]) // what is left of a progress bar
	if c.out.Colour && c.colours.MatchString(text) {
		codes := append(c.colours.FindAllString(text, -1), "\x1b[0m")
		parts := c.colours.Split(text, -1)
		for i := range parts {
			parts[i] = printable.Strip(parts[i]) + codes[i]
		}
		text = strings.Join(parts, "")
	} else {
		text = printable.Strip(text)
	}
	c.writing.Add(1)
	select {
	case c.lines <- c.out.Paint(palette[i%len(palette)], fmt.Sprintf("%-*s |", c.width, service)) + " " + text + "\n":
	case <-c.abandoned:
		c.writing.Done()
	}
	select {
	case err := <-c.broken:
		return err
	default:
		return nil
	}
}

func (c *console) event(e stack.Event) {
	styles := map[stack.EventKind]screen.Style{stack.Ready: screen.Green, stack.Late: screen.Yellow, stack.Failed: screen.Red}
	c.tell(cmp.Or(styles[e.Kind], screen.Faint), e.Message)
}

// tell prints a message, whose first line has the style.
func (c *console) tell(style screen.Style, message string) {
	lines := strings.Split(message, "\n")
	for i := range lines {
		lines[i] = printable.Strip(lines[i])
	}
	lines[0] = c.errOut.Paint(style, "contain: "+lines[0])
	select {
	case c.news <- strings.Join(lines, "\n") + "\n":
	default: // nobody has read the last thousands
	}
}

func (c *console) abandon() { close(c.abandoned) }

func (c *console) close() {
	written := make(chan struct{})
	go func() {
		c.writing.Wait()
		close(written)
		c.news <- ""
	}()
	select {
	case <-written:
	case <-c.abandoned:
	}
	select {
	case <-c.told:
	case <-time.After(stderrPatience):
	}
}

func downCommand() command {
	return command{
		name:    "down",
		summary: "Stop a project's services",
		help:    "Each service is stopped once those that come after it have gone. When contain exits, all of their processes are dead, or the status is 125. The logs stay.",
		define: func(flags *pflag.FlagSet) action {
			kill := flags.Bool("kill", false, "skip the stop signals and the graces")
			return func(args []string) (status, error) {
				s, err := stack.Find(".")
				if err := cmp.Or(noArguments("down", args), err); err != nil {
					return 0, err
				}
				ctx, hurry := context.WithCancel(context.Background())
				defer hurry()
				if *kill {
					hurry()
				}
				return 0, s.Down(ctx)
			}
		},
	}
}

const unitHelp = `
The unit is active once every service is ready, and stops them in order. It has your present PATH.

Example:
  contain unit >~/.config/systemd/user/shop.service
  systemctl --user enable --now shop
`

func unitCommand() command {
	return command{
		name:    "unit",
		summary: "Print a systemd unit that runs a project's services",
		help:    unitHelp,
		define: func(flags *pflag.FlagSet) action {
			system := flags.Bool("system", false, "print one for /etc/systemd/system, which runs them as you")
			return func(args []string) (status, error) {
				s, err := stack.Find(".")
				program, programErr := os.Executable()
				if err := cmp.Or(noArguments("unit", args), err, programErr); err != nil {
					return 0, err
				}
				unit, err := s.Unit(program, *system)
				if err != nil {
					return 0, err
				}
				return 0, show(unit)
			}
		},
	}
}

func restartService(s *stack.Stack, service string) status {
	if err := s.Restart(context.Background(), service); err != nil {
		say("contain: " + printable.Strip(strings.TrimPrefix(err.Error(), "contain: ")) + "\n")
		return statusFailed
	}
	return 0
}

// project is the stack of the working directory, or nil.
var project = sync.OnceValue(func() *stack.Stack {
	s, _ := stack.Find(".") // most directories have none
	return s
})

// projectWorkloads lists the project's services that have a record.
func projectWorkloads() []string {
	s := project()
	if s == nil {
		return nil
	}
	names, _ := named.Names(named.NamesOptions{IncludeEnded: true}) // then there is none
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, s.Workload("")) })
}

// projectStart returns when the project's stack began, or nil if it is not among the live workloads.
func projectStart(workloads []named.Workload) *time.Time {
	for _, w := range workloads {
		if s := project(); s != nil && w.Name == s.Name && w.State != named.Ended {
			return w.Started
		}
	}
	return nil
}

// concernsProject reports whether someone in a project that has been up since then wants to see w.
func concernsProject(w named.Workload, since time.Time) bool {
	s, _ := stack.Of(w.Name)
	switch {
	case s == nil:
		return w.State != named.Ended
	case s.Name != project().Name:
		return w.State == named.Lost
	case w.State != named.Ended:
		return true
	}
	done := w.Report.Reason == report.Exit && outcome.OfEnding(w.Report, w.FailLeftovers) == 0
	return !done && w.Ended != nil && w.Ended.After(since)
}

// resolve returns the workload that a name on the command line stands for.
func resolve(name string) string {
	if s := project(); s != nil {
		return s.Resolve(name)
	}
	return name
}

func resolveAll(names []string) []string {
	for i, name := range names {
		names[i] = resolve(name)
	}
	return names
}

// shortName is the inverse of resolve.
func shortName(workload string) string {
	if s := project(); s != nil {
		if name, ours := strings.CutPrefix(workload, s.Name+"."); ours && s.Resolve(name) == workload {
			return name
		}
	}
	return workload
}
