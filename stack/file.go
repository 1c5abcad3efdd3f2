package stack

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/glob"
)

// Schema returns the JSON Schema of contain.toml.
func Schema() []byte { return settings.StackSchema() }

// A plan is a stack's file, read and checked.
type plan struct {
	*settings.Stack
	text  []byte
	apart map[string]bool // the services that have a network of their own
}

func (s *Stack) read() (*plan, error) {
	const limit = 1<<20 + 1 // the parser refuses that much
	if runtime.GOOS == "windows" {
		return nil, config.Unsupported("Windows cannot run a stack, since it cannot ask one process alone to stop")
	} else if info, err := os.Stat(s.File); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", s.File)
	}
	file, err := os.Open(s.File)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, limit))
	if err != nil {
		return nil, err
	}
	p, err := s.parse(text)
	if err != nil {
		return nil, err
	}
	return p, s.check(p)
}

func (s *Stack) parse(text []byte) (p *plan, err error) {
	p = &plan{text: text, apart: map[string]bool{}}
	if !s.isProcfile() {
		p.Stack, err = settings.ParseStack(s.File, s.dir(), text)
	} else if p.Stack, err = settings.ParseProcfile(s.File, text); err == nil {
		err = s.addForemanVariables(p)
	}
	return p, err
}

func (s *Stack) isProcfile() bool { return !strings.HasSuffix(s.File, ".toml") }

// addForemanVariables gives the services of a Procfile its .env, and each a PORT and a PS.
func (s *Stack) addForemanVariables(p *plan) error {
	var shared []settings.Value
	table := settings.Table()
	if file := filepath.Join(s.dir(), ".env"); isFile(file) { // it may be a directory of Python's
		shared = []settings.Value{{Setting: settings.Find(table, "env-file"), Text: file}}
	}
	w, err := settings.Apply(&contain.Cmd{Variables: contain.Variables{Verbatim: true}}, settings.Library, shared)
	if err != nil {
		return err
	}
	text := cmp.Or(config.Env(w.Environ()).Get("PORT"), "5000")
	port, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || port < 0 || port > 65535 {
		return fmt.Errorf("PORT is %.20q in .env or in the environment, and must be the number of a port", text)
	}
	env := settings.Find(table, "env")
	for i, service := range p.Services {
		p.Services[i].Values = append(slices.Clip(shared),
			settings.Value{Setting: env, Text: "PORT=" + strconv.Itoa(port+100*i)}, settings.Value{Setting: env, Text: "PS=" + service.Name + ".1"})
	}
	return nil
}

func isFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

// check refuses bad settings before anything starts. A program need not exist yet, since a task may build it.
func (s *Stack) check(p *plan) error {
	if err := registry.CheckName(s.Name); err != nil || strings.Contains(s.Name, ".") {
		return cmp.Or(err, fmt.Errorf("invalid name %q: a stack's has no '.'", s.Name))
	}
	whole, err := s.own(context.Background(), p)
	if err == nil {
		err = whole.Validate()
	}
	if err != nil {
		return settings.Locate(err, s.File, "", p.Whole, nil)
	}
	for _, service := range p.Services {
		cmd, err := s.command(context.Background(), service)
		if err == nil {
			cmd.Err, p.apart[service.Name] = nil, cmd.Private != nil || (cmd.Sandbox != nil && !cmd.Sandbox.HostNetwork)
			err = cmp.Or(registry.CheckName(cmd.Name), cmd.Validate())
		}
		if err != nil {
			return settings.Locate(err, s.File, service.Name+": ", service.Values, service.Place)
		}
	}
	return nil
}

// command returns the workload of a service or task.
func (s *Stack) command(ctx context.Context, service settings.Service) (*contain.Cmd, error) {
	cmd := blank(ctx)
	cmd.Name, cmd.Dir, cmd.Detach = s.Workload(service.Name), s.dir(), true
	cmd.Variables.Verbatim = s.isProcfile()
	w, err := settings.Apply(cmd, settings.Start, service.Values)
	if err != nil {
		return nil, err
	}
	if box := cmd.Sandbox; box != nil { // it must not rewrite the rules of its next start
		box.Workspace, box.DenyWrite = s.dir(), append(box.DenyWrite, glob.Quote(s.File))
	}
	if service.Args != nil {
		return cmd, w.SetCommand(service.Args)
	}
	line, missing := shellLine(cmd, service.Line)
	if missing != "" {
		cmd.Path, cmd.Args, cmd.Err = missing, []string{missing}, &contain.Error{Name: missing, Err: contain.ErrNotFound}
		return cmd, nil
	}
	return cmd, w.SetCommand([]string{"/bin/sh", "-c", line})
}

// blank returns a Cmd that ends with ctx, and has no program yet.
func blank(ctx context.Context) *contain.Cmd {
	cmd := contain.CommandContext(ctx, "")
	cmd.Args, cmd.Err = nil, nil
	return cmd
}

// endless is the grace of what only waits for services, each of which has a grace of its own.
const endless = 365 * 24 * time.Hour

// own returns the stack's own workload.
func (s *Stack) own(ctx context.Context, p *plan) (*contain.Cmd, error) {
	cmd, err := s.inRole(ctx, leading)
	if err != nil {
		return nil, err
	}
	cmd.Name, cmd.Detach = s.Name, true
	if _, err := settings.Apply(cmd, settings.Start, p.Whole); err != nil {
		return nil, err
	}
	cmd.Grace, cmd.StopTarget = endless, contain.StopLeader
	return cmd, nil
}

// digest changes when settings do, or a file that they are read from. It
// goes by such a file's size and time, since its contents may be secret.
func digest(values []settings.Value, command ...string) string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q", command)
	for _, v := range values {
		fmt.Fprintf(sum, "%s=%q", v.Name, v.Text)
		if v.Name != "env-file" && v.Name != "policy" && v.Name != "resources" {
			continue
		} else if info, err := os.Stat(v.Text); err == nil {
			fmt.Fprint(sum, info.Size(), info.ModTime().UnixNano())
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:12])
}

// choose returns the named services with all that they come after. No name stands for every one.
func (p *plan) choose(names []string) ([]settings.Service, error) {
	if len(names) == 0 {
		return p.Services, nil
	}
	var chosen []settings.Service
	seen := map[string]bool{}
	for queue := slices.Clone(names); len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if seen[name] {
			continue
		}
		i := slices.IndexFunc(p.Services, func(s settings.Service) bool { return s.Name == name })
		if i < 0 {
			return nil, p.Unknown(name)
		}
		seen[name], chosen, queue = true, append(chosen, p.Services[i]), append(queue, p.Services[i].After...)
	}
	return chosen, nil
}
