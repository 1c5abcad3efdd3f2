package guard

import (
	"cmp"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/helper/companion"
	"github.com/contain/contain/internal/sandbox/git"
	"github.com/contain/contain/internal/sandbox/protect"
	"github.com/contain/contain/internal/sandbox/redact"
	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A moment decides how far a look goes. While a program runs, new directories are
// left alone: a test may keep its fixtures there, and a clone is not yet whole.
type moment int

const (
	whileRunning    moment = iota // the directories of sources
	betweenCommands               // those of builds too
	atEnd                         // and those of dependencies
)

// An inspector compares the workspace with what it last saw.
type inspector struct {
	wire.Watch
	git   git.State
	judge protect.Judge
	tree  *protect.Tree
	init  *wire.Conn[wire.Repair, wire.Repaired] // nil if there is none to mount anything
	fail  func(error)
	lists companion.Lists
	last  *protect.Found // between commands

	commands  map[int]bool  // those that are running
	commanded bool          // one has run since the last look
	activity  uint64        // of the workload, before the last look
	ran       bool          // it has run since the last look into build directories
	rest      time.Duration // how long to leave the processor to others after the last look

	settings map[string]wire.File    // as they were last trusted
	earlier  map[string][]string     // the other contents that they were trusted with
	readable map[string]wire.Version // the files with a secret's name that stay so
	known    map[string]bool         // the patterns' matches, and each .git that is protected
	suspects map[string]suspect      // what appeared while the workload ran, and is yet to be judged
	gone     map[string]time.Time    // since when a covered path has been missing
	told     map[report.Unprotected]bool
	unheard  []report.Unprotected // what was found between commands, for the next one
}

type suspect struct {
	version wire.Version
	since   time.Time
	fetched bool // it waits for the command's end
}

func newInspector(w *wire.Watch) (*inspector, error) {
	in := &inspector{
		Watch: *w, tree: protect.Resume(w.Tree), commands: map[int]bool{}, settings: map[string]wire.File{}, earlier: map[string][]string{},
		readable: map[string]wire.Version{}, known: map[string]bool{}, suspects: map[string]suspect{}, gone: map[string]time.Time{}, told: map[report.Unprotected]bool{},
	}
	if err := wire.Unpack(w.Git, &in.git); err != nil {
		return nil, err
	}
	in.Tree, in.judge = wire.Tree{}, protect.Judge{Git: in.git.Tool, Env: w.Env, Memory: w.Memory}
	for _, f := range w.Settings {
		in.settings[f.Path] = f
	}
	for _, f := range w.Readable {
		in.readable[f.Path] = f.Version
	}
	for _, name := range w.Known {
		in.known[name] = true
	}
	if !w.Empty || w.Socket == nil {
		in.activity = unknown
	}
	return in, nil
}

// tell adds to the findings. Only a file that is set aside is news a second time.
func (in *inspector) tell(u report.Unprotected) {
	if in.told[u] && u.Cause != report.LapseSetAside {
		return
	}
	in.told[u] = true
	for list := range in.lists.All() {
		list.Unprotected = in.listed(list.Unprotected, u)
	}
	if in.lists.Idle() {
		in.unheard = in.listed(in.unheard, u)
	}
}

// listed appends to a bounded list.
func (in *inspector) listed(list []report.Unprotected, u report.Unprotected) []report.Unprotected {
	if len(list) >= report.MaxListed {
		return list
	} else if len(list) == report.MaxListed-1 {
		u = report.Unprotected{Path: in.tree.Root + "/**/*" + protect.AsideSuffix + "*", Cause: report.LapseUnlisted}
	}
	return append(list, u)
}

// ask returns the init's answer, which is zero if the sandbox has ended.
func (in *inspector) ask(request wire.Repair) (reply wire.Repaired) {
	if in.init == nil {
		return reply
	}
	err := in.init.Send(request)
	if err == nil {
		reply, err = in.init.Receive()
	}
	if err != nil {
		in.init = nil
	} else if reply.Failed != nil {
		in.fail(reply.Failed)
	}
	return reply
}

// repair has the init mount covers, and returns the workload's activity.
func (in *inspector) repair(covers []wire.Cover) uint64 {
	reply := in.ask(wire.Repair{Covers: covers})
	switch vacant := in.Empty && len(in.commands) == 0; {
	case in.init == nil && vacant && in.activity == 0:
		return 0
	case in.init == nil, reply.Activity == 0 && !vacant: // a process may come and go between two questions
		return unknown
	}
	return reply.Activity
}

// wanted returns those of the covers that pick selects, as they should be now.
func (in *inspector) wanted(pick func(wire.Cover) bool) (covers []wire.Cover) {
	in.Covers = slices.DeleteFunc(in.Covers, func(c wire.Cover) bool {
		if !pick(c) {
			return false
		}
		since, wasGone := in.gone[c.Path]
		if protect.VersionOf(c.Path).Inode == 0 {
			in.gone[c.Path] = cmp.Or(since, time.Now())
			return false
		}
		delete(in.gone, c.Path)
		// An editor leaves a name free for an instant. After longer, the workload may have taken it.
		if wasGone && time.Since(since) > pause && c.Kind == wire.Frozen && in.obeyed(c.Path) {
			return true
		}
		if c.Kind == wire.Substituted {
			if text, _ := protect.Read(c.Path, 1<<20); strings.HasSuffix(c.Path, "/.git/config") {
				c.Text = redact.URLs(text)
			} else {
				c.Text = redact.Settings(c.Path, text, in.Env)
			}
		}
		covers = append(covers, c)
		return false
	})
	return covers
}

// obeyed reports whether a path in the tree has an obeyed name, or lies in a directory that has.
func (in *inspector) obeyed(name string) bool {
	for ; len(name) > len(in.tree.Root) && glob.Beneath(name, in.tree.Root); name = path.Dir(name) {
		if protect.IsObeyed(name) || slices.Contains(in.tree.Obeyed, name) {
			return true
		}
	}
	return false
}

// exempt reports whether the caller has opened a path, or the workload cannot write it.
func (in *inspector) exempt(name string) bool {
	return slices.ContainsFunc(in.Opened, func(opened string) bool { return glob.Beneath(name, opened) && (name == opened || in.obeyed(opened)) }) ||
		slices.ContainsFunc(in.Covers, func(c wire.Cover) bool { return c.Kind != wire.Reopened && glob.Beneath(name, c.Path) })
}

// cover protects more paths from now on.
func (in *inspector) cover(covers ...wire.Cover) {
	if in.init == nil || len(covers) == 0 {
		return
	}
	for i, c := range covers {
		if target, err := filepath.EvalSymlinks(c.Path); err == nil && c.Kind == wire.Hidden {
			covers[i].Path = target
		}
	}
	in.Covers = append(in.Covers, covers...)
	slices.SortStableFunc(in.Covers, func(a, b wire.Cover) int { return strings.Compare(a.Path, b.Path) })
	in.Covers = slices.Compact(in.Covers)
	in.repair(covers)
	in.exclude(covers)
}

// exclude has Git in the sandbox ignore the files that covers hide. If that fails, Git names the file that it cannot add.
func (in *inspector) exclude(covers []wire.Cover) {
	var hidden []string
	for _, c := range covers {
		if c.Kind == wire.Hidden {
			hidden = append(hidden, c.Path)
		}
	}
	_ = in.git.ExcludeAhead(hidden)
	for root, paths := range protect.ByRepository(hidden) {
		if added, err := in.git.Exclude(root, paths); err == nil && len(added) > 0 {
			in.cover(wire.Cover{Kind: wire.Linked, Path: added[0].Path, Text: added[0].Copy})
		}
	}
}

// look protects and sets aside what has changed. unsettled asks for another look soon.
func (in *inspector) look(when moment) (found *protect.Found, unsettled bool) {
	began := time.Now()
	err := account.As(&syscall.SysProcAttr{Credential: in.User}, func() error {
		before := in.repair(in.wanted(func(wire.Cover) bool { return true }))
		var restore func()
		found, restore = in.search(when)
		defer restore()
		changed := in.changedSettings(found)
		quiet := func() bool {
			return in.Layered || before != unknown && before == in.activity && in.repair(nil) == before
		}
		outside := quiet()
		unsettled = in.hideSecrets(found, outside || in.Empty && !in.commanded) // a server that runs on is less likely to have made one than the user
		in.commanded = len(in.commands) > 0 || in.commanded && when == whileRunning
		in.matchPatterns(outside)
		if outside && !in.Layered && before != 0 && len(changed)+len(in.newRepositories(found)) > 0 {
			time.Sleep(12 * time.Millisecond) // the kernel counts a running process's time at its next tick
			outside = quiet()
		}
		in.ran = in.ran || !outside
		in.judgeRepositories(found, outside, when)
		unsettled = in.judgeSettings(changed, outside, when) || unsettled
		in.activity, in.ran = before, in.ran && (when == whileRunning || before != 0)
		return nil
	})
	if err != nil {
		found = &protect.Found{}
		in.tell(report.Unprotected{Path: in.tree.Root, Cause: report.LapseUnchecked})
	}
	if err := in.git.Hold(); err != nil {
		in.tell(report.Unprotected{Path: string(in.git.Held), Cause: report.LapseUnchecked, Detail: err.Error()})
	}
	in.rest = time.Since(began)
	return found, unsettled
}

// search opens the directories that the workload has closed, until restore is called.
func (in *inspector) search(when moment) (found *protect.Found, restore func()) {
	var undo []func()
	restore = func() {
		for _, f := range slices.Backward(undo) {
			f()
		}
	}
	if in.tree.Root == "" || when == atEnd && in.Layered {
		return &protect.Found{}, restore
	}
	if when == betweenCommands {
		if in.tree.StillHolds(in.last) {
			return in.last, restore
		}
		defer func() { in.last = found }()
	}
	const maxRounds = 16
	for round, again := 0, true; again; round++ {
		var err error
		if found, err = in.tree.Search([...]protect.Zone{protect.Source, protect.Build, protect.Dependency}[when]); err != nil {
			in.tell(report.Unprotected{Path: in.tree.Root, Cause: report.LapseUnchecked})
		}
		again = false
		for _, dir := range found.Closed {
			if in.exempt(dir) || when == whileRunning && !in.obeyed(dir) {
				continue
			}
			if fd, err := openDir(dir); err == nil && round < maxRounds {
				closeAgain, opened := allow(fd)
				if undo, again = append(undo, closeAgain), again || opened; opened {
					continue
				}
			}
			in.tell(report.Unprotected{Path: dir, Cause: report.LapseUnchecked})
		}
	}
	return found, restore
}

// openDir follows no link, with which the workload could lead the guard out of the workspace.
func openDir(dir string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, dir, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// allow gives a directory's owner every permission, until undo, which also closes it.
func allow(dir int) (undo func(), changed bool) {
	var stat unix.Stat_t
	name := "/proc/self/fd/" + strconv.Itoa(dir)
	changed = unix.Fstat(dir, &stat) == nil && stat.Mode&0o700 != 0o700 && unix.Chmod(name, stat.Mode&0o7777|0o700) == nil
	return func() {
		if changed {
			_ = unix.Chmod(name, stat.Mode&0o7777) // it has just been changed
		}
		unix.Close(dir)
	}, changed
}

// hideSecrets hides those that were made outside. One that the workload made is no secret from it.
func (in *inspector) hideSecrets(found *protect.Found, outside bool) (unsettled bool) {
	var changed []string
	for _, name := range found.Secrets {
		version := protect.VersionOf(name)
		if last, seen := in.readable[name]; seen && last == version || slices.Contains(in.Opened, name) ||
			slices.ContainsFunc(in.Covers, func(c wire.Cover) bool {
				return glob.Beneath(name, c.Path) && (c.Kind == wire.Hidden || c.Kind == wire.Substituted)
			}) {
			continue
		}
		in.readable[name], changed = version, append(changed, name)
	}
	if len(changed) == 0 {
		return false
	}
	if !outside {
		changed = in.madeAtRest(changed)
	}
	if in.init != nil {
		covers, _ := in.judge.Secrets(changed)
		in.cover(covers...)
	}
	return true
}

// madeAtRest keeps those of the files that have changed since the workload last ran. A workload
// could pass a file of its own off as such, which would only hide it; settings need surer proof.
func (in *inspector) madeAtRest(files []string) []string {
	const skew = 10 * time.Millisecond
	ran, now := in.ask(wire.Repair{LastRun: true}).LastRun, time.Now().UnixNano()
	return slices.DeleteFunc(files, func(name string) bool {
		changed := in.readable[name].Changed
		return changed < ran+int64(skew) || changed > now // a file server's clock may be ahead
	})
}

// matchPatterns protects the new matches of the caller's patterns.
func (in *inspector) matchPatterns(outside bool) {
	for kind, patterns := range [][]string{wire.Hidden: in.HiddenPatterns, wire.Frozen: in.Patterns} {
		for _, pattern := range patterns {
			found, err := glob.Find(pattern)
			if err != nil {
				in.tell(report.Unprotected{Path: pattern, Cause: report.LapseUnchecked})
			}
			for _, name := range found {
				switch {
				case in.known[name]:
				case !glob.Match(pattern, name): // a directory on the way has been closed
					in.tell(report.Unprotected{Path: name, Cause: report.LapseUnchecked})
				default:
					if in.known[name] = true; !outside {
						in.tell(report.Unprotected{Path: name, Cause: report.LapseCreated})
					}
					in.cover(wire.Cover{Kind: wire.CoverKind(kind), Path: name})
				}
			}
		}
	}
}

func (in *inspector) newRepositories(found *protect.Found) []protect.Place {
	return slices.DeleteFunc(slices.Clone(found.Repositories), func(p protect.Place) bool {
		// Git takes a working tree for a bare repository once its .git has been spoilt.
		return in.known[p.Path+"/.git"] && (!git.IsBare(p.Path) || protect.VersionOf(p.Path+"/.git").Inode == 0)
	})
}

// madeOutside reports whether a change can be trusted, if the workload has not run since the last look.
func (in *inspector) madeOutside(name string, zone protect.Zone) bool {
	_, suspected := in.suspects[name]
	return in.Layered || !suspected && (zone == protect.Source || zone == protect.Build && !in.ran)
}

// judgeRepositories protects those that were made outside, and disarms the others.
func (in *inspector) judgeRepositories(found *protect.Found, outside bool, when moment) {
	var findings []git.Finding
	for _, repo := range in.newRepositories(found) {
		dotGit := repo.Path + "/.git"
		switch {
		case in.exempt(dotGit) || in.exempt(repo.Path):
		case repo.Zone != protect.Source && !in.touched(repo.Path):
		case outside && in.madeOutside(dotGit, repo.Zone) && !in.known[dotGit]:
			in.adopt(repo.Path)
		case when == whileRunning:
			in.suspects[dotGit] = suspect{}
		default:
			in.suspects[dotGit] = suspect{}
			findings = append(findings, in.git.Disarm(repo.Path)...)
		}
	}
	if when == atEnd || when == betweenCommands && len(in.commands) == 0 {
		if !in.ran && !in.Layered {
			in.git.Accept()
		}
		findings = append(findings, in.git.Settle()...)
	} else if in.Layered && when == betweenCommands { // an apply need not wait for every command
		findings = append(findings, in.git.Exchange()...)
	}
	for _, f := range findings {
		u := report.Unprotected{Path: f.Path, Cause: report.LapseSetAside, Detail: f.What, Restore: f.Restore}
		if f.Kept == "" {
			u.Cause = report.LapseUnchecked
		}
		in.tell(u)
	}
	for _, h := range in.Histories {
		lacks := func(name string) bool { return protect.VersionOf(h.GitDir+"/"+name).Inode == 0 }
		if when != whileRunning && !lacks(protect.HistoryName) && (lacks("HEAD") || lacks("objects") || lacks("refs")) {
			in.tell(report.Unprotected{Path: h.GitDir, Cause: report.LapseRemoved, Restore: h.Restore})
		}
	}
}

// touched reports whether anything that Git obeys in a repository has changed since the sandbox began.
func (in *inspector) touched(dir string) bool {
	hooks, _ := glob.Find(glob.Quote(dir) + "/.git/hooks/*")
	return git.IsBare(dir) && in.isNew(dir) || slices.ContainsFunc(append(hooks, dir+"/.git", dir+"/.git/config", dir+"/.git/hooks", dir+"/config", dir+"/HEAD"),
		func(name string) bool { return protect.VersionOf(name).Changed >= in.Began })
}

// adopt protects a repository that was made outside.
func (in *inspector) adopt(dir string) {
	gitDir := dir + "/.git"
	if in.known[gitDir] = true; git.IsBare(dir) {
		gitDir = dir
	}
	if protect.VersionOf(gitDir).Mode&unix.S_IFMT != unix.S_IFDIR {
		in.cover(wire.Cover{Kind: wire.Frozen, Path: gitDir})
		return
	}
	config := wire.Cover{Kind: wire.Frozen, Path: gitDir + "/config"}
	if text, _ := protect.Read(config.Path, 1<<20); gitDir != dir {
		config.Kind, config.Text = wire.Substituted, redact.URLs(text)
	}
	in.cover(config, wire.Cover{Kind: wire.Frozen, Path: gitDir + "/hooks"})
	if !in.Layered {
		in.git.GitDirs, in.git.Trusted = append(in.git.GitDirs, gitDir), append(in.git.Trusted, config.Path, gitDir+"/hooks")
	}
}

// isNew reports whether a directory was made since the sandbox began, where the file system can tell.
func (in *inspector) isNew(dir string) bool {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, dir, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat)
	return err == nil && dir != in.tree.Root && stat.Mask&unix.STATX_BTIME != 0 && stat.Btime.Sec*1e9+int64(stat.Btime.Nsec) > in.Began
}

// A change is a file with an obeyed name that is not the one last trusted.
type change struct {
	protect.Setting
	file wire.File
}

func (in *inspector) changedSettings(found *protect.Found) (changed []change) {
	for _, s := range found.Settings {
		if !s.Dir && !protect.IsSetAside(s.Path) && !in.exempt(s.Path) && protect.VersionOf(s.Path) != in.settings[s.Path].Version {
			changed = append(changed, change{s, protect.Snapshot(s.Path)})
		}
	}
	return changed
}

func (in *inspector) judgeSettings(changed []change, outside bool, when moment) (unsettled bool) {
	var adopted []protect.Setting
	for _, c := range changed {
		last, suspected := in.suspects[c.Path]
		if last.fetched && last.version != c.file.Version {
			last, suspected = suspect{}, false
		}
		switch {
		case outside && in.madeOutside(c.Path, c.Zone):
			in.trust(c.file)
			adopted = append(adopted, c.Setting)
		case when == whileRunning && last.fetched:
		case when == whileRunning && in.isNew(path.Dir(c.Top)):
			in.suspects[c.Path] = suspect{}
		case when == whileRunning && (!suspected || last.version != c.file.Version) && (!suspected || time.Since(last.since) < slowLook):
			in.suspects[c.Path], unsettled = suspect{version: c.file.Version, since: cmp.Or(last.since, time.Now())}, true
		case when == whileRunning && time.Since(last.since) < pause:
			unsettled = true
		default:
			delete(in.suspects, c.Path)
			in.judgeFile(c, when)
		}
	}
	for _, s := range adopted {
		if s.Zone == protect.Source && (in.Layered || !in.judge.Tracked([]string{s.Path})[s.Path]) {
			in.cover(wire.Cover{Kind: wire.Frozen, Path: s.Path})
		}
	}
	in.putBackRemoved(outside, when)
	return unsettled
}

func (in *inspector) trust(file wire.File) {
	if last := in.settings[file.Path].Content; last != nil && !slices.Contains(in.earlier[file.Path], *last) {
		in.earlier[file.Path] = append(in.earlier[file.Path], *last)
	}
	in.settings[file.Path] = file
}

// judgeFile sets a file aside, unless its content is one that the workload did not write.
func (in *inspector) judgeFile(c change, when moment) {
	last, content := in.settings[c.Path], c.file.Content
	seen := content != nil && (last.Content != nil && *content == *last.Content || slices.Contains(in.earlier[c.Path], *content))
	if seen || in.hasTwin(c) || in.git.Committed(c.Path) && protect.VersionOf(c.Path) == c.file.Version {
		in.trust(c.file)
		return
	}
	// A clone is left as its owner made it. No tool obeys it until the user opens that project.
	for root := range protect.ByRepository([]string{c.Path}) {
		if in.isNew(root) || c.Zone != protect.Source && glob.Beneath(root, in.tree.Root) && !in.known[root+"/.git"] && root != in.tree.Root {
			if staged, _ := in.git.Tool.Staged(root, []string{c.Path}); staged[c.Path] {
				in.settings[c.Path] = wire.File{Path: c.Path, Version: c.file.Version}
				in.tell(report.Unprotected{Path: c.Top, Cause: report.LapseCreated})
				return
			}
		}
	}
	// If the old file came back after a pull, the command's next git commit -a would undo a teammate's change.
	detail := ""
	if in.git.Fetched(c.Path) {
		if when == whileRunning {
			in.suspects[c.Path] = suspect{version: c.file.Version, fetched: true}
			return
		}
		detail = "a fetched change, which git commit -a would now undo"
	}
	kept, err := setAside(c.Path)
	switch {
	case errors.Is(err, unix.ENOENT):
	case err != nil:
		in.tell(report.Unprotected{Path: c.Path, Cause: report.LapseCreated})
	default:
		if last.Version.Inode != 0 {
			in.putBack(last)
		}
		in.tell(report.Unprotected{Path: c.Path, Cause: report.LapseSetAside, Detail: detail, Restore: "mv " + protect.Quote(kept) + " " + protect.Quote(c.Path)})
	}
}

// hasTwin reports whether a file has come with a package that was moved or copied: a trusted one has the same
// name and content. At the top of the workspace it does not count, since a test's fixture would then be obeyed.
func (in *inspector) hasTwin(c change) bool {
	project := path.Dir(c.Top)
	if c.file.Content == nil || project == in.tree.Root || !protect.IsObeyed(c.Top) || in.known[project+"/.git"] {
		return false
	}
	for name, file := range in.settings {
		if file.Content != nil && *file.Content == *c.file.Content && strings.HasSuffix(name, c.Path[len(project):]) {
			return true
		}
	}
	return false
}

// setAside renames a file, and replaces none.
func setAside(name string) (kept string, err error) {
	dir, err := openDir(path.Dir(name))
	if err != nil {
		return "", err
	}
	undo, _ := allow(dir)
	defer undo()
	base := path.Base(name)
	for n := 0; ; n++ {
		kept = base[:min(len(base), unix.NAME_MAX-32)] + protect.AsideSuffix
		if n > 0 {
			kept += "." + strconv.Itoa(n)
		}
		if unix.Fstatat(dir, kept, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW) != nil {
			return path.Join(path.Dir(name), kept), unix.Renameat(dir, base, dir, kept)
		}
	}
}

// putBack writes a file as it was last trusted, if its content was kept.
func (in *inspector) putBack(file wire.File) bool {
	root, err := os.OpenRoot(in.tree.Root)
	if err != nil || file.Content == nil {
		return false
	}
	defer root.Close()
	name := strings.TrimPrefix(file.Path, in.tree.Root+"/")
	_ = root.MkdirAll(path.Dir(name), 0o777) // or the next fails
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, os.FileMode(file.Version.Mode).Perm())
	if err != nil {
		return false
	}
	_, err = f.WriteString(*file.Content)
	// Its version stays the old one, so the next look compares its content.
	return cmp.Or(err, f.Close()) == nil
}

// putBackRemoved restores the tracked settings that the workload has removed, which may have forbidden a tool something.
func (in *inspector) putBackRemoved(outside bool, when moment) {
	for name, file := range in.settings {
		if file.Version.Inode == 0 || protect.VersionOf(name).Inode != 0 {
			continue
		}
		_, suspected := in.suspects[name]
		if !outside && when == whileRunning || suspected && when == whileRunning {
			in.suspects[name] = suspect{since: time.Now()}
			continue
		}
		delete(in.suspects, name)
		project := path.Dir(name)
		for in.obeyed(project) {
			project = path.Dir(project)
		}
		if (!outside || suspected) && nearest(project) == project && in.judge.Tracked([]string{name})[name] && in.putBack(file) {
			in.tell(report.Unprotected{Path: name, Cause: report.LapseRemoved})
		} else {
			in.trust(wire.File{Path: name})
		}
	}
}
