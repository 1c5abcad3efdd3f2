package profile

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sandbox/git"
	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/internal/sys/glob"
)

// A finder gathers the Settings.
type finder struct {
	Settings
	user  *account.Account // the workload's, or nil if that is the caller
	env   []string         // the workload's
	given []string         // the other paths that the caller lets it write, free of symbolic links
	home  string           // as the caller spells it; may be empty
	homes []string         // free of symbolic links
	store string           // the directory that keeps what lasts between runs; may be empty

	common   string // the repository's common Git directory; may be empty
	means    Means
	projects []string // where to look for a project's manifest
}

// Resolve applies the named profile to the repository in which dir lies, or else to dir.
// env is the workload's environment, and write the other paths that it may write.
// For a user other than the caller, files are read and made as that user.
func Resolve(name, dir string, env, write []string, user *account.Account, means Means) (*Settings, error) {
	if err := Check(name); err != nil {
		return nil, err
	}
	f := &finder{env: env, user: user, means: means}
	if err := account.As(user.Attributes(), func() error { return f.find(name, dir, write) }); err != nil {
		return nil, err
	}
	return &f.Settings, nil
}

func (f *finder) find(name, dir string, write []string) error {
	dir, err := realPath(dir)
	if err != nil {
		return fmt.Errorf("the workspace: %w", err)
	}
	for _, path := range write {
		if path, err := realPath(path); err == nil { // the sandbox refuses the others
			f.given = append(f.given, path)
		}
	}
	if home := f.location("HOME"); filepath.IsAbs(home) {
		f.home = filepath.Clean(home)
	}
	for _, home := range []string{f.home, accountHome()} {
		if home, err := filepath.EvalSymlinks(home); err == nil && filepath.IsAbs(home) {
			f.homes = append(f.homes, home)
		}
	}
	if f.tooWide(dir) {
		return fmt.Errorf("the %s profile would make all of %s writable; run it in a project's directory", name, dir)
	}
	f.Workspace = dir
	if err := f.findRepository(dir); err != nil {
		return err
	}
	for _, entry := range dev().Env {
		if strings.Contains(entry, "=") {
			f.Env = append(f.Env, entry)
		}
	}
	f.openStore()
	f.findProjects(dir)
	f.openTools()
	f.findToolchains()
	return nil
}

// findRepository makes the workspace the repository in which dir lies, or the
// outermost of which that is a submodule.
func (f *finder) findRepository(dir string) error {
	var user *git.User
	if sys := f.user.Attributes(); sys != nil {
		user = &git.User{UID: sys.Credential.Uid, GID: sys.Credential.Gid, Groups: sys.Credential.Groups}
	}
	tool := git.Find(func(name string) string {
		if name == "PATH" {
			return os.Getenv(name)
		}
		return f.location(name)
	}, user, append([]string{dir}, f.given...))
	project, err := git.Enclosing(tool, dir, f.tooWide)
	f.Workspace, f.common = project.Workspace, project.Common
	if project.Foreign != "" && !f.exposed(project.Foreign) {
		f.warn("%q is not opened, because it does not name %q as its working tree; %s opens it", project.Foreign, f.Workspace, config.Name("Sandbox.Write"))
	}
	if f.common != "" && !glob.Beneath(f.common, f.Workspace) {
		f.Write = append(f.Write, f.common)
	}
	return err
}

// shared reports whether dir is one like /tmp, where anyone could have put anything.
func shared(dir string) bool {
	return dir == "/tmp" || dir == "/var/tmp" || dir == "/dev/shm"
}

// exposed reports whether the workload can write path, by the profile's leave or the caller's.
func (f *finder) exposed(path string) bool {
	return f.writable(path) || slices.ContainsFunc(f.given, func(dir string) bool { return glob.Beneath(path, dir) })
}

// writable reports whether path is in the repository.
func (f *finder) writable(path string) bool {
	return glob.Beneath(path, f.Workspace) || slices.ContainsFunc(f.Write, func(dir string) bool { return glob.Beneath(path, dir) })
}

// findProjects lists the workspace, the directories in it, and those on the way to dir.
func (f *finder) findProjects(dir string) {
	f.projects = []string{f.Workspace}
	entries, _ := os.ReadDir(f.Workspace)
	for _, entry := range entries {
		if entry.IsDir() && entry.Name()[0] != '.' {
			f.projects = append(f.projects, f.Workspace+"/"+entry.Name())
		}
	}
	for ; len(filepath.Dir(dir)) > len(f.Workspace); dir = filepath.Dir(dir) {
		f.projects = append(f.projects, dir)
	}
}

// accountHome is the home directory that the caller has, whatever $HOME says.
func accountHome() string {
	for line := range strings.Lines(readSmall("/etc/passwd")) {
		if fields := strings.Split(line, ":"); len(fields) == 7 && fields[2] == strconv.Itoa(os.Geteuid()) {
			return fields[5]
		}
	}
	return ""
}

// tooWide reports whether dir is the root or a home directory, or holds one.
func (f *finder) tooWide(dir string) bool {
	return dir == "/" || slices.ContainsFunc(f.homes, func(home string) bool { return glob.Beneath(home, dir) })
}

func (f *finder) freeze(path string) {
	if pattern := glob.Quote(path); !slices.Contains(f.DenyWrite, pattern) {
		f.DenyWrite = append(f.DenyWrite, pattern)
	}
}

func (f *finder) warn(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

// inHome returns a path in the home directory, or "" if there is none.
func (f *finder) inHome(path string) string {
	if f.home == "" {
		return ""
	}
	return filepath.Join(f.home, path)
}

// location returns a variable of the caller's that says where the user's own files are. It says nothing of another user's.
func (f *finder) location(variable string) string {
	switch {
	case f.user == nil:
		return os.Getenv(variable)
	case variable == "HOME":
		return f.user.Home
	default:
		return ""
	}
}

// place returns the directory that the caller's variable names, or else its default in the home directory.
func (f *finder) place(variable, standard string) string {
	if dir := f.location(variable); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return f.inHome(standard)
}

// getenv returns one of the workload's variables.
func (f *finder) getenv(name string) string {
	for _, entry := range slices.Backward(f.env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func realPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		cwd, err := syscall.Getwd()
		if err != nil {
			return "", err
		}
		path = cwd + "/" + cmp.Or(path, ".")
	}
	return filepath.EvalSymlinks(path)
}

// from returns path as seen from dir.
func from(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func exists(path string) bool { return syscall.Access(path, 0) == nil }

// readSmall returns the first megabyte of a regular file, or "".
func readSmall(path string) string { return string(readUpTo(path, 1<<20)) }

// readUpTo reads a file that a workload may have made endless, or a FIFO.
func readUpTo(path string, limit int64) []byte {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	content := make([]byte, min(info.Size(), limit))
	n, _ := io.ReadFull(file, content)
	return content[:n]
}
