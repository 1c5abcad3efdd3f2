package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sandbox/profile"
	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
)

// systemPaths may be read wherever they exist. Of /var and /run, which hold
// services' data and sockets, there is only what programs need in order to run.
func systemPaths() []string {
	return []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys",
		"/nix/store", "/gnu/store", "/run/current-system", "/etc/resolv.conf", "/etc/localtime",
	}
}

// harmlessDevices may be read and written. /dev/tty is the sandbox's own terminal, if it has one.
func harmlessDevices() []string {
	return []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
}

type access int

const (
	readable access = iota
	device
	writable
)

// An opening is a file or tree that the workload may use.
type opening struct {
	path   string // absolute, and free of symbolic links
	access access
	dir    bool
	named  bool   // the caller asked for this very path
	layer  string // for a cache, the name of the layer that takes the workload's changes
}

// A layout is the part of the file system that a policy opens.
type layout struct {
	dir       string
	workspace string
	openings  []opening
	links     map[string]string // the symbolic links on the way to them, and their texts
	followed  int               // how many dangling links reach has followed

	home    *profile.Home // may be nil
	private []profile.Kept
	places  []string // where tools keep their files

	defaults
	denials
	sharesTmp bool // /tmp is the machine's, or read-only
	tmpSize   int64
	warnings  []string
}

// newLayout opens what policy does. mounts says that there is a mount namespace.
func newLayout(policy Policy, mounts bool) (*layout, error) {
	l := &layout{links: map[string]string{}, tmpSize: policy.TmpSize}
	cwd, err := syscall.Getwd()
	if err != nil {
		return nil, fmt.Errorf("the sandbox needs the working directory: %w", err)
	}
	if l.dir, _, err = l.resolve(cwd, cmp.Or(policy.Dir, ".")); err != nil {
		return nil, fmt.Errorf("working directory %q: %w", policy.Dir, err)
	}
	if l.workspace, err = l.open(cwd, cmp.Or(policy.Workspace, l.dir), writable); err != nil {
		return nil, fmt.Errorf("workspace %q: %w", policy.Workspace, err)
	}
	if policy.Dir == "" { // shells go by $PWD, which may lead here through links
		if pwd, err := os.Getwd(); err == nil && pwd != cwd {
			_, _, _ = l.resolve(cwd, pwd)
		}
	}
	for _, named := range []struct {
		paths  []string
		access access
		verb   string
	}{{policy.Read, readable, "read"}, {policy.Write, writable, "write"}} {
		for _, path := range named.paths {
			if _, err := l.open(cwd, path, named.access); err != nil {
				return nil, fmt.Errorf("cannot let the sandbox %s %q: %w", named.verb, path, err)
			}
			l.openings[len(l.openings)-1].named = true
		}
	}
	if err := l.openProfile(policy.found); err != nil {
		return nil, err
	}
	l.openHome(policy.found.Home)
	for _, path := range harmlessDevices() {
		_, _ = l.open("/", path, device)
	}
	if err := account.As(policy.user.Attributes(), l.findMachineSecrets); err != nil {
		return nil, err
	}
	if mounts {
		l.openSystem(os.Getenv("HOME"), policy.home())
	} else { // Landlock cannot take a file away, but it can open all the others
		l.openSystem(append([]string{os.Getenv("HOME"), policy.home()}, l.machineSecrets...)...)
	}
	// A program that cannot be found is for exec to report.
	if program, mode, err := l.resolve(l.dir, policy.Program); err == nil && mode.IsRegular() {
		l.openings = append(l.openings, opening{path: program, access: readable})
	}
	if !l.exposes(l.dir, wire.Hidden) && l.dir != "/tmp" {
		return nil, remedy.For(fmt.Errorf("the working directory %q is outside the sandbox", l.dir), "open it with "+config.Name("Sandbox.Read")+" or "+config.Name("Sandbox.Write"))
	}
	return l, nil
}

// protect takes away what policy denies, and what every sandbox protects.
func (l *layout) protect(policy Policy, mounts bool) error {
	cwd, err := syscall.Getwd()
	if err != nil {
		return err
	}
	if err := l.findDefaultsAs(policy, mounts); err != nil {
		return err
	}
	hide, denyWrite := l.exceptNamed(policy.found)
	// A restart outside runs what it finds there.
	if path, _ := (&layout{links: map[string]string{}}).reach("/", policy.Descriptions); policy.Descriptions != "" && l.exposes(path, wire.Frozen) {
		if err := os.MkdirAll(policy.Descriptions, 0o700); err != nil {
			return fmt.Errorf("state directory: %w", err)
		}
		denyWrite = append(denyWrite, glob.Quote(policy.Descriptions))
	}
	if err := l.deny(cwd, slices.Concat(policy.Hide, hide), slices.Concat(policy.DenyWrite, denyWrite)); err != nil {
		return err
	}
	l.coverGit()
	l.warnOfIdleReads()
	return nil
}

func (l *layout) openProfile(found profile.Settings) error {
	l.warnings = append(l.warnings, found.Warnings...)
	for _, path := range found.Read {
		_, _ = l.open("/", path, readable) // it is only opened if it exists
	}
	for _, path := range found.Write {
		if _, err := l.open("/", path, writable); err != nil {
			return fmt.Errorf("cannot let the sandbox write %q: %w", path, err)
		}
	}
	if found.Cache == "" {
		return nil
	}
	if _, err := l.open("/", found.Cache, writable); err != nil {
		return fmt.Errorf("cannot open the cache %q: %w", found.Cache, err)
	}
	l.openings[len(l.openings)-1].named = true
	return nil
}

// exceptNamed returns the patterns for what is protected unasked, less the very paths that the caller has opened.
func (l *layout) exceptNamed(found profile.Settings) (hide, denyWrite []string) {
	hide, denyWrite = slices.Clone(found.Hide), slices.Clone(found.DenyWrite)
	for _, path := range l.hide {
		hide = append(hide, glob.Quote(path))
	}
	for _, path := range l.freeze {
		denyWrite = append(denyWrite, glob.Quote(path))
	}
	for _, o := range l.openings {
		pattern := glob.Quote(o.path)
		same := func(p string) bool { return p == pattern }
		if o.named && slices.Contains(hide, pattern) {
			hide, denyWrite = slices.DeleteFunc(hide, same), append(denyWrite, pattern)
		}
		if o.named && o.access == writable {
			denyWrite = slices.DeleteFunc(denyWrite, same)
		}
	}
	return hide, denyWrite
}

func (l *layout) open(from, name string, a access) (string, error) {
	path, mode, err := l.resolve(from, name)
	if err == nil {
		l.openings = append(l.openings, opening{path: path, access: a, dir: mode.IsDir()})
	}
	return path, err
}

func (l *layout) openSystem(homes ...string) {
	var closed []string
	for _, home := range slices.Compact(homes) {
		// System accounts have these for want of a home.
		if home, _ = filepath.EvalSymlinks(home); !slices.Contains([]string{"/usr/bin", "/usr/sbin", "/usr/games"}, home) {
			closed = append(closed, home)
		}
	}
	for _, name := range systemPaths() {
		if path, mode, err := l.resolve("/", name); err == nil {
			l.openAround(opening{path: path, access: readable, dir: mode.IsDir()}, closed)
		}
	}
}

// openAround adds o, less any home directory that lies inside it, as /opt/app or /usr/home/me does.
func (l *layout) openAround(o opening, homes []string) {
	if !slices.ContainsFunc(homes, func(home string) bool { return home != o.path && glob.Beneath(home, o.path) }) {
		l.openings = append(l.openings, o)
		return
	}
	l.listed = append(l.listed, o.path)
	entries, _ := os.ReadDir(o.path)
	for _, entry := range entries {
		path := filepath.Join(o.path, entry.Name())
		if text, err := os.Readlink(path); err == nil {
			l.links[path] = text
		} else if !slices.Contains(homes, path) {
			l.openAround(opening{path: path, access: readable, dir: entry.IsDir()}, homes)
		}
	}
}

// resolve is [filepath.EvalSymlinks] from a directory, but it keeps the links
// that it follows, so that name can mean the same inside the sandbox.
func (l *layout) resolve(from, name string) (path string, mode fs.FileMode, err error) {
	const maxLinks = 40 // as in the kernel
	if name == "" {
		return "", 0, syscall.ENOENT
	}
	path, mode = from, fs.ModeDir
	for followed := 0; name != ""; {
		if name[0] == '/' {
			path = "/"
		}
		if !mode.IsDir() {
			return "", 0, syscall.ENOTDIR
		}
		element, rest, _ := strings.Cut(strings.TrimLeft(name, "/"), "/")
		next := filepath.Join(path, element)
		name = strings.TrimLeft(rest, "/")
		info, err := os.Lstat(next)
		if err != nil {
			return "", 0, errors.Unwrap(err)
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			path, mode = next, info.Mode()
			continue
		}
		text, err := os.Readlink(next)
		if err != nil {
			return "", 0, errors.Unwrap(err)
		}
		if followed++; followed > maxLinks {
			return "", 0, syscall.ELOOP
		}
		l.links[next], name = text, text+"/"+name
	}
	return path, mode, nil
}

// holes returns the protections that a writable path defeats by including the
// files through which the kernel is controlled.
func (l *layout) holes(mounts []procfs.Mount) []Gap {
	var holes []Gap
	for _, m := range mounts {
		var defeated Protection
		switch m.Type {
		case "cgroup", "cgroup2":
			defeated = Cgroup
		case "proc", "sysfs":
			defeated = Privileges
		default:
			continue
		}
		for _, o := range l.openings {
			if o.access == writable && (glob.Beneath(m.Point, o.path) || glob.Beneath(o.path, m.Point)) {
				holes = append(holes, Gap{defeated, fmt.Sprintf("the writable path %q overlaps %q", o.path, m.Point)})
			}
		}
	}
	return holes
}
