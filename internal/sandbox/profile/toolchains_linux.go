package profile

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sys/glob"
)

// findToolchains opens the programs on PATH, with the installations that they belong to.
func (f *finder) findToolchains() {
	for _, path := range dev().Read {
		if rest, ok := strings.CutPrefix(path, "~/.local/share/"); ok {
			f.open(f.place("XDG_DATA_HOME", ".local/share") + "/" + rest)
		} else if f.home != "" {
			f.open(f.expand(path))
		}
	}
	for _, name := range []string{
		"PYENV_ROOT", "RUSTUP_HOME", "NVM_DIR", "VOLTA_HOME", "RBENV_ROOT", "SDKMAN_DIR", "ASDF_DIR", "ASDF_DATA_DIR",
		"MISE_DATA_DIR", "UV_PYTHON_INSTALL_DIR", "GOROOT", "JAVA_HOME",
	} {
		f.open(f.getenv(name))
	}
	for _, dir := range filepath.SplitList(f.getenv("PATH")) {
		if dir = filepath.Clean(dir); !f.inSystem(dir) && f.mayOpen(dir) {
			f.openPrograms(dir)
		}
	}
	// A version manager looks upwards for the file that names a version.
	dirs := []string{f.home}
	for dir := filepath.Dir(f.Workspace); dir != "/"; dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
	}
	for _, dir := range dirs {
		for _, name := range []string{".python-version", ".tool-versions", ".nvmrc", ".node-version", ".ruby-version", "rust-toolchain", "rust-toolchain.toml"} {
			if info, err := os.Lstat(dir + "/" + name); err == nil && (info.Mode().IsRegular() || dir == f.home) {
				f.open(dir + "/" + name)
			}
		}
	}
	f.openSettings(f.place("XDG_CONFIG_HOME", ".config") + "/mise/config.toml")
}

// inSystem reports whether every sandbox can read path. None can read a home directory, even one in /opt.
func (f *finder) inSystem(path string) bool {
	holds := func(dir string) bool { return dir != "/" && glob.Beneath(path, dir) }
	return slices.ContainsFunc([]string{"/usr", "/bin", "/sbin", "/opt", "/nix/store", "/gnu/store"}, holds) && !slices.ContainsFunc(f.homes, holds)
}

// mayOpen reports whether path exists, and is neither too wide nor the workload's to redirect.
func (f *finder) mayOpen(path string) bool {
	if !filepath.IsAbs(path) || f.writable(path) || !exists(path) {
		return false
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil || f.tooWide(target) || shared(target) || glob.Beneath(f.Workspace, target) {
		return false
	}
	for dir := filepath.Dir(path); target != path && dir != "/"; dir = filepath.Dir(dir) {
		if resolved, err := filepath.EvalSymlinks(dir); err != nil || f.writable(resolved) {
			return false
		}
	}
	return true
}

// open lets the workload read path, if it may.
func (f *finder) open(path string) bool {
	if path = filepath.Clean(path); slices.Contains(f.Read, path) {
		return true
	} else if !f.mayOpen(path) {
		return false
	}
	f.Read = append(f.Read, path)
	return true
}

// openSettings opens a tool's configuration, unless it seems to hold a credential.
func (f *finder) openSettings(path string) bool {
	for line := range strings.Lines(strings.ToLower(readSmall(path))) {
		secret := slices.ContainsFunc([]string{"token", "password", "secret", "[env", "_key"}, func(word string) bool { return strings.Contains(line, word) })
		if !strings.HasPrefix(strings.TrimSpace(line), "#") && (secret || strings.Contains(line, "://") && strings.Contains(line, "@")) {
			f.warn("%q is not opened, because it may hold a credential; %s opens it", path, config.Name("Sandbox.Read"))
			return false
		}
	}
	return f.open(path)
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

// openPrograms opens a directory of PATH, and where its links lead.
func (f *finder) openPrograms(dir string) {
	if f.openInstallation(dir) {
		return
	}
	f.open(dir)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			continue
		}
		link := dir + "/" + entry.Name()
		text, _ := os.Readlink(link)
		if next := from(dir, text); filepath.Dir(next) == dir || f.writable(next) {
			continue
		}
		target, err := filepath.EvalSymlinks(link)
		if info, statErr := os.Stat(target); err == nil && statErr == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			if f.open(link) && !f.inSystem(target) {
				f.openInstallation(filepath.Dir(target))
			}
		}
	}
}

// openInstallation opens the toolchain of which dir has the programs, if it is one.
func (f *finder) openInstallation(dir string) bool {
	root := filepath.Dir(dir)
	if before, _, ok := strings.Cut(dir, "/lib/node_modules/"); ok {
		return f.open(before + "/lib/node_modules")
	}
	if name := filepath.Base(dir); name != "bin" && name != "shims" && name != "condabin" {
		return false
	}
	// ~/.local is laid out like one, and has every program's data besides.
	if root == f.inHome(".local") {
		found, _ := glob.Find(glob.Quote(root) + "/lib/python*")
		for _, path := range append(found, root+"/lib/node_modules") {
			f.open(path)
		}
		return false
	}
	signs := []string{"pyvenv.cfg", "conda-meta", "pkg/tool", "release", "versions", "installs", "libexec", "lib"}
	if !slices.ContainsFunc(signs, func(sign string) bool { return exists(root + "/" + sign) }) || exists(root+"/.git") && !exists(root+"/versions") || !f.open(root) {
		return false
	}
	for _, name := range []string{"etc/npmrc", ".npmrc", ".condarc", "pip.conf", "credentials", "credentials.toml"} {
		if exists(root + "/" + name) {
			f.Hide = append(f.Hide, glob.Quote(root+"/"+name))
		}
	}
	// A virtual environment's interpreter is a link to another installation.
	if exists(root + "/pyvenv.cfg") {
		if python, err := filepath.EvalSymlinks(dir + "/python"); err == nil && !f.inSystem(python) && !glob.Beneath(python, root) && f.open(dir+"/python") {
			f.openInstallation(filepath.Dir(python))
		}
	}
	return true
}
