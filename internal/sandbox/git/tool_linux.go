package git

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/glob"
)

const (
	// patience bounds one command. A workload may have put a FIFO where Git reads.
	patience = 20 * time.Second
	// maxFile bounds a file that is read whole.
	maxFile = 8 << 20
)

// ErrMissing is the error of a machine without Git.
var ErrMissing = errors.New("git is not installed")

// Find returns the first Git on the caller's PATH that lies in none of the writable
// trees, where a workload could have put it. getenv gives the user's variables.
func Find(getenv func(string) string, user *User, writable []string) Tool {
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/bin", "/bin") {
		path, err := filepath.EvalSymlinks(dir + "/git")
		if err != nil || !filepath.IsAbs(dir) || within(writable, dir) || within(writable, path) || !isProgram(path) {
			continue
		}
		t := Tool{Path: path, User: user}
		for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"} {
			if value := getenv(name); value != "" {
				t.Env = append(t.Env, name+"="+value)
			}
		}
		return t
	}
	return Tool{}
}

// isProgram is false for a script or a version manager's shim, which may obey the project's files.
func isProgram(path string) bool {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	magic := make([]byte, 4)
	_, err = io.ReadFull(file, magic)
	return err == nil && string(magic) == "\x7fELF" && filepath.Base(path) == "git" && unix.Access(path, unix.X_OK) == nil
}

// start starts Git in dir. Reading an index can run core.fsmonitor, and reading an
// object can fetch it; both are turned off, as is all that rewrites history as it is read.
func (t Tool) start(dir string, files []*os.File, args ...string) (wait func() (int, error), err error) {
	if t.Path == "" {
		return nil, ErrMissing
	}
	attr := &os.ProcAttr{Dir: dir, Files: files, Sys: &syscall.SysProcAttr{Setsid: true}, Env: append([]string{
		"PATH=/usr/bin:/bin", "LC_ALL=C", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=none", "GIT_NO_REPLACE_OBJECTS=1", "GIT_GRAFT_FILE=/dev/null/none", "GIT_OPTIONAL_LOCKS=0",
	}, t.Env...)}
	if u := t.User; u != nil && int(u.UID) != os.Geteuid() {
		attr.Sys.Credential = &syscall.Credential{Uid: u.UID, Gid: u.GID, Groups: u.Groups}
	}
	process, err := os.StartProcess(t.Path, append([]string{"git", "-c", "core.fsmonitor="}, args...), attr)
	if err != nil {
		return nil, err
	}
	timer := time.AfterFunc(patience, func() { _ = process.Kill() })
	return func() (int, error) {
		state, err := process.Wait()
		if !timer.Stop() {
			return 0, fmt.Errorf("git gave no answer in %v", patience)
		} else if err != nil {
			return 0, err
		}
		return state.ExitCode(), nil
	}, nil
}

// run returns Git's output, unless its status is above worst. The first
// input is its standard input, and the others are descriptors from 3 up.
func (t Tool) run(dir string, inputs []string, worst int, args ...string) (string, error) {
	if len(inputs) == 0 {
		inputs = []string{""}
	}
	var files []*os.File
	for _, content := range slices.Concat(inputs[:1], []string{"", ""}, inputs[1:]) {
		fd, err := unix.MemfdCreate("git", unix.MFD_CLOEXEC)
		if err != nil {
			return "", os.NewSyscallError("memfd_create", err)
		}
		file := os.NewFile(uintptr(fd), "git")
		defer file.Close()
		if _, err := file.WriteAt([]byte(content), 0); err != nil {
			return "", err
		}
		files = append(files, file)
	}
	wait, err := t.start(dir, files, args...)
	if err != nil {
		return "", err
	}
	status, err := wait()
	if err != nil {
		return "", err
	}
	if status < 0 || status > worst {
		text, _ := io.ReadAll(io.NewSectionReader(files[2], 0, 400))
		return "", fmt.Errorf("git: %s", cmp.Or(string(bytes.TrimSpace(text)), "it failed"))
	}
	text, err := io.ReadAll(io.NewSectionReader(files[1], 0, 1<<30))
	return string(text), err
}

// alone returns t without the user's configuration, for commands that need none.
func (t Tool) alone() Tool {
	t.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_DIR=" + os.DevNull}
	return t
}

// ask runs a command in the working tree at root, and returns the NUL-separated parts of its answer.
func (t Tool) ask(root, input string, worst int, args ...string) ([]string, error) {
	text, err := t.run(root, []string{input}, worst, append([]string{"--git-dir=" + root + "/.git", "--work-tree=" + root}, args...)...)
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 }), err
}

// index returns the object that the index has for each of paths that is in it, and that no sparse checkout leaves out.
func (t Tool) index(root string, paths []string) (map[string]string, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	args, wanted := []string{"--literal-pathspecs", "ls-files", "-t", "--stage", "-z", "--"}, map[string]bool{}
	for _, path := range paths {
		if wanted[path] = true; len(paths) <= 32 { // Git compares each with every entry
			args = append(args, strings.TrimPrefix(path, root+"/"))
		}
	}
	entries, err := t.ask(root, "", 0, args...)
	objects := map[string]string{}
	for _, entry := range entries {
		about, name, _ := strings.Cut(entry, "\t")
		if fields := strings.Fields(about); len(fields) == 4 && wanted[root+"/"+name] && (fields[0] != "S" || exists(root+"/"+name)) {
			objects[root+"/"+name] = fields[2]
		}
	}
	return objects, err
}

// Tracked returns those of paths, which are absolute, that the index of the working tree at root names.
func (t Tool) Tracked(root string, paths []string) (map[string]bool, error) {
	objects, err := t.index(root, paths)
	tracked := map[string]bool{}
	for path := range objects {
		tracked[path] = true
	}
	return tracked, err
}

// Staged returns those of paths whose very content is in the index, under the name of any of them, and so is no
// secret from a workload. A workload can add a name to the index, but not the digest of a file that it cannot read.
func (t Tool) Staged(root string, paths []string) (map[string]bool, error) {
	objects, err := t.index(root, paths)
	staged := map[string]bool{}
	ids := slices.Compact(slices.Sorted(maps.Values(objects)))
	for _, path := range paths {
		if content, err := readEntry(path); err == nil && isBlob(content, ids...) {
			staged[path] = true
		}
	}
	return staged, err
}

// Ignored returns those of paths that Git's rules exclude, whether or not they are tracked.
func (t Tool) Ignored(root string, paths []string) (map[string]bool, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	var input strings.Builder
	for _, path := range paths {
		input.WriteString("." + strings.TrimPrefix(path, root) + "\x00") // a name may begin with a colon
	}
	names, err := t.ask(root, input.String(), 1, "check-ignore", "--no-index", "-z", "--stdin")
	ignored := map[string]bool{}
	for _, name := range names {
		ignored[filepath.Join(root, name)] = true
	}
	return ignored, err
}

func within(trees []string, path string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return glob.Beneath(path, tree) })
}

// from returns path as seen from dir.
func from(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// follow returns where path leads from dir, or "" if nowhere. It leaves ".." to the file system, as Git does.
func follow(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	path, _ = filepath.EvalSymlinks(path)
	return path
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// readFile reads a file that a workload may have made endless, a FIFO or a link.
func readFile(path string) (string, error) { return readUpTo(path, maxFile) }

func readUpTo(path string, limit int64) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return "", fmt.Errorf("%s is not a regular file of at most %d MiB", path, limit>>20)
	}
	content, err := io.ReadAll(io.LimitReader(file, limit))
	return string(content), err
}

// readEntry returns what Git would store for path: its content, or the text of a link.
func readEntry(path string) (string, error) {
	if text, err := os.Readlink(path); err == nil {
		return text, nil
	}
	return readFile(path)
}

// readLine returns the text of a file that holds one path, or "".
func readLine(path string) string {
	text, _ := readFile(path)
	return strings.TrimRight(text, "\r\n")
}

// writeFile replaces path, and follows no link that a workload has put there.
func writeFile(path, content string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), "contain-")
	if err != nil {
		return err
	}
	_, err = draft.WriteString(content)
	if err = cmp.Or(err, draft.Chmod(0o644), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		os.Remove(draft.Name())
	}
	return err
}
