package profile

import (
	"cmp"
	"encoding/json"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pelletier/go-toml/v2"

	"github.com/contain/contain/internal/sandbox/redact"
	"github.com/contain/contain/internal/sys/glob"
)

// places maps "~" and each "$NAME" to a directory.
type places map[string]string

// expand returns the path that one of the table's stands for, or "".
func (p places) expand(path string) string {
	start, rest, _ := strings.Cut(path, "/")
	switch {
	case start == "":
		return path
	case p[start] == "":
		return ""
	}
	return filepath.Join(p[start], rest)
}

// find is expand for a path that may be a pattern. A plain one need not exist.
func (p places) find(pattern string) []string {
	start, rest, _ := strings.Cut(pattern, "/")
	if path := p.expand(pattern); path == "" {
		return nil
	} else if !strings.Contains(rest, "*") {
		return []string{path}
	}
	found, _ := glob.Find(glob.Quote(p[start]) + "/" + rest) // what cannot be searched cannot be read
	return found
}

// A toolFinder gives the tools of the table what they have outside.
//
// With mounts, every path is the same inside as outside: the home directory is a private
// one, and each cache is the user's under a layer. Without, variables lead the tools elsewhere.
type toolFinder struct {
	*finder
	outside, inside places
	copies          map[string]string // the settings, by their paths inside
}

func (f *finder) openTools() {
	t := &toolFinder{finder: f, outside: places{"~": f.home}, inside: places{"~": f.home}, copies: map[string]string{}}
	if !t.makeHome() {
		t.moveHome()
	}
	table := tools()
	for _, tool := range table {
		for _, p := range tool.places {
			t.findPlace(tool, p)
		}
	}
	layers := f.Home != nil && holdsLayers(f.Home.Dir)
	for _, tool := range table {
		t.passVariables(tool)
		for _, file := range tool.settings {
			t.copySettings(tool, file)
		}
		t.openInstalled(tool)
		if layers {
			t.layerCaches(tool)
			continue
		}
		for _, p := range tool.places {
			if p.readOnly && slices.Contains(tool.caches, "$"+p.name) {
				f.open(t.outside["$"+p.name])
			}
		}
	}
	if !layers {
		t.shareWithoutLayers()
	}
	t.writeSettings()
}

func (t *toolFinder) openInstalled(tool tool) {
	for _, pattern := range tool.installed {
		for _, path := range t.outside.find(pattern) {
			t.open(path)
		}
	}
	for _, name := range tool.roots {
		t.open(t.getenv(name))
	}
}

// makeHome prepares the private home directory and /var/tmp, if the sandbox can have them.
func (t *toolFinder) makeHome() bool {
	home := settle(t.home)
	if !t.means.Mounts || t.store == "" || t.home == "" || !replaceable(home) {
		return false
	}
	// Each workspace has its own, since a sandbox could rename the way to another's.
	t.Home = &Home{Dir: settle(t.store) + "/home-" + digest(t.Workspace), Places: []string{t.home}}
	if !t.addPrivate(home, "home") {
		t.Home = nil
		return false
	}
	t.addPrivate(settle("/var/tmp"), "var-tmp")
	return true
}

func (t *toolFinder) addPrivate(path, name string) bool {
	err := os.MkdirAll(t.Home.Dir+"/"+name, 0o700)
	if err == nil {
		t.Home.Private = append(t.Home.Private, Kept{path, name})
	}
	return err == nil
}

func (t *toolFinder) moveHome() {
	t.inside["~"] = "/tmp/cache"
	if t.store != "" && os.MkdirAll(t.store+"/cache", 0o700) == nil {
		t.Cache, t.inside["~"] = t.store+"/cache", t.store+"/cache"
	}
}

// replaceable reports whether programs still run if dir is replaced by an empty one.
func replaceable(dir string) bool {
	return !shared(dir) && !slices.Contains([]string{"/", "/usr", "/usr/local", "/usr/share", "/usr/games", "/usr/local/bin", "/opt"}, dir) &&
		!slices.ContainsFunc([]string{"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/lib", "/etc", "/dev", "/proc", "/sys"}, func(system string) bool { return glob.Beneath(dir, system) })
}

// settle returns path free of symbolic links, as far as it exists.
func settle(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	} else if !filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(settle(filepath.Dir(path)), filepath.Base(path))
}

// holdsLayers reports whether dir is on a file system that can take an overlay's changes.
func holdsLayers(dir string) bool {
	var system unix.Statfs_t
	refusing := []uint32{unix.OVERLAYFS_SUPER_MAGIC, unix.NFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.ECRYPTFS_SUPER_MAGIC, unix.V9FS_MAGIC, unix.SMB2_SUPER_MAGIC}
	return unix.Statfs(dir, &system) == nil && !slices.Contains(refusing, uint32(system.Type)) //nolint:gosec // they have 32 bits
}

// variable returns one of the caller's variables. npm takes its own in either case.
func (t *toolFinder) variable(name string) string {
	if name == "" {
		return ""
	}
	return cmp.Or(t.location(name), t.location(strings.ToUpper(name)))
}

func (t *toolFinder) set(name, value string) {
	t.Env = slices.DeleteFunc(t.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	t.Env = append(t.Env, name+"="+value)
}

func (t *toolFinder) findPlace(tool tool, p place) {
	given := t.variable(p.name)
	dir, _, _ := strings.Cut(given, ":") // GOPATH is a list
	for _, file := range tool.settings {
		if p.key != "" && dir == "" {
			dir = t.absolute(lookUp(readSmall(t.settingsPath(file)), p.key))
		}
	}
	if !filepath.IsAbs(dir) {
		dir = t.outside.expand(p.standard)
	}
	if dir == "" && given == "" && p.standard == "" {
		return
	}
	t.outside["$"+p.name], t.inside["$"+p.name] = dir, dir
	exported := !strings.Contains(p.name, ".")
	switch target := settle(dir); {
	case given != "" && !filepath.IsAbs(given), dir != "" && t.writable(target): // a word such as "off", or a part of the workspace
	case t.Home == nil && p.readOnly && exists(dir):
		given = dir
	case t.Home == nil:
		given = t.inside["~"] + "/" + strings.ToLower(p.name)
		t.inside["$"+p.name] = given
		if t.Cache != "" {
			_ = os.Mkdir(given, 0o700) // it exists, or the tool makes it
		}
	case t.backing(target) != "":
		t.Home.Places = append(t.Home.Places, dir)
	case replaceable(target) && !t.tooWide(target) && !glob.Beneath(t.Workspace, target) && (exists(target) || !t.inSystem(target)) && t.addPrivate(target, "place-"+digest(target)):
		t.Home.Places = append(t.Home.Places, dir)
	default:
		given = t.inside["~"] + "/." + strings.ToLower(p.name)
		t.inside["$"+p.name] = given
	}
	if given == "" && p.told {
		given = t.inside["$"+p.name]
	}
	if given != "" && exported {
		t.set(p.name, given)
	}
}

// backing returns where a file is kept that has this path in a private directory, relative to the Home's Dir, or "".
func (t *toolFinder) backing(path string) (name string) {
	longest := 0
	for _, dir := range t.Home.Private {
		if glob.Beneath(path, dir.Path) && len(dir.Path) > longest {
			name, longest = dir.Name+path[len(dir.Path):], len(dir.Path)
		}
	}
	return name
}

// lookUp returns the last value of a key in any of the formats of settings, or "".
func lookUp(settings, key string) (value string) {
	for line := range strings.Lines(settings) {
		line = strings.TrimSpace(line)
		if rest, ok := strings.CutPrefix(line, "<"+key+">"); ok {
			value, _, _ = strings.Cut(rest, "<")
		} else if rest, ok := strings.CutPrefix(line, key); ok && strings.IndexAny(rest, "=: \t") == 0 {
			value = strings.Trim(rest, "=:, \t\"'")
		}
	}
	return value
}

// absolute returns a path from a tool's settings, or "" if it is relative.
func (t *toolFinder) absolute(path string) string {
	for _, home := range []string{"~/", "${HOME}/", "${user.home}/"} {
		if rest, ok := strings.CutPrefix(path, home); ok {
			return t.inHome(rest)
		}
	}
	if !filepath.IsAbs(path) {
		return ""
	}
	return filepath.Clean(path)
}

func (t *toolFinder) passVariables(tool tool) {
	t.Env = append(t.Env, tool.env...)
	for _, name := range tool.trust {
		if value := t.variable(name); value != "" {
			paths := filepath.SplitList(value)
			for i := range paths {
				paths[i] = t.trust(paths[i])
			}
			t.set(name, strings.Join(paths, ":"))
		}
	}
	if t.user != nil {
		return
	}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if !slices.ContainsFunc(tool.variables, func(pattern string) bool {
			matched, _ := path.Match(pattern, name)
			lower, _ := path.Match(pattern, strings.ToLower(name))
			return matched || lower
		}) || redact.Secret(name) {
			continue
		}
		if strings.HasSuffix(name, "_OPTS") || strings.HasSuffix(name, "_OPTIONS") {
			value = redact.Options(value)
			t.trustSettings(tool, strings.ReplaceAll(value, " ", "\n"))
		}
		t.set(name, redact.URLs(value))
	}
}

// trust opens a file or directory of certificate authorities, and returns its path inside.
func (t *toolFinder) trust(path string) string {
	if !t.mayOpen(path) || glob.Beneath(settle(path), "/etc") {
		return path
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if text := readSmall(path + "/" + entry.Name()); strings.Contains(text, "BEGIN CERTIFICATE") && redact.Keys(text) == text {
			t.open(path + "/" + entry.Name())
		}
	}
	if err == nil {
		return path
	}
	text := string(readUpTo(path, 16<<20))
	if public := redact.Keys(text); public != text {
		path = cmp.Or(t.keep("authorities", public), os.DevNull)
	}
	t.Read = append(t.Read, path)
	return path
}

// trustSettings opens the authorities that settings name, and returns the settings for the inside.
func (t *toolFinder) trustSettings(tool tool, settings string) string {
	for _, key := range tool.trustKeys {
		value := lookUp(settings, key)
		if path := t.absolute(value); path != "" {
			if inside := t.trust(path); inside != path {
				settings = strings.ReplaceAll(settings, value, inside)
			}
		}
	}
	return settings
}

func (t *toolFinder) settingsPath(file settingsFile) string {
	return cmp.Or(t.variable(file.variable), t.outside.expand(file.standard))
}

func (t *toolFinder) copySettings(tool tool, file settingsFile) {
	path := t.settingsPath(file)
	if path != "" && (!filepath.IsAbs(path) || path == os.DevNull || t.writable(path)) {
		if t.variable(file.variable) != "" {
			t.set(file.variable, path)
		}
		return
	}
	text := readSmall(path)
	if text == "" && file.extra == "" {
		return
	}
	text = redactSettings(path, text, file.without, t.env)
	if file.only != nil {
		text = strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(text)), func(line string) bool {
			return !slices.ContainsFunc(file.only, func(start string) bool { return strings.HasPrefix(line, start) })
		}), "")
	}
	text = t.trustSettings(tool, text)
	if key, place, ok := strings.Cut(file.extra, "="); ok {
		text += "\n" + key + "=" + t.inside.expand(place) + "\n"
	}
	if t.variable(file.variable) == "" && (t.Home != nil || file.variable == "") {
		// The file itself may be a link, to a repository of dotfiles.
		start, rest, _ := strings.Cut(file.standard, "/")
		t.copies[filepath.Join(settle(t.inside[start]), rest)] = text
	} else if path := t.keep("settings", text); path != "" {
		t.Read = append(t.Read, path)
		t.set(file.variable, path)
	} else {
		t.warn("the settings that %s names do not hold, since there is no place for a copy", file.variable)
	}
}

// writeSettings puts the copies in place, and removes those whose originals have gone.
func (t *toolFinder) writeSettings() {
	dir, name := t.Cache, func(path string) string { return strings.TrimPrefix(path, settle(t.Cache)+"/") }
	list := t.store + "/copies"
	if t.Home != nil {
		dir, name, list = t.Home.Dir, t.backing, t.Home.Dir+"/copies"
	}
	if dir == "" {
		return
	}
	// The workload may have left links there, which a Root does not follow out of its own directory.
	within := func(path string, act func(root *os.Root, name string) error) error {
		top, rest := "", name(path)
		if t.Home != nil {
			top, rest, _ = strings.Cut(rest, "/")
		}
		if !filepath.IsLocal(rest) { // it lies in the workspace
			return nil
		}
		root, err := os.OpenRoot(dir + "/" + top)
		if err != nil {
			return err
		}
		defer root.Close()
		return act(root, rest)
	}
	before := readSmall(list)
	for path := range strings.SplitSeq(before, "\x00") {
		if _, ok := t.copies[path]; !ok && path != "" {
			_ = within(path, (*os.Root).Remove) // it may have gone
		}
	}
	paths := slices.Sorted(maps.Keys(t.copies))
	for _, path := range paths {
		if err := within(path, func(root *os.Root, name string) error { return put(root, name, t.copies[path]) }); err != nil {
			t.warn("the settings in %q do not hold: %v", path, err)
		}
	}
	if now := strings.Join(paths, "\x00"); now != before {
		_ = replaceFile(list, now) // or an old copy stays
	}
}

// put makes name a file with this content, unless it is one.
func put(root *os.Root, name, content string) error {
	if file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		info, err := file.Stat()
		same := err == nil && info.Mode().IsRegular() && info.Size() == int64(len(content))
		if same {
			found, _ := io.ReadAll(io.LimitReader(file, info.Size()))
			same = string(found) == content
		}
		file.Close()
		if same {
			return nil
		}
	}
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	draft := name + ".draft-" + strconv.Itoa(unix.Gettid())
	_ = root.Remove(draft)
	file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	}
	return root.Rename(draft, name)
}

func (t *toolFinder) layerCaches(tool tool) {
	for _, pattern := range tool.caches {
		for _, dir := range t.outside.find(pattern) {
			t.Home.Places = append(t.Home.Places, dir)
			if t.outside.expand(pattern) == t.inside.expand(pattern) {
				t.layer(dir)
			}
		}
	}
	for _, path := range tool.programs {
		dir := t.outside.expand(path)
		entries, err := os.ReadDir(dir)
		onPath := slices.Contains(filepath.SplitList(t.getenv("PATH")), dir)
		if err == nil && onPath && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return !isCodeOrLink(dir, entry) }) {
			t.layer(dir)
		}
	}
	for _, path := range tool.secrets {
		if path = t.outside.expand(path); exists(path) {
			t.Hide = append(t.Hide, glob.Quote(path))
		}
	}
	for _, index := range tool.indexes {
		start, rest, _ := strings.Cut(index, "/")
		if exists(t.outside[start]) {
			found, _ := glob.Find(glob.Quote(settle(t.outside[start])) + "/" + rest)
			t.Home.Indexes = append(t.Home.Indexes, found...)
		}
	}
}

func (t *toolFinder) layer(dir string) {
	cache := Kept{dir, digest(dir)}
	err := unix.Faccessat(unix.AT_FDCWD, dir+"/.", unix.R_OK, unix.AT_EACCESS) // sudo may have left one that is closed
	if err == nil && t.mayOpen(dir) && !glob.Beneath(t.Home.Dir, settle(dir)) && !slices.Contains(t.Home.Caches, cache) {
		t.Home.Caches = append(t.Home.Caches, cache)
	}
}

// redactSettings adds TOML and JSON to the formats of [redact.Settings], which helpers link, and which must stay light.
// In those two it also drops the keys in without. What cannot be parsed is left out.
func redactSettings(name, content string, without, env []string) string {
	var document map[string]any
	var text []byte
	switch { // what was decoded can be encoded
	case filepath.Ext(name) == ".toml" || strings.HasSuffix(name, "cargo/config"):
		if toml.Unmarshal([]byte(content), &document) == nil {
			text, _ = toml.Marshal(withoutSecrets(document, without))
		}
	case filepath.Ext(name) == ".json":
		if json.Unmarshal([]byte(content), &document) != nil {
			return "{}"
		}
		text, _ = json.MarshalIndent(withoutSecrets(document, without), "", "  ") //nolint:errchkjson // see above
	default:
		return redact.Settings(name, content, env)
	}
	return string(text)
}

func withoutSecrets(value any, keys []string) any {
	switch value := value.(type) {
	case string:
		return redact.URLs(redact.Keys(value))
	case []any:
		for i := range value {
			value[i] = withoutSecrets(value[i], keys)
		}
	case map[string]any:
		for key := range value {
			if redact.Secret(key) || slices.Contains(keys, key) {
				delete(value, key)
			} else {
				value[key] = withoutSecrets(value[key], keys)
			}
		}
	}
	return value
}
