package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sandbox/git"
	"github.com/contain/contain/internal/sandbox/protect"
	"github.com/contain/contain/internal/sandbox/redact"
	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
)

// gitInside is where a sandbox sees its copies of Git's configuration, if it can have a /run of its own.
const gitInside = "/run/contain/git"

// defaults are what every sandbox protects, whatever its profile and its caller open.
type defaults struct {
	hide, freeze   []string     // paths
	machineSecrets []string     // those that the workload's user could read
	listed         []string     // the system's directories that are opened entry by entry
	replaced       []wire.Cover // those that show the workload another file
	git            git.Plan
	gitCopies      string // where the workload sees git.Copies
	watched        wire.Watch
}

// refuseHome refuses a workspace that would give away a home or a credential, unless the caller has named it.
func (l *layout) refuseHome(homes []string) error {
	for _, home := range homes {
		// System accounts have the likes of / and /usr/sbin for want of a home.
		inside := func(dir string) bool { return glob.Beneath(l.workspace, dir) }
		wide := glob.Beneath(home, l.workspace) && home != "/" && l.workspace != "/"
		if (wide || slices.ContainsFunc(protect.Credentials(home), inside)) && !l.opensByName(l.workspace) {
			what := "holds credentials"
			if wide {
				what = "is or holds the home directory"
			}
			return remedy.For(fmt.Errorf("the sandbox would open all of %s, which %s", l.workspace, what),
				"run it in a project's directory, or name that one with "+config.Name("Sandbox.Write"))
		}
	}
	return nil
}

// findDefaultsAs is findDefaults with the rights of the workload's user.
func (l *layout) findDefaultsAs(policy Policy, mounts bool) error {
	user := policy.user.Attributes()
	if user != nil && user.Credential != nil {
		if err := os.Chown(policy.scratch, int(user.Credential.Uid), int(user.Credential.Gid)); err != nil {
			return err
		}
	}
	return account.As(user, func() error { return l.findDefaults(policy, mounts) })
}

// findDefaults looks for what to protect in all that is open.
func (l *layout) findDefaults(policy Policy, mounts bool) error {
	homes := policy.homes()
	if err := l.refuseHome(homes); err != nil {
		return err
	}
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // cannot fail
	w := &l.watched
	w.Began, w.Layered, w.Memory = now.Nano(), policy.Overlay != "", policy.memory()
	for _, entry := range policy.env {
		name, _, _ := strings.Cut(entry, "=")
		w.Env = append(w.Env, name+"=")
	}
	for _, o := range l.openings {
		if o.named && o.path != l.workspace && (o.access == writable || !protect.IsObeyed(o.path)) {
			w.Opened = append(w.Opened, o.path)
		}
	}
	l.hideCredentials(homes)

	tree := &protect.Tree{Root: l.workspace, Bounded: true, Skip: slices.Concat(policy.skipped(), l.hide)}
	if l.workspace == "/" {
		tree.Skip = append(tree.Skip, "/proc", "/sys", "/dev")
	}
	found, err := search(tree)
	if err != nil {
		return err
	}
	survey := l.surveyGit(policy, found, mounts)
	judge := protect.Judge{Git: survey.Tool, Env: w.Env, Memory: w.Memory}
	secrets := found.Secrets
	for _, name := range protect.MachineSettings() {
		if target, _ := filepath.EvalSymlinks(name); mounts && target == name && l.exposes(name, wire.Hidden) {
			secrets = append(secrets, name)
		}
	}
	for _, dir := range policy.found.Search {
		if dir, err := filepath.EvalSymlinks(dir); err == nil && !glob.Beneath(dir, l.workspace) {
			more, err := search(&protect.Tree{Root: dir, Bounded: true})
			if err != nil {
				return err
			}
			secrets = append(secrets, more.Secrets...)
		}
	}
	l.hideSecrets(judge, survey, secrets)
	l.protectCaches(policy, found.Dependencies)
	l.hide = append(l.hide, found.Closed...) // a workload may have closed one, to open it again once the search is past
	if l.git, err = survey.Plan(); err != nil {
		return err
	}
	l.openGit()
	for _, path := range l.git.Obeyed {
		if target, _ := (&layout{links: map[string]string{}}).reach("/", path); target == path && glob.Beneath(path, l.workspace) && protect.InSource(path[len(l.workspace):]) {
			tree.Obeyed = append(tree.Obeyed, path)
		} else {
			l.freeze = append(l.freeze, path)
		}
	}
	if len(tree.Obeyed) > 0 {
		if found, err = search(tree); err != nil {
			return err
		}
	}
	if w.Layered { // whose changes the guard does not see
		judge.Git = git.Tool{}
	}
	l.protectSettings(judge, found.Settings, mounts)
	l.keepHistories(mounts)
	w.Tree = tree.Save()
	return nil
}

func search(tree *protect.Tree) (*protect.Found, error) {
	found, err := tree.Search(protect.Build)
	switch {
	case errors.Is(err, protect.ErrTooLarge):
		return nil, remedy.For(fmt.Errorf("%s is too large to search for what to protect: %w", tree.Root, err),
			"run the sandbox in a smaller directory, or name the large ones with "+config.Name("Sandbox.Hide"))
	case err != nil:
		return nil, fmt.Errorf("cannot search for what to protect: %w", err)
	case slices.Contains(found.Closed, tree.Root):
		return nil, fmt.Errorf("cannot search the workspace %s for what to protect: %w", tree.Root, unix.EACCES)
	}
	return found, nil
}

// homes returns the home directories of the caller and of the workload's user, free of symbolic links.
func (p *Policy) homes() (homes []string) {
	for _, home := range []string{os.Getenv("HOME"), p.home(), accountHome()} {
		if home, err := filepath.EvalSymlinks(home); err == nil && filepath.IsAbs(home) && !slices.Contains(homes, home) {
			homes = append(homes, home)
		}
	}
	return homes
}

// accountHome is the home directory that the caller has, whatever $HOME says.
func accountHome() string {
	accounts, _ := protect.Read("/etc/passwd", 1<<20)
	for line := range strings.Lines(accounts) {
		if fields := strings.Split(line, ":"); len(fields) == 7 && fields[2] == fmt.Sprint(os.Getuid()) {
			return fields[5]
		}
	}
	return ""
}

// getenv returns a variable of the caller's. It says nothing of where another user's files are.
func (p *Policy) getenv(name string) string {
	switch {
	case name == "HOME":
		return p.home()
	case p.user == nil || name == "PATH":
		return os.Getenv(name)
	}
	return ""
}

// memory returns the directory for [protect.Judge.Memory].
func (p *Policy) memory() string {
	if state := cmp.Or(p.getenv("XDG_STATE_HOME"), p.home()+"/.local/state"); filepath.IsAbs(state) && p.home() != "" {
		return state + "/contain/hidden"
	}
	return ""
}

// skipped returns the paths that the caller hides by name, and that need no search.
func (p *Policy) skipped() (paths []string) {
	for _, pattern := range p.Hide {
		if fixed, rest := glob.Split(pattern); rest == "" {
			if path, err := filepath.EvalSymlinks(fixed); err == nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func (l *layout) findMachineSecrets() error {
	for _, pattern := range protect.MachineSecrets() {
		found, _ := glob.Find(pattern) // what cannot be searched cannot be read
		for _, path := range found {
			if !glob.Match(pattern, path) || unix.Faccessat(unix.AT_FDCWD, path, unix.R_OK, unix.AT_EACCESS) != nil {
				continue
			}
			if entries, err := os.ReadDir(path); err != nil || len(entries) > 0 {
				l.machineSecrets = append(l.machineSecrets, path)
			}
		}
	}
	return nil
}

// hideCredentials hides those of the user and the machine that lie in an open path.
func (l *layout) hideCredentials(homes []string) {
	paths := slices.Clone(l.machineSecrets)
	for _, home := range homes {
		paths = append(paths, protect.Credentials(home)...)
	}
	for _, path := range paths {
		if l.exposes(path, wire.Hidden) && (l.exposes(path, wire.Frozen) || protect.VersionOf(path).Inode != 0) {
			l.hideAround(path)
		}
	}
}

// hideAround hides a path, but not what the caller has named in it.
func (l *layout) hideAround(path string) {
	if !slices.ContainsFunc(l.openings, func(o opening) bool { return o.named && o.path != path && glob.Beneath(o.path, path) }) {
		l.hide = append(l.hide, path)
		return
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		l.hideAround(path + "/" + entry.Name())
	}
}

func (l *layout) hideSecrets(judge protect.Judge, survey *git.Survey, files []string) {
	covers, readable := judge.Secrets(files)
	l.watched.Readable = readable
	var hidden []string
	for _, c := range covers {
		named := slices.ContainsFunc(l.openings, func(o opening) bool { return o.named && o.path == c.Path })
		if c.Kind == wire.Substituted && !named && protect.VersionOf(c.Path).Mode&unix.S_IFMT == unix.S_IFREG {
			l.replaced = append(l.replaced, c)
		} else if l.hide = append(l.hide, c.Path); !named {
			hidden = append(hidden, c.Path)
		}
	}
	for root, paths := range protect.ByRepository(hidden) {
		survey.Exclude(root, paths)
	}
	survey.ExcludeAhead(hidden)
}

// surveyGit gives Git the repositories that the workload can write.
func (l *layout) surveyGit(policy Policy, found *protect.Found, mounts bool) *git.Survey {
	site := git.Site{Workspace: l.workspace, Home: policy.home(), Getenv: policy.getenv, Dir: policy.scratch, NoMounts: !mounts}
	if c := policy.user.Attributes(); c != nil && c.Credential != nil {
		site.User, l.watched.User = &git.User{UID: c.Credential.Uid, GID: c.Credential.Gid, Groups: c.Credential.Groups}, c.Credential
	}
	for _, o := range l.openings {
		if o.access == writable && o.dir && o.path != l.workspace && o.path != policy.found.Cache {
			site.Write = append(site.Write, o.path)
		}
	}
	if policy.Overlay != "" {
		site.Layered = []string{l.workspace, cmp.Or(linkedRepository(l.workspace), l.workspace)}
	}
	if mounts && !l.exposes(gitInside, wire.Hidden) && !l.opensInside(gitInside) {
		site.Inside = gitInside
	}
	survey := git.NewSurvey(site)
	l.gitCopies = survey.Inside
	dirs := slices.Clone(site.Write)
	for _, repo := range found.Repositories {
		// Deep in a build directory it is a download, which must stay removable unless it has a token. The guard disarms it if it changes.
		if repo.Zone == protect.Source || strings.Count(repo.Path[len(l.workspace):], "/") <= 2 || hasLogin(repo.Path) {
			dirs, l.watched.Known = append(dirs, repo.Path), append(l.watched.Known, repo.Path+"/.git")
		}
	}
	for _, dir := range dirs {
		survey.Add(dir)
	}
	return survey
}

// hasLogin reports whether a working tree's configuration has one in a URL.
func hasLogin(dir string) bool {
	text, _ := protect.Read(dir+"/.git/config", 1<<20)
	return redact.URLs(text) != text
}

func (l *layout) openGit() {
	l.warnings, l.freeze = append(l.warnings, l.git.Warnings...), append(l.freeze, l.git.Frozen...)
	for _, path := range l.git.Read {
		_, _ = l.open("/", path, readable) // it is only opened if it exists
	}
	for _, path := range l.git.Needed {
		if !l.exposes(path, wire.Hidden) {
			l.warn("Git does without %q, which the repository's configuration names; %s opens it", path, config.Name("Sandbox.Read"))
		}
	}
	if l.exposes(l.git.State.Dir, wire.Frozen) {
		l.freeze = append(l.freeze, l.git.State.Dir)
	}
	if l.gitCopies != gitInside {
		if _, err := l.open("/", l.git.Copies, writable); err == nil {
			l.openings[len(l.openings)-1].named = true
		}
	}
}

func (l *layout) protectSettings(judge protect.Judge, settings []protect.Setting, mounts bool) {
	frozen, watched := judge.Settings(settings)
	l.freeze, l.watched.Settings = append(l.freeze, frozen...), watched
	if mounts {
		return
	}
	for _, s := range settings { // the guard is all that they have
		if !s.Dir && enclosing(frozen, s.Path) != "" {
			l.watched.Settings = append(l.watched.Settings, protect.Snapshot(s.Path))
		}
	}
}

// keepHistories sees to it that the commits can be had back, whatever the workload removes.
func (l *layout) keepHistories(mounts bool) {
	for _, dir := range l.git.State.GitDirs {
		if mounts && !l.watched.Layered {
			if history, err := protect.KeepHistory(dir); err != nil && unix.Faccessat(unix.AT_FDCWD, dir, unix.W_OK, unix.AT_EACCESS) == nil {
				l.warn("the history of %q could not be kept: %v", dir, err)
			} else if err == nil && history.GitDir != "" {
				l.watched.Histories = append(l.watched.Histories, history)
			}
		}
		// It is no ordinary denied path, since the other names of its files must stay as they are.
		if kept := dir + "/" + protect.HistoryName; mounts && protect.VersionOf(kept).Mode&unix.S_IFMT == unix.S_IFDIR {
			l.replaced = append(l.replaced, wire.Cover{Kind: wire.Frozen, Path: kept})
		}
	}
}

// coverGit shows the workload Git's private copies, as far as the caller's own denials allow.
func (l *layout) coverGit() {
	state := &l.git.State
	state.Private = slices.DeleteFunc(state.Private, func(p git.Private) bool { return l.opensByName(p.Path) || enclosing(l.hidden, p.Path) != "" })
	for i, p := range state.Private {
		if p.IsDir {
			l.replaced = append(l.replaced, wire.Cover{Kind: wire.Bound, Path: p.Path, Text: p.Copy})
			continue
		}
		l.replaced = append(l.replaced, wire.Cover{Kind: wire.Linked, Path: p.Path, Text: p.Copy})
		if p.ReadOnly || enclosing(l.frozen, p.Path) != "" {
			state.Private[i].ReadOnly = true
			l.replaced = append(l.replaced, wire.Cover{Kind: wire.Frozen, Path: filepath.Dir(p.Copy)})
		}
	}
}

// refusedByLayer returns the patterns for what an overlay must not apply. ifNew marks those that hold only for a new path.
func (l *layout) refusedByLayer(ifNew string) []string {
	root := glob.Quote(l.workspace)
	refused := slices.Concat(l.missing[wire.Hidden], l.missing[wire.Frozen], []string{ifNew + root + "/**/.git"})
	paths := append(slices.Clone(l.watched.Tree.Obeyed), l.workspace+"/HEAD") // with which Git would take it for a bare repository
	for _, pattern := range l.git.Refused {
		refused = append(refused, ifNew+pattern)
	}
	for _, name := range protect.Obeyed() {
		paths = append(paths, l.workspace+"/"+name)
	}
	for _, path := range paths {
		if protect.VersionOf(path).Inode == 0 && !l.opensByName(path) {
			refused = append(refused, glob.Quote(path))
		}
	}
	return refused
}

// watch returns what the sandbox's guard must know, but for the covers.
func (l *layout) watch(empty bool) *wire.Watch {
	w := l.watched
	w.Empty, w.Git = empty, wire.Pack(l.git.State)
	w.Patterns, w.HiddenPatterns = l.missing[wire.Frozen], l.missing[wire.Hidden]
	w.Known = slices.Concat(w.Known, l.hidden, l.frozen, l.denials.links)
	return &w
}
