package profile

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/sandbox/redact"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/wire"
)

// findToolchains opens the programs on PATH, with the installations that they belong to.
func (f *finder) findToolchains() {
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
}

// inSystem reports whether every sandbox can read path. None can read a home directory, even one in /opt.
func (f *finder) inSystem(path string) bool {
	holds := func(dir string) bool { return dir != "/" && glob.Beneath(path, dir) }
	if f.Home != nil && slices.ContainsFunc(f.Home.Private, func(dir Kept) bool { return holds(dir.Path) }) {
		return false
	}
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

// openPrograms opens the programs in a directory of PATH, and what they need.
func (f *finder) openPrograms(dir string) {
	if f.openInstallation(dir) {
		return
	}
	entries, _ := os.ReadDir(dir)
	f.openCode(dir, entries)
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
		if err != nil || !isCode(target) || !f.open(link) || f.inSystem(target) || f.opens(filepath.Dir(target)) {
			continue
		}
		if home := filepath.Dir(target); !f.openInstallation(home) && isScript(target) && f.mayOpen(home) {
			beside, _ := os.ReadDir(home)
			f.openCode(home, beside)
		}
	}
}

func (f *finder) opens(path string) bool {
	return slices.ContainsFunc(f.Read, func(dir string) bool { return glob.Beneath(path, dir) })
}

// openCode opens the programs and libraries among a directory's entries. Anything else may be a login or a key.
func (f *finder) openCode(dir string, entries []fs.DirEntry) {
	var code []string
	for _, entry := range entries {
		if path := dir + "/" + entry.Name(); isCodeOrLink(dir, entry) {
			code = append(code, path)
		} else if entry.IsDir() && slices.Contains(libraries(), entry.Name()) {
			f.openLibrary(path)
		}
	}
	if len(code) == len(entries) {
		f.open(dir)
		return
	}
	for _, path := range code {
		if target, err := filepath.EvalSymlinks(path); err == nil && isCode(target) {
			f.open(path)
		}
	}
}

// libraries are the directories, beside programs or beside their directory, from which programs load their parts.
func libraries() []string {
	return []string{"lib", "lib32", "lib64", "libexec", "include", "share", "boot", "node_modules"}
}

func (f *finder) openLibrary(path string) {
	if info, err := os.Lstat(path); err == nil && info.IsDir() && f.open(path) {
		f.Search = append(f.Search, path)
	}
}

// isCodeOrLink counts every link, since what it leads to is closed unless that is opened too.
func isCodeOrLink(dir string, entry fs.DirEntry) bool {
	return entry.Type() == fs.ModeSymlink || isCode(dir+"/"+entry.Name())
}

// isCode reports whether path is a program, or a file that one loads as code.
func isCode(path string) bool {
	name := filepath.Base(path)
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || strings.HasPrefix(name, ".env") {
		return false
	}
	extension := filepath.Ext(name)
	if info.Mode()&0o111 != 0 {
		// A key may be executable by accident, as all files are on some disks.
		head := string(readUpTo(path, 4))
		if strings.HasPrefix(head, "#!") || head == "\x7fELF" {
			return true
		}
	}
	stem := strings.TrimSuffix(name, extension)
	if name[0] == '.' || redact.Secret(stem) || slices.Contains([]string{"env", "keys", "config", "settings"}, stem) || strings.HasPrefix(name, "id_") {
		return false
	}
	sources := []string{".sh", ".bash", ".zsh", ".py", ".rb", ".pl", ".pm", ".js", ".mjs", ".cjs", ".jar", ".so", ".wasm", ".node", ".awk", ".exe"}
	return slices.Contains(sources, extension) || strings.Contains(name, ".so.") || extension == "" && info.Mode()&0o111 != 0
}

func isScript(path string) bool { return string(readUpTo(path, 2)) == "#!" }

// openInstallation opens what the programs in dir need of the tree around it. It reports whether that includes dir.
func (f *finder) openInstallation(dir string) bool {
	if before, _, ok := strings.Cut(dir+"/", "/node_modules/"); ok {
		return f.open(before + "/node_modules")
	}
	root := filepath.Dir(dir)
	if !slices.Contains([]string{"bin", "sbin", "exe", "shims", "condabin"}, filepath.Base(dir)) || !f.mayOpen(root) {
		return false
	}
	// ~/.local is laid out like an installation, and has every program's data besides.
	if root == f.inHome(".local") {
		f.open(root + "/lib/node_modules")
		return false
	}
	has := func(name string) bool { return exists(root + "/" + name) }
	defer f.coverLogins(root)
	// Python's, Conda's, Go's, Java's, Node's, Homebrew's, Rust's and Maven's, and a version manager's.
	signs := []string{"pyvenv.cfg", "conda-meta", "pkg/tool", "lib/modules", "include/node", "Cellar", "lib/rustlib", "bin/m2.conf"}
	if !slices.ContainsFunc(signs, has) && (!has("shims") || !has("versions") && !has("installs")) {
		for _, name := range libraries() {
			f.openLibrary(root + "/" + name)
		}
		if has("lib") || has("libexec") {
			for _, name := range []string{"package.json", "VERSION", "Gemfile", "Gemfile.lock"} {
				if info, err := os.Lstat(root + "/" + name); err == nil && info.Mode().IsRegular() {
					f.open(root + "/" + name)
				}
			}
		}
		return false
	}
	f.open(root)
	// A virtual environment's interpreter is a link to another installation.
	if has("pyvenv.cfg") {
		if python, err := filepath.EvalSymlinks(dir + "/python"); err == nil && !f.inSystem(python) && !glob.Beneath(python, root) && f.open(dir+"/python") {
			f.openInstallation(filepath.Dir(python))
		}
	}
	return true
}

// coverLogins keeps from the workload those in the settings of an installation that is open.
func (f *finder) coverLogins(root string) {
	for _, name := range []string{"etc/npmrc", ".npmrc", ".condarc", "pip.conf", "credentials", "credentials.toml", ".env"} {
		path := root + "/" + name
		if !exists(path) || !f.opens(root) {
			continue
		}
		text := readSmall(path)
		switch public := redact.Settings(path, text, f.env); {
		case name == ".env" || strings.HasPrefix(name, "credentials") || public != text && !f.means.Mounts:
			f.Hide = append(f.Hide, glob.Quote(path))
		case public != text && !slices.ContainsFunc(f.Copies, func(c wire.Cover) bool { return c.Path == settle(path) }):
			f.Copies = append(f.Copies, wire.Cover{Kind: wire.Substituted, Path: settle(path), Text: public})
		}
	}
}
