package git

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/sys/glob"
)

// maxDepth bounds includes, borrowed objects and the names of submodules, any of which may loop.
const maxDepth = 10

// A Site describes a sandbox. Its paths are absolute, and free of symbolic links.
type Site struct {
	Workspace string
	Write     []string                 // the other trees that the workload can write
	Home      string                   // may be empty
	Getenv    func(name string) string // the variables of the user outside
	User      *User                    // if that is not the caller
	Dir       string                   // an empty directory that lasts as long as the sandbox, which is shown only [Plan.Copies]
	Inside    string                   // where the sandbox sees [Plan.Copies], if at another path
	Layered   []string                 // those of the trees that an overlay covers, and that must not be changed
	NoMounts  bool                     // nothing can be replaced by a copy
}

// A Plan is what a sandbox needs for Git. Its paths are absolute, and may not exist.
type Plan struct {
	Copies   string   // a directory that the workload must be able to write
	Read     []string // the user's files that settings name, and borrowed objects
	Needed   []string // such files that only a repository names; Git does without them in silence, so the user must be told
	Frozen   []string // what must be read-only
	Obeyed   []string // the same, but in a working tree, where Git may track it: hooks, scripts, included files
	Refused  []string // under [Site.Layered], patterns for what must not be applied if it is new
	Env      []string // NAME=VALUE
	Warnings []string
	State    State
}

// A Survey finds a sandbox's [Plan].
type Survey struct {
	Site
	Tool    Tool
	plan    Plan
	user    []setting // the system's and the user's own, whether or not their conditions hold
	filters []string  // the drivers that change what is committed
	unread  []string  // the files of configuration that Git does not understand
	copies  int
	err     error
}

// NewSurvey begins one, with the user's own configuration.
func NewSurvey(site Site) *Survey {
	s := &Survey{Site: site, plan: Plan{Copies: site.Dir + "/open"}}
	writable := append([]string{site.Workspace}, site.Write...)
	s.Tool, s.Inside = Find(site.Getenv, site.User, writable), cmp.Or(site.Inside, s.plan.Copies)
	s.plan.State = State{Tool: s.Tool, Dir: site.Dir, Inside: s.Inside, Writable: writable, Layered: site.Layered}
	s.err = os.Mkdir(s.plan.Copies, 0o700)
	if s.Tool.Path != "" {
		s.copyUsers()
	}
	return s
}

// Plan ends the survey.
func (s *Survey) Plan() (Plan, error) {
	if s.Tool.Path == "" || s.err != nil {
		return s.plan, s.err
	}
	if len(s.plan.State.Known) > 0 && isTrue(get(s.user, "commit", "gpgsign")) {
		s.plan.Warnings = append(s.plan.Warnings, "commits made in the sandbox are not signed, because it has no signing key")
	}
	// Git commits a file unfiltered if its filter cannot run, as when the sandbox lacks its program.
	var first, last []setting
	for _, driver := range slices.Compact(slices.Sorted(slices.Values(s.filters))) {
		last = append(last, setting{key{"filter", driver, "required"}, "true"})
		for _, name := range []string{"clean", "smudge"} { // a required filter needs both
			fallback := setting{key{"filter", driver, name}, "cat"}
			if i := slices.IndexFunc(s.user, func(u setting) bool { return u.key == fallback.key }); i < 0 || s.user[i].value == "" {
				first = append(first, fallback)
			}
		}
	}
	path := s.plan.Copies + "/global"
	text, err := readFile(path)
	if err == nil && len(last) > 0 {
		err = writeFile(path, format(first)+text+format(last))
	}
	return s.plan, err
}

func (s *Survey) exposed(path string) bool { return within(s.plan.State.Writable, path) }

func (s *Survey) layered(path string) bool { return within(s.Layered, path) }

func add(list *[]string, path string) {
	if !slices.Contains(*list, path) {
		*list = append(*list, path)
	}
}

// freeze protects a file of Git's own.
func (s *Survey) freeze(path string) {
	if s.exposed(path) || s.exposed(follow("/", path)) {
		add(&s.plan.Frozen, path)
	}
}

// obey protects a file that a setting names.
func (s *Survey) obey(path string) {
	if strings.Contains(path, "/.git/") || within(s.plan.State.GitDirs, path) {
		s.freeze(path)
	} else if s.exposed(path) || s.exposed(follow("/", path)) {
		add(&s.plan.Obeyed, path)
	}
}

// expand returns the path that a setting's value stands for.
func (s *Survey) expand(path string) string {
	path = strings.TrimPrefix(path, ":(optional)")
	if rest, ok := strings.CutPrefix(path, "~/"); ok && s.Home != "" {
		return s.Home + "/" + rest
	}
	return path
}

// read returns the settings in a file, which may not exist.
func (s *Survey) read(path string) []setting {
	text, err := readFile(cmp.Or(follow("/", path), path))
	if err != nil && (path == os.DevNull || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR)) || s.Tool.Path == "" {
		return nil
	}
	var settings []setting
	if err == nil {
		settings, err = s.Tool.parse(text)
	}
	if err != nil {
		s.unread = append(s.unread, path)
		if !s.exposed(path) || glob.Beneath(path, s.Workspace+"/.git") { // a project may keep broken repositories for its tests
			s.plan.Warnings = append(s.plan.Warnings, fmt.Sprintf("cannot read Git's configuration in %q: %q", path, err))
		}
	}
	for _, f := range settings {
		if f.section == "filter" && oneOf(f.name, "clean process") && f.value != "" {
			s.filters = append(s.filters, f.subsection)
		}
	}
	return settings
}

// write makes a file among the copies, and returns its path in the sandbox.
func (s *Survey) write(name string, settings []setting) string {
	s.err = cmp.Or(s.err, os.WriteFile(s.plan.Copies+"/"+name, []byte(format(settings)), 0o644))
	return s.Inside + "/" + name
}

func (s *Survey) newName() string {
	s.copies++
	return strconv.Itoa(s.copies)
}

// load returns the settings of a file as the sandbox is to see them, and adds them all to seen. The files
// that it includes are copied too, under the same conditions, so that Git inside decides which apply.
func (s *Survey) load(path string, settings []setting, own bool, seen *[]setting, depth int) (shown []setting) {
	for _, f := range settings {
		*seen = append(*seen, f)
		if own && !passed(f) {
			continue
		}
		switch {
		case f.isInclude() && depth < maxDepth && s.copies < 1000:
			included := from(filepath.Dir(path), s.expand(f.value))
			s.obey(included)
			inner := s.read(included)
			if !own && !s.exposed(follow("/", included)) { // a repository that was unpacked here may name any file
				*seen = append(*seen, inner...)
				inner = slices.DeleteFunc(inner, func(f setting) bool { return !passed(f) })
			}
			copied := s.load(included, inner, own, seen, depth+1)
			// One in the repository may change with the branch, so it is copied only if it must be.
			if own || depth > 0 || !s.exposed(included) || !slices.Equal(inner, copied) {
				f.subsection, f.value = s.condition(f.subsection, path), s.write("include-"+s.newName(), copied)
			}
			if s.exposed(included) && !slices.Equal(inner, withoutSecrets(inner)) {
				s.private(included, copied, true)
			}
		case own:
			f.value = s.share(f)
		default:
			s.need(f)
		}
		shown = append(shown, f)
	}
	return withoutSecrets(shown)
}

// condition returns that of an includeIf in the file at path, as a copy elsewhere must spell it.
func (s *Survey) condition(text, path string) string {
	kind, pattern, _ := strings.Cut(text, ":")
	if !oneOf(kind, "gitdir gitdir/i worktree worktree/i") {
		return text
	}
	if rest, ok := strings.CutPrefix(pattern, "./"); ok {
		return kind + ":" + glob.Quote(filepath.Dir(follow("/", path))) + "/" + rest
	} else if rest, ok := strings.CutPrefix(pattern, "~/"); ok && s.Home != "" {
		return kind + ":" + glob.Quote(follow("/", s.Home)) + "/" + rest
	}
	return text
}

// share opens the files that one of the user's own settings needs, and returns its value for the sandbox.
func (s *Survey) share(f setting) string {
	open := func(path string) {
		if target := follow("/", path); filepath.IsAbs(path) && target != "" && !glob.Beneath(follow("/", s.Home), target) && !s.exposed(path) {
			add(&s.plan.Read, path)
		}
	}
	if oneOf(f.section+"."+f.name, "core.excludesfile core.attributesfile core.hookspath commit.template init.templatedir mailmap.file blame.ignorerevsfile diff.orderfile http.sslcainfo") {
		open(s.expand(f.value))
		if strings.HasPrefix(f.value, "~/") {
			return s.expand(f.value)
		}
	} else if f.section != "alias" && f.name != "sshcommand" { // those may hold a credential, and decide no commit
		for _, word := range scripts(command(f)) {
			if info, err := os.Stat(s.expand(word)); err == nil && info.Mode().IsRegular() {
				open(s.expand(word))
			}
		}
	}
	return f.value
}

// need opens a file outside that a repository's setting names, if its name says that it is for Git.
func (s *Survey) need(f setting) {
	path := s.expand(f.value)
	target := follow("/", path)
	switch {
	case f.section != "core" || !oneOf(f.name, "excludesfile attributesfile hookspath") || !filepath.IsAbs(path) || target == "" || target == os.DevNull || s.exposed(target):
	case mentions(filepath.Base(target), "ignore exclude attributes hooks") && !glob.Beneath(follow("/", s.Home), target):
		add(&s.plan.Read, path)
	default:
		add(&s.plan.Needed, target)
	}
}

// copyUsers copies the configuration of the user and the system.
func (s *Survey) copyUsers() {
	copyOf := func(path string) []setting {
		s.obey(path) // it may lie in a repository of dotfiles
		return s.load(path, s.read(path), true, &s.user, 0)
	}
	var global []setting
	if !isTrue(s.Getenv("GIT_CONFIG_NOSYSTEM")) {
		system := cmp.Or(s.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig")
		if exists(system) {
			s.plan.Env = append(s.plan.Env, "GIT_CONFIG_SYSTEM="+s.write("system", copyOf(system)))
		}
	} else {
		s.plan.Env = append(s.plan.Env, "GIT_CONFIG_NOSYSTEM=1")
	}
	xdg := cmp.Or(s.Getenv("XDG_CONFIG_HOME"), s.Home+"/.config") + "/git/"
	// Git would look for these in the sandbox's home, and without namespaces be refused.
	for _, standard := range [][2]string{{"excludesfile", "ignore"}, {"attributesfile", "attributes"}} {
		f := setting{key{"core", "", standard[0]}, xdg + standard[1]}
		if !exists(f.value) {
			f.value = os.DevNull
		} else {
			s.share(f)
		}
		if get(s.user, "core", f.name) == "" && (f.value != os.DevNull || s.NoMounts) {
			global = append(global, f)
		}
	}
	if path := s.Getenv("GIT_CONFIG_GLOBAL"); path != "" {
		global = append(global, copyOf(path)...)
	} else if s.Home != "" {
		global = slices.Concat(global, copyOf(xdg+"config"), copyOf(s.Home+"/.gitconfig"))
	}
	if path := s.expand(cmp.Or(get(global, "core", "excludesfile"), get(s.user, "core", "excludesfile"))); slices.Contains(s.plan.Read, path) {
		s.plan.State.Ignores = follow("/", path)
	}
	s.plan.Env = append(s.plan.Env, "GIT_CONFIG_GLOBAL="+s.write("global", global))
}

// Add protects the repository at dir, which may be bare, with its worktrees and submodules.
func (s *Survey) Add(dir string) {
	switch repo := Open(dir); {
	case repo != nil:
		s.addPointer(dir + "/.git")
		s.addGitDir(repo.Common, dir)
	case exists(dir+"/HEAD") && exists(dir+"/objects"):
		s.addGitDir(dir, "")
	case exists(dir + "/.git"):
		s.freeze(dir + "/.git")
	}
}

// addPointer protects a .git that leads to a Git directory elsewhere.
func (s *Survey) addPointer(dotGit string) {
	info, err := os.Lstat(dotGit)
	switch repo := Open(filepath.Dir(dotGit)); {
	case err != nil || info.IsDir():
	case info.Mode()&os.ModeSymlink != 0:
		s.freeze(dotGit + "/hooks") // which holds the link in place, and leaves the rest writable
	case repo != nil && s.removable(repo):
		add(&s.plan.State.Pointers, repo.Root)
	default:
		s.freeze(dotGit)
	}
}

// removable reports whether repo is a linked worktree or a submodule that Git in the sandbox
// may move or take away. No mount can hold its pointers then, so they are judged afterwards.
func (s *Survey) removable(repo *Repository) bool {
	return !s.layered(repo.Common) && !s.layered(repo.Root) && (repo.GitDir != repo.Common || strings.Contains(repo.GitDir, "/modules/")) && s.exposed(repo.Common) && s.exposed(filepath.Dir(repo.Root)) && repo.Root != s.Workspace
}

// addGitDir protects what Git runs or obeys in dir. tree is its working tree, if it is known.
func (s *Survey) addGitDir(dir, tree string) {
	state := &s.plan.State
	if !s.exposed(dir) || slices.Contains(state.GitDirs, dir) {
		return
	}
	state.GitDirs = append(state.GitDirs, dir)
	s.addHooks(dir + "/hooks")
	s.trust(dir + "/commondir")
	s.trust(dir + "/objects/info/alternates")
	s.borrow(dir+"/objects", 0)
	if s.layered(dir) { // nothing will disarm these
		for _, name := range strings.Fields("config config.worktree commondir hooks objects/info/alternates rebase-merge sequencer") {
			for _, place := range []string{"/", "/modules/**/", "/worktrees/*/"} {
				s.plan.Refused = append(s.plan.Refused, glob.Quote(dir)+place+name)
			}
		}
		s.trust(dir + "/rebase-merge")
		s.trust(dir + "/sequencer")
	}
	var settings []setting
	s.addConfig(dir+"/config", &settings)
	s.addConfig(dir+"/config.worktree", &settings)
	trees, dirs := []string{cmp.Or(submoduleTree(dir, settings), tree)}, []string{dir}
	if filepath.Base(dir) == ".git" {
		trees = append(trees, filepath.Dir(dir))
	}
	for _, entry := range s.list(dir + "/worktrees") {
		linked := dir + "/worktrees/" + entry.Name()
		repo := &Repository{linkedTree(linked), linked, dir}
		if repo.Root != "" && !s.exposed(repo.Root) && gitDirOf(repo.Root) == linked && !isDir(follow(repo.Root, ".git")) {
			add(&s.plan.Read, repo.Root+"/.git") // or Git would prune a worktree that it cannot see
		}
		if text, _ := readFile(linked + "/config.worktree"); (repo.Root != "" || s.layered(dir)) && !s.removable(repo) || !s.Tool.AllInert(text) {
			s.trust(linked + "/commondir")
			s.trust(linked + "/gitdir")
			s.addConfig(linked+"/config.worktree", &settings)
		}
		trees, dirs = append(trees, repo.Root), append(dirs, linked)
	}
	for _, tree := range slices.Compact(trees) {
		if tree != "" && s.exposed(tree) {
			s.addPointer(tree + "/.git")
			s.addPrograms(tree, slices.Concat(s.user, settings))
		}
	}
	if len(trees) > 1 || trees[0] != "" {
		s.noteHistory(dir)
	}
	for _, dir := range dirs {
		modules(dir+"/modules", s.list, func(module string) { s.addGitDir(module, "") }, 0)
	}
}

// addHooks protects a Git directory's hooks. Those that are links into the working tree may change with the branch.
func (s *Survey) addHooks(hooks string) {
	obeyTarget := func(link string) bool {
		text, err := os.Readlink(link)
		target := from(filepath.Dir(link), text)
		if err != nil || target != follow("/", link) || !s.exposed(target) {
			return false
		}
		s.obey(target)
		return true
	}
	entries, _ := os.ReadDir(hooks)
	for _, entry := range entries {
		obeyTarget(follow("/", hooks) + "/" + entry.Name())
	}
	if obeyTarget(hooks) {
		s.freeze(hooks + "/.contain") // which holds the link in place, and not what it leads to
		add(&s.plan.State.Trusted, hooks)
	} else {
		s.trust(hooks)
	}
}

// trust protects a file of a Git directory, if it exists. If not, [State.Settle] judges what appears.
func (s *Survey) trust(path string) {
	if exists(path) {
		s.freeze(path)
		add(&s.plan.State.Trusted, path)
	}
}

// list reads a directory. One that is closed is protected whole, since a workload could open it again.
func (s *Survey) list(dir string) []os.DirEntry {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrPermission) {
		s.trust(dir)
	}
	return entries
}

// modules visits the submodules' Git directories in dir. Their names may hold slashes.
func modules(dir string, list func(string) []os.DirEntry, visit func(string), depth int) {
	for _, entry := range list(dir) {
		switch path := dir + "/" + entry.Name(); {
		case entry.Type() == fs.ModeSymlink || entry.IsDir() && (exists(path+"/config") || exists(path+"/HEAD")):
			visit(path)
		case entry.IsDir() && depth < 4*maxDepth:
			modules(path, list, visit, depth+1)
		}
	}
}

// addConfig gives the sandbox a copy of one of a repository's files of configuration.
func (s *Survey) addConfig(path string, seen *[]setting) {
	var stat syscall.Stat_t
	if syscall.Lstat(path, &stat) != nil {
		return
	}
	add(&s.plan.State.Trusted, path)
	settings := s.read(path)
	if slices.Contains(s.unread, path) {
		s.freeze(path)
		return
	}
	shown := s.load(path, settings, false, seen, 0)
	// A file that has other names can only be protected under them all.
	readOnly := stat.Mode&syscall.S_IFMT != syscall.S_IFREG || stat.Nlink > 1
	if readOnly || s.NoMounts || s.Tool.Path == "" {
		s.freeze(path)
	}
	if name := s.private(path, shown, readOnly); name != "" && !readOnly {
		text, _ := readFile(path)
		b := baseline{format(shown), format(withoutSecrets(settings)), digest(text), get(settings, "core", "worktree")}
		if s.layered(path) || !s.plan.State.staysInside(path, b.tree) { // as the user has arranged
			b.tree = ""
		}
		s.err = cmp.Or(s.err, s.plan.State.remember(name, b))
	}
}

// private has the sandbox see settings in place of the file at path. It returns the name of the copy's directory.
func (s *Survey) private(path string, settings []setting, readOnly bool) (name string) {
	path = follow("/", path)
	if s.NoMounts || s.Tool.Path == "" || path == "" || slices.ContainsFunc(s.plan.State.Private, func(p Private) bool { return p.Path == path }) {
		return ""
	}
	name = s.newName()
	s.err = cmp.Or(s.err, os.Mkdir(s.plan.Copies+"/"+name, 0o700))
	s.plan.State.Private = append(s.plan.State.Private, Private{Path: path, Copy: s.write(name+"/config", settings), ReadOnly: readOnly})
	return name
}

// addPrograms protects the hooks and programs that settings name, for one working tree.
func (s *Survey) addPrograms(tree string, settings []setting) {
	for _, f := range settings {
		if f.key == (key{"core", "", "hookspath"}) && f.value != "" {
			if hooks := from(tree, s.expand(f.value)); filepath.Base(hooks) == "_" && filepath.Base(filepath.Dir(hooks)) == ".husky" {
				s.obey(filepath.Dir(hooks)) // those in _ run these
				s.addHusky(filepath.Dir(hooks))
			} else {
				s.obey(hooks)
			}
		}
		for _, word := range scripts(command(f)) {
			path := from(tree, s.expand(word))
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() || err != nil && strings.Contains(word, "/") {
				s.obey(path)
			}
		}
	}
	s.addHusky(tree + "/.husky")
}

// addHusky gives the sandbox its own copy of the directory that husky rewrites at each npm install.
func (s *Survey) addHusky(dir string) {
	path := dir + "/_"
	if s.NoMounts || follow("/", dir) != dir || !s.exposed(dir) || slices.ContainsFunc(s.plan.State.Private, func(p Private) bool { return p.Path == path }) {
		return
	}
	if !s.layered(path) {
		_ = os.Mkdir(path, 0o777) // a mount needs a place, and Git takes no notice of an empty directory
	}
	entries, err := os.ReadDir(path)
	if err != nil || follow("/", path) != path {
		return
	}
	name := s.newName()
	s.err = cmp.Or(s.err, os.Mkdir(s.plan.Copies+"/"+name, 0o755))
	s.err = cmp.Or(s.err, os.WriteFile(s.plan.Copies+"/"+name+"/.gitignore", []byte("*\n"), 0o644)) // or git clean would fail on the mount
	for _, entry := range entries {
		text, err := readFile(path + "/" + entry.Name())
		if info, infoErr := entry.Info(); err == nil && infoErr == nil {
			s.err = cmp.Or(s.err, os.WriteFile(s.plan.Copies+"/"+name+"/"+entry.Name(), []byte(text), info.Mode().Perm()))
		}
	}
	s.plan.State.Private = append(s.plan.State.Private, Private{Path: path, Copy: s.Inside + "/" + name, IsDir: true})
}

// alternates returns the directories from which objects borrows, as it spells them.
func alternates(objects string) (dirs []string) {
	text, _ := readFile(objects + "/info/alternates")
	for line := range strings.SplitSeq(text, "\n") {
		if unquoted, err := strconv.Unquote(line); err == nil && line[0] == '"' {
			line = unquoted
		}
		if line != "" && line[0] != '#' {
			dirs = append(dirs, from(objects, line))
		}
	}
	return dirs
}

// borrow opens the objects that a clone made with --shared or --reference needs.
func (s *Survey) borrow(objects string, depth int) {
	for _, dir := range alternates(objects) {
		target := follow("/", dir)
		if depth < maxDepth && filepath.Base(target) == "objects" && IsBare(filepath.Dir(target)) && !slices.Contains(s.plan.Read, dir) {
			if !s.exposed(target) {
				s.plan.Read, s.plan.State.Borrowed = append(s.plan.Read, dir), append(s.plan.State.Borrowed, target)
			}
			s.borrow(target, depth+1)
		}
	}
}

func (s *Survey) noteHistory(common string) {
	s.plan.State.Known = append(s.plan.State.Known, common)
	s.err = cmp.Or(s.err, s.plan.State.accept(common))
}
