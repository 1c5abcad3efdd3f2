package git

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sandbox/redact"
)

// maxCarried bounds the changed keys that are carried back at once. Each takes a run of Git.
const maxCarried = 2000

// Settle makes the sandbox's repositories safe for Git outside, and brings each private
// configuration and its real file up to date with each other. It reports each thing once.
// Call it between commands: it would take the next step from a git rebase --exec that is running.
func (s *State) Settle() []Finding {
	d := disarmer{State: s, found: s.Exchange()}
	for _, dir := range s.GitDirs {
		if !within(s.Layered, dir) {
			d.gitDir(dir)
		}
	}
	for _, common := range s.Known {
		if within(s.Layered, common) {
			continue
		}
		if err := s.recordMade(common); err != nil {
			d.fail(common+madeFile, err)
		}
	}
	for _, dir := range s.Pointers {
		d.tree(dir)
	}
	return d.found
}

// Exchange is the part of [State.Settle] that concerns private configurations.
func (s *State) Exchange() []Finding {
	d := disarmer{State: s}
	for _, p := range s.Private {
		if !p.IsDir && !p.ReadOnly {
			d.exchange(p)
		}
	}
	return d.found
}

// A baseline is a private configuration and its real file as they were last seen.
type baseline struct {
	private, actual string // as text, without secrets
	digest          string // of the real file
	tree            string // its core.worktree, which no mount holds in place
}

func digest(text string) string { return objectID(strings.Repeat("0", 64), "blob", text) }

func (s *State) remember(name string, b baseline) error {
	return writeFile(s.Dir+"/baseline-"+name, b.tree+"\x00"+b.digest+"\x00"+b.actual+"\x00"+b.private)
}

func (s *State) recall(name string) (b baseline, err error) {
	text, err := os.ReadFile(s.Dir + "/baseline-" + name)
	if parts := strings.SplitN(string(text), "\x00", 4); len(parts) == 4 {
		b.tree, b.digest, b.actual, b.private = parts[0], parts[1], parts[2], parts[3]
	}
	return b, err
}

func (c change) settings(values []string) (settings []setting) {
	for _, value := range values {
		settings = append(settings, setting{c.key, value})
	}
	return settings
}

func compare(before, after []setting) (changes []change) {
	at := map[key]int{}
	for i, s := range slices.Concat(after, before) {
		if _, ok := at[s.key]; !ok {
			at[s.key], changes = len(changes), append(changes, change{key: s.key})
		}
		if c := &changes[at[s.key]]; i < len(after) {
			c.after = append(c.after, s.value)
		} else {
			c.before = append(c.before, s.value)
		}
	}
	return slices.DeleteFunc(changes, func(c change) bool { return slices.Equal(c.before, c.after) })
}

// exchange merges the changes on both sides of a private configuration. Where they meet, outside wins.
func (d *disarmer) exchange(p Private) {
	name := filepath.Base(filepath.Dir(p.Copy))
	copied := d.Dir + "/open/" + name + "/config"
	last, err := d.recall(name)
	if err != nil {
		d.fail(p.Path, err)
		return
	}
	private, err := readFile(copied)
	found := private // which Git may be replacing, if a command is running
	lost := err != nil || follow("/", copied) != follow("/", d.Dir)+"/open/"+name+"/config"
	actual, err := readFile(p.Path)
	moved := last.tree != "" && !d.staysInside(p.Path, last.tree)
	if err != nil || !lost && !moved && private == last.private && digest(actual) == last.digest {
		return // the repository has been removed outside, or nothing has happened
	}
	inside, err := d.Tool.parse(private)
	if lost || err != nil {
		private = last.private
		inside, err = d.Tool.parse(private)
	}
	wasInside, err1 := d.Tool.parse(last.private)
	wasOutside, err2 := d.Tool.parse(last.actual)
	outside, err3 := d.Tool.parse(actual)
	if err := cmp.Or(err, err1, err2, err3); err != nil {
		d.fail(p.Path, err)
		return
	}

	theirs := compare(wasOutside, withoutSecrets(outside))
	carried, withheld := d.sort(p.Path, d.holdBack(p.Path, compare(wasInside, inside)), theirs, outside)
	if i := slices.IndexFunc(carried, func(c change) bool { return c.key == treeKey }); i >= 0 {
		last.tree = get(inside, "core", "worktree")
	} else if moved {
		last.tree, carried = "", append(carried, change{key: treeKey})
		d.found = append(d.found, Finding{p.Path, "core.worktree, which now leads through a link", p.Path, "git config --file " + quote(p.Path) + " core.worktree " + quote(get(outside, "core", "worktree"))})
	}
	if len(carried) > 0 {
		if edited, err := d.carry(p.Path, actual, carried, outside); err == nil {
			actual = edited
			outside, _ = d.Tool.parse(actual) // Git has just written it
		} else {
			withheld = append(withheld, carried...)
		}
	}
	d.withhold(p.Path, withheld)
	if len(theirs) > 0 {
		private = format(changed(inside, theirs))
	}
	if dir := filepath.Dir(copied); (lost || private != found) && os.MkdirAll(dir, 0o700) == nil && follow("/", dir) == follow("/", d.Dir)+"/open/"+name {
		err = writeFile(copied, private)
	}
	if err := cmp.Or(err, d.remember(name, baseline{private, format(withoutSecrets(outside)), digest(actual), last.tree})); err != nil {
		d.fail(p.Path, err)
	}
}

// holdBack takes the changes to a file under an overlay, and returns those to any other.
func (s *State) holdBack(path string, changes []change) []change {
	if len(changes) == 0 || !within(s.Layered, path) {
		return changes
	} else if s.unheld == nil {
		s.unheld = map[string][]change{}
	}
	s.unheld[path] = append(s.unheld[path], changes...)
	return nil
}

// sort divides the sandbox's changes to the file at path, whose settings are outside.
func (d *disarmer) sort(path string, ours, theirs []change, outside []setting) (carried, withheld []change) {
	remotes, changed := map[string]bool{}, map[key][]string{}
	for _, s := range outside {
		remotes[s.subsection] = remotes[s.subsection] || s.section == "remote" && s.name == "url"
	}
	for _, c := range theirs {
		changed[c.key] = c.after
	}
	for _, c := range ours {
		values, clash := changed[c.key]
		// These run nothing, but would send the user's next push elsewhere, or leave a commit unsigned.
		risky := c.section == "remote" && remotes[c.subsection] && len(c.after) > 0 && oneOf(c.name, "url pushurl push mirror") || c.name == "gpgsign"
		switch {
		case clash && slices.Equal(values, c.after):
		case c.key == treeKey && len(c.after) == 0 && strings.Contains(path, "/modules/"): // git submodule deinit
			carried = append(carried, c)
		case clash || risky || len(carried) == maxCarried || slices.ContainsFunc(c.settings(slices.Concat(c.before, c.after)), func(s setting) bool { return !d.harmless(path, s) }):
			withheld = append(withheld, c)
		default:
			carried = append(carried, c)
		}
	}
	return carried, withheld
}

// carry makes changes to the real configuration, whose text is old, and returns its new text.
func (d *disarmer) carry(path, old string, changes []change, outside []setting) (string, error) {
	draft, err := os.CreateTemp(d.Dir, "draft-")
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(old)
	if err := cmp.Or(err, draft.Close()); err != nil {
		return "", err
	}
	logins := map[string]string{} // a remote that is renamed keeps its token
	for _, s := range outside {
		if s.section == "remote" {
			logins[s.name+redact.URLs(s.value)] = s.value
		}
	}
	// Values go through no command line, where other users could read a token.
	var added []setting
	for _, c := range changes {
		secret := slices.ContainsFunc(c.after, func(value string) bool { return cmp.Or(logins[c.name+value], value) != redact.URLs(value) })
		edits := [][]string{{"--unset-all", c.String()}}
		for i, value := range c.after {
			switch {
			case secret:
				added = append(added, setting{c.key, cmp.Or(logins[c.name+value], value)})
			case i == 0:
				edits[0] = []string{"--replace-all", c.String(), value}
			default:
				edits = append(edits, []string{"--add", c.String(), value})
			}
		}
		for _, edit := range edits {
			worst := 0
			if edit[0] == "--unset-all" {
				worst = 5 // there was none
			}
			if _, err := d.Tool.alone().run("/", nil, worst, append([]string{"config", "--file", draft.Name()}, edit...)...); err != nil {
				return "", err
			}
		}
	}
	text, err := readFile(draft.Name())
	if err != nil {
		return "", err
	}
	if len(added) > 0 {
		text = strings.TrimSuffix(text, "\n") + "\n" + format(added)
	}
	return text, overwrite(path, old, text)
}

// overwrite changes a file under Git's lock. It does so in place: a new file
// at that name would detach the mounts that protect it in every running sandbox.
func overwrite(path, old, text string) error {
	lock, err := os.OpenFile(path+".lock", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	for tries := 0; errors.Is(err, fs.ErrExist) && tries < 100; tries++ {
		time.Sleep(10 * time.Millisecond) // nothing tells of a lock's release
		lock, err = os.OpenFile(path+".lock", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if err != nil {
		return err
	}
	lock.Close()
	defer os.Remove(lock.Name())
	if now, err := readFile(path); err != nil || now != old {
		return cmp.Or(err, errors.New("it has just been changed outside"))
	}
	file, err := os.OpenFile(path, os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	// Blank lines take up the room first, so that a full disk spoils nothing, and stand for the tail until it is cut.
	size := max(len(old), len(text))
	if _, err = file.WriteAt([]byte(strings.Repeat("\n", size-len(old))), int64(len(old))); err == nil {
		_, err = file.WriteAt([]byte(text+strings.Repeat("\n", size-len(text))), 0)
	}
	if err == nil {
		err = file.Truncate(int64(len(text)))
	}
	return cmp.Or(err, file.Close())
}

// names lists the first few keys.
func names(changes []change) string {
	const most = 8
	var list []string
	for _, c := range changes[:min(len(changes), most)] {
		list = append(list, redact.URLs(c.String()))
	}
	if len(changes) > most {
		list = append(list, fmt.Sprintf("and %d more", len(changes)-most))
	}
	return strings.Join(list, ", ")
}

// withhold keeps changes that did not reach the configuration at path in a file beside it.
func (d *disarmer) withhold(path string, changes []change) {
	if len(changes) == 0 {
		return
	}
	var settings []setting
	var restore []string
	for _, c := range changes {
		if settings = append(settings, c.settings(c.after)...); len(c.before) > 0 {
			restore = append(restore, "git config --file "+quote(path)+" --unset-all "+quote(c.String()))
		}
	}
	kept, err := keep(path, format(settings))
	if err != nil {
		d.fail(path, err)
		return
	}
	d.found = append(d.found, Finding{path, "the change to " + names(changes), kept, strings.Join(append(restore, "cat "+quote(kept)+" >>"+quote(path)), "; ")})
}
