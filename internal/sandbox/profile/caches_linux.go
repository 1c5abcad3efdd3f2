package profile

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// openStore makes the directory that the runs in one repository share. Only its "cache" is the workload's.
func (f *finder) openStore() {
	project := f.Workspace
	if f.outer != nil {
		project = strings.TrimSuffix(f.outer.common, "/.git")
	}
	err := errors.New("$HOME is not set")
	if base := f.place("XDG_CACHE_HOME", ".cache"); base != "" {
		name := filepath.Base(project)
		store := base + "/contain/dev/" + name[:min(len(name), 64)] + "-" + digest(project)
		if err = os.MkdirAll(store+"/cache", 0o700); err == nil {
			f.store, f.Cache = store, store+"/cache"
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

// redirectCaches gives the tools caches that nothing outside reads.
func (f *finder) redirectCaches() {
	cache := cmp.Or(f.Cache, "/tmp/cache")
	f.Env = append(f.Env, "XDG_CACHE_HOME="+cache, "GOCACHE="+cache+"/go-build", "GOPATH="+cache+"/go", "CARGO_HOME="+cache+"/cargo",
		"npm_config_cache="+cache+"/npm", "npm_config_update_notifier=false", "GRADLE_USER_HOME="+cache+"/gradle", "YARN_GLOBAL_FOLDER="+cache+"/yarn")
	if !strings.ContainsAny(cache, " \t") { // Maven splits it into words
		f.Env = append(f.Env, "MAVEN_OPTS=-Dmaven.repo.local="+cache+"/maven")
	}
	f.shareGoModules()
	f.shareCrates()
}

// shareGoModules serves the modules that were downloaded outside as Go's first proxy.
func (f *finder) shareGoModules() {
	saved := map[string]string{} // by "go env -w", in a file that may hold a credential
	for line := range strings.Lines(readSmall(cmp.Or(f.location("GOENV"), f.place("XDG_CONFIG_HOME", ".config")+"/go/env"))) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		saved[name] = value
	}
	get := func(name string) string { return cmp.Or(os.Getenv(name), saved[name]) }
	for _, name := range []string{"GOTOOLCHAIN", "GOFLAGS", "CGO_ENABLED", "GOPRIVATE", "GONOSUMDB", "GOSUMDB"} {
		if value := get(name); value != "" && !strings.Contains(value, "@") {
			f.Env = append(f.Env, name+"="+value)
		}
	}
	proxy := get("GOPROXY")
	if proxy == "" || strings.Contains(proxy, "@") {
		proxy = "https://proxy.golang.org,direct"
	}
	gopath, _, _ := strings.Cut(cmp.Or(f.location("GOPATH"), saved["GOPATH"], f.inHome("go")), ":")
	modules := cmp.Or(f.location("GOMODCACHE"), saved["GOMODCACHE"], gopath+"/pkg/mod")
	f.shareGoToolchains(modules)
	if downloads := modules + "/cache/download"; f.open(downloads) {
		proxy = (&url.URL{Scheme: "file", Path: downloads}).String() + "," + proxy
		f.Env = append(f.Env, "GONOPROXY=none") // private modules can be had in no other way
	}
	f.Env = append(f.Env, "GOPROXY="+proxy)
}

// shareCrates links the crates that were downloaded outside into the sandbox's own
// CARGO_HOME, since Cargo can read only one cache.
func (f *finder) shareCrates() {
	outside := f.place("CARGO_HOME", ".cargo")
	if f.store == "" || !exists(outside) || !f.hasCrate {
		return
	}
	// The workload may have left links in its cache, which a Root does not follow out.
	cache, err := os.OpenRoot(f.Cache)
	if err != nil {
		return
	}
	defer cache.Close()
	_ = cache.Mkdir("cargo", 0o700) // without any of this, Cargo downloads what it needs
	for _, name := range []string{"config.toml", "config"} {
		if f.openSettings(outside + "/" + name) {
			_ = cache.Symlink(outside+"/"+name, "cargo/"+name)
		}
	}
	state := ""
	trees := []struct {
		name  string
		depth int // at which its entries are linked
	}{{"registry/cache", 2}, {"registry/index", 5}, {"git/db", 1}, {"git/checkouts", 2}}
	for _, tree := range trees {
		if !f.open(outside + "/" + tree.name) {
			continue
		}
		entries, _ := os.ReadDir(outside + "/" + tree.name)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				state += entry.Name() + strconv.FormatInt(info.ModTime().UnixNano(), 10)
			}
		}
	}
	if state = digest(state); readSmall(f.store+"/crates") == state && exists(f.Cache+"/cargo/registry") {
		return
	}
	for _, tree := range trees {
		linkTree(cache, outside+"/"+tree.name, "cargo/"+tree.name, tree.depth)
	}
	_ = replaceFile(f.store+"/crates", state) // or it is done again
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
