package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/gateway"
	"github.com/contain/contain/internal/gateway/network"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// privacy is what a host has of a private workload, or of the private job that its command runs in.
type privacy struct {
	wire.PrivateJob
	plan    *wire.Namespaces // nil for a command in a job
	gateway wire.Companion
}

// planPrivate comes before anything that makes a temporary directory.
func (r *run) planPrivate(c *config.Config) (_ *wire.Namespaces, companions []wire.Companion, err error) {
	if r.job != nil && r.job.Private != nil {
		r.private = &privacy{PrivateJob: *r.job.Private}
	}
	if c.Private == nil {
		return nil, nil, nil
	}
	p := &privacy{plan: &wire.Namespaces{}, gateway: wire.Companion{Role: gateway.Role, Name: "network gateway"}}
	r.private = p
	p.gateway.Gateway, err = network.PlanPrivate(c, p.plan)
	if p.Offers = p.plan.Offers; errors.Is(err, syscall.EADDRINUSE) && isLive(c.Name) {
		err = fmt.Errorf("cannot register %s: %w", c.Name, registry.ErrNameInUse) // another port would not help
	}
	if err == nil {
		err = r.planPrivateFiles(c, p.plan)
	}
	p.Tmp, p.Published = p.plan.Tmp, p.plan.Published
	return p.plan, []wire.Companion{p.gateway}, err
}

// privateNotifyPath returns where a private workload can reach its service manager, or else nothing.
func (r *run) privateNotifyPath(c *config.Config) (string, error) {
	if r.private == nil || c.Env.Get("NOTIFY_SOCKET") == "" {
		return "", nil
	}
	dir, err := r.makeTempDir(c)
	return dir + "/notify", err
}

// launched lets go of what the companions have their own copies of.
func (p *privacy) launched() {
	if p != nil && p.plan != nil {
		p.gateway.Close()
		p.plan.Offered.Close()
	}
}

func (p *privacy) close() {
	if p != nil {
		p.Offers.Close()
	}
}

// Dial and Inside implement [ready.Network], so that probes reach the workload's own localhost.
func (p *privacy) Dial(ctx context.Context, port int) (net.Conn, error) {
	return network.DialPrivate(ctx, p.Offers, port)
}

func (p *privacy) Inside(port int) int { return portInside(p.Published, port) }

// portInside returns the port that the caller means, who may name a published one by its number outside.
func portInside(published []report.PublishedPort, port int) int {
	i := slices.IndexFunc(published, func(p report.PublishedPort) bool { return p.Outside == port })
	if i < 0 || slices.ContainsFunc(published, func(p report.PublishedPort) bool { return p.Inside == port }) {
		return port
	}
	return published[i].Inside
}

// planPrivateFiles makes what is to stand for /tmp and /var/tmp, and finds what must show through.
func (r *run) planPrivateFiles(c *config.Config, p *wire.Namespaces) error {
	store, err := r.makeDirIn("/var/tmp") // which is on disk, where /tmp may not be
	if err != nil {
		if store, err = r.makeDirIn(os.TempDir()); err != nil {
			return err
		}
	}
	var covered []string
	for i, name := range []string{"/tmp", "/var/tmp", "/dev/shm"} {
		dir, err := filepath.EvalSymlinks(name)
		if err != nil || slices.Contains(covered, dir) {
			continue
		}
		m := wire.Mount{Kind: wire.Memory, Target: dir}
		if name != "/dev/shm" {
			m.Kind, m.Source = wire.Writable, filepath.Join(store, strings.ReplaceAll(name[1:], "/", "-"))
			if err := errors.Join(os.Mkdir(m.Source, 0o700), os.Chmod(m.Source, fs.ModeSticky|fs.ModePerm)); err != nil {
				return err
			}
		}
		if covered, p.Mounts = append(covered, dir), append(p.Mounts, m); i == 0 {
			p.Tmp = m.Source
		}
	}
	shared, err := sharedPaths(c, covered)
	for _, name := range shared {
		m := wire.Mount{Kind: wire.Writable, Target: name, Source: name}
		if target, err := os.Readlink(name); err == nil {
			m.Kind, m.Source = wire.Link, target
		}
		p.Mounts = append(p.Mounts, m)
	}
	for _, name := range []string{"TMPDIR", "TMP", "TEMP"} {
		if dir := filepath.Clean(c.Env.Get(name)); topEntry(covered, dir) != "" {
			p.Dirs = append(p.Dirs, dir)
		}
	}
	return err
}

// sharedPaths lists what the workload is to see of the covered directories. None is beneath another.
func sharedPaths(c *config.Config, covered []string) (shared []string, err error) {
	dir := c.Dir
	if dir == "" {
		dir, _ = os.Getwd() // one with no name is inherited
	}
	needed := append(filepath.SplitList(c.Env.Get("PATH")), dir, c.Path)
	if c.Path != "" && !filepath.IsAbs(c.Path) {
		needed = append(needed, filepath.Join(dir, c.Path))
	}
	if c.BeforeStop != "" {
		needed = append(needed, c.From)
	}
	if c.Service != nil {
		leader, _ := serviceLeader(c) // planService tells of a failure
		needed = append(needed, leader)
		for _, pattern := range c.Service.Watch {
			fixed, _ := glob.Split(pattern)
			needed = append(needed, fixed)
		}
	}
	for _, name := range []string{"HOME", "XDG_RUNTIME_DIR", "SSH_AUTH_SOCK", "CONTAIN_STATE_DIR"} {
		needed = append(needed, c.Env.Get(name))
	}
	for _, name := range needed {
		if resolved, err := filepath.EvalSymlinks(name); err == nil && filepath.IsAbs(name) {
			shared = append(shared, topEntry(covered, filepath.Clean(name)), topEntry(covered, resolved))
		}
	}
	for _, name := range c.Private.Share {
		resolved, err := filepath.EvalSymlinks(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", config.Name("Private.Share"), err)
		} else if slices.Contains(covered, resolved) {
			return nil, fmt.Errorf("%s: %s cannot be both shared and private; name what is in it", config.Name("Private.Share"), name)
		}
		shared = append(shared, resolved, filepath.Clean(name))
	}
	slices.Sort(shared)
	all := slices.Compact(shared)
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		return topEntry(covered, name) == "" || topEntry(all, name) != ""
	}), nil
}

// topEntry returns the entry of one of dirs that is name or holds it, or else nothing.
func topEntry(dirs []string, name string) string {
	for _, dir := range dirs {
		if rest, ok := strings.CutPrefix(name, dir+"/"); ok && dir != "" {
			first, _, _ := strings.Cut(rest, "/")
			return dir + "/" + first
		}
	}
	return ""
}

// makeDirIn makes a new directory, which the supervisor will remove.
func (r *run) makeDirIn(root string) (string, error) {
	dir := filepath.Join(root, scratchName())
	r.link.claim(wire.Claim{TempDir: dir})
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", fmt.Errorf("make a temporary directory: %w", err)
	}
	return dir, nil
}

func scratchName() string { return fmt.Sprintf("contain-%016x", rand.Uint64()) }

// makeSharedDir makes a new directory in a private /tmp, and a link by which the host finds it at the same path.
func (r *run) makeSharedDir() (string, error) {
	link := "/tmp/" + scratchName()
	dir := r.private.outside(link)
	r.link.claim(wire.Claim{TempDir: dir, Link: link})
	if err := cmp.Or(os.Mkdir(dir, 0o700), os.Symlink(dir, link)); err != nil {
		return "", fmt.Errorf("make a temporary directory: %w", err)
	}
	return link, nil
}

// outside returns the real path of a directory that makeScratchDir has made.
func (p *privacy) outside(dir string) string {
	if p == nil {
		return dir
	}
	return filepath.Join(p.Tmp, filepath.Base(dir))
}
