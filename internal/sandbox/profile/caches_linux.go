package profile

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sandbox/redact"
	"github.com/contain/contain/internal/sys/glob"
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// openStore makes the directory that the runs in one repository share. Only some of its directories are the workload's.
func (f *finder) openStore() {
	project := f.Workspace
	if f.common != "" {
		project = strings.TrimSuffix(f.common, "/.git")
	}
	err := errors.New("$HOME is not set")
	if base := f.place("XDG_CACHE_HOME", ".cache"); base != "" {
		name := filepath.Base(project)
		store := base + "/contain/dev/" + name[:min(len(name), 64)] + "-" + digest(project)
		if err = os.MkdirAll(store, 0o700); err == nil {
			f.store = store
			if f.exposed(store) {
				f.freeze(store)
			}
			return
		}
	}
	f.warn("build caches will not last beyond this run: %v", err)
}

// keep stores a file for the workload to read, and returns its path, or "".
func (f *finder) keep(name, content string) string {
	path := f.store + "/" + name + "-" + digest(content)
	if f.store == "" || !exists(path) && replaceFile(path, content) != nil {
		return ""
	}
	return path
}

func replaceFile(path, content string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), "draft-")
	if err != nil {
		return err
	}
	_, err = draft.WriteString(content)
	if err = cmp.Or(err, draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		os.Remove(draft.Name())
	}
	return err
}

// Unlink gives each file in a workspace's directories of installed packages an inode of its own. Some tools
// install hard links to their caches, through which a change would reach every other project that has the package.
// It notes in memory, if that is not empty, which trees need no second look. It returns those that it could not do.
func Unlink(workspace string, installed []string, memory string) (failed map[string]error) {
	var signs []string
	for _, tool := range tools() {
		signs = append(signs, tool.linked...)
	}
	failed = map[string]error{}
	for _, dir := range installed {
		before, memo := stamp(dir, signs), memory+"/"+digest(dir)
		if before == "" || memory != "" && readSmall(memo) == before {
			continue
		}
		if err := unlinkTree(workspace, dir); err != nil {
			failed[dir] = err
		} else if memory != "" && os.MkdirAll(memory, 0o700) == nil {
			_ = replaceFile(memo, stamp(dir, signs)) // or it is done again
		}
	}
	return failed
}

// stamp returns a text that each installation in dir changes, or "" if dir has none of the signs.
// No workload can set these times back.
func stamp(dir string, signs []string) (text string) {
	add := func(path string) {
		var stat unix.Stat_t
		if unix.Lstat(path, &stat) == nil {
			text += fmt.Sprintln(stat.Ino, stat.Ctim)
		}
	}
	for _, sign := range signs {
		add(filepath.Join(dir, sign))
	}
	if text != "" {
		add(dir)
	}
	return text
}

func unlinkTree(workspace, tree string) error {
	top, err := os.OpenRoot(workspace)
	if err != nil {
		return err
	}
	defer top.Close()
	return unlinkDir(top, strings.TrimPrefix(tree, workspace+"/"))
}

func unlinkDir(parent *os.Root, name string) error {
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() {
			err = unlinkDir(dir, entry.Name())
		} else if entry.Type().IsRegular() {
			err = unlinkFile(dir, entry.Name())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		err = nil
	}
	return err
}

func unlinkFile(dir *os.Root, name string) error {
	info, err := dir.Lstat(name)
	if err != nil {
		return err
	} else if stat, ok := info.Sys().(*syscall.Stat_t); !ok || stat.Nlink < 2 {
		return nil
	}
	original, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer original.Close()
	draft := ".contain-draft-" + strconv.Itoa(unix.Gettid())
	file, err := dir.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, original, info.Size())
	if err = cmp.Or(err, file.Chmod(info.Mode().Perm()), file.Close(), dir.Chtimes(draft, time.Time{}, info.ModTime())); err == nil {
		err = dir.Rename(draft, name)
	}
	if err != nil {
		_ = dir.Remove(draft)
	}
	return err
}

// shareWithoutLayers serves what Go and Cargo have downloaded, which they can use read-only.
func (t *toolFinder) shareWithoutLayers() {
	dir, name := t.Cache, "cargo_home"
	if t.Home != nil {
		// The caches' own paths are taken by what is opened here.
		t.set("GOMODCACHE", t.inside["~"]+"/.gomodcache")
		dir, name = t.Home.Dir+"/home", ".cargo_home"
	} else if !strings.ContainsAny(t.inside["~"], " \t") { // Maven splits it into words
		t.set("MAVEN_OPTS", redact.Options(t.location("MAVEN_OPTS")+" -Duser.home="+t.inside["~"]+" -Dmaven.repo.local="+t.inside["$maven.repo.local"]))
	}
	t.shareGoModules()
	if dir != "" && slices.ContainsFunc(t.projects, func(project string) bool { return exists(project + "/Cargo.toml") }) {
		t.shareCrates(dir, name)
	}
}

// shareGoModules serves the modules that were downloaded outside as Go's first proxy.
func (t *toolFinder) shareGoModules() {
	modules := t.outside["$GOMODCACHE"]
	t.shareGoToolchains(modules)
	if downloads := modules + "/cache/download"; t.open(downloads) {
		saved := readSmall(t.settingsPath(settingsFile{variable: "GOENV", standard: "$XDG_CONFIG_HOME/go/env"}))
		proxy := redact.URLs(cmp.Or(t.location("GOPROXY"), lookUp(saved, "GOPROXY"), "https://proxy.golang.org,direct"))
		t.set("GOPROXY", (&url.URL{Scheme: "file", Path: downloads}).String()+","+proxy)
		t.set("GONOPROXY", "none") // private modules can be had in no other way
	}
}

// shareGoToolchains offers the versions of Go that the go command has downloaded outside.
// It looks on PATH for a program such as go1.25.0 before it would download that again.
func (f *finder) shareGoToolchains(modules string) {
	const prefix = "toolchain@v0.0.1-"
	roots, _ := glob.Find(glob.Quote(modules) + "/golang.org/" + prefix + "go*.linux-" + runtime.GOARCH)
	if len(roots) == 0 || f.store == "" || strings.Contains(f.store, ":") {
		return
	}
	dir := f.store + "/go-" + digest(modules)
	_ = os.Mkdir(dir, 0o700) // without any of this, go downloads what it needs
	for _, root := range roots {
		if f.open(root) {
			version := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(root), prefix), ".linux-"+runtime.GOARCH)
			_ = os.Symlink(root+"/bin/go", dir+"/"+version)
		}
	}
	f.Read, f.Path = append(f.Read, dir), dir
}

// shareCrates links the crates that were downloaded outside into the sandbox's own
// CARGO_HOME, since Cargo can read only one cache.
func (t *toolFinder) shareCrates(dir, name string) {
	outside := t.outside["$CARGO_HOME"]
	if !exists(outside) {
		return
	}
	// The workload may have left links in its cache, which a Root does not follow out.
	cache, err := os.OpenRoot(dir)
	if err != nil {
		return
	}
	defer cache.Close()
	if t.Home != nil {
		t.set("CARGO_HOME", t.inside["~"]+"/"+name)
		for _, file := range []string{"/config.toml", "/config"} {
			if text, ok := t.copies[settle(outside)+file]; ok {
				t.copies[settle(t.home)+"/"+name+file] = text
			}
		}
	}
	state := ""
	trees := []struct {
		name  string
		depth int // at which its entries are linked
	}{{"registry/cache", 2}, {"registry/index", 5}, {"git/db", 1}, {"git/checkouts", 2}}
	for _, tree := range trees {
		if !t.open(outside + "/" + tree.name) {
			continue
		}
		entries, _ := os.ReadDir(outside + "/" + tree.name)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				state += entry.Name() + strconv.FormatInt(info.ModTime().UnixNano(), 10)
			}
		}
	}
	if state = digest(state); readSmall(t.store+"/crates") == state && exists(dir+"/"+name+"/registry") {
		return
	}
	for _, tree := range trees {
		linkTree(cache, outside+"/"+tree.name, name+"/"+tree.name, tree.depth)
	}
	_ = replaceFile(t.store+"/crates", state) // or it is done again
}

func linkTree(cache *os.Root, source, target string, depth int) {
	entries, _ := os.ReadDir(source)
	if len(entries) == 0 || cache.MkdirAll(target, 0o700) != nil {
		return
	}
	for _, entry := range entries {
		if name := "/" + entry.Name(); entry.Type() == fs.ModeDir && depth > 1 {
			linkTree(cache, source+name, target+name, depth-1)
		} else if name == "/config.json" { // which Cargo must be able to rewrite
			if file, err := cache.OpenFile(target+name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
				_, _ = file.WriteString(readSmall(source + name))
				file.Close()
			}
		} else {
			_ = cache.Symlink(source+name, target+name)
		}
	}
}
