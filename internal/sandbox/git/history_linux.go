package git

import (
	"bufio"
	"cmp"
	"crypto/sha1" //nolint:gosec // it is how Git names objects
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/contain/contain/internal/sys/glob"
)

const (
	// maxCommits is how far back a file's versions are looked for.
	maxCommits = 50000
	// maxMerged is how many of a file's latest versions are tried as the sides of a merge.
	maxMerged = 6
	// madeFile, in a common directory, lists the commits that appeared while a sandbox ran, so that
	// a later one cannot pass them off as the user's. After a "!", a commit's history is unknown too.
	madeFile   = "/contain-commits"
	madeHeader = "contain-commits-1\n"
)

// Committed reports whether the file at path has content that it has in a commit which was there
// when the sandbox began, or that Git's merge of such versions gives. Git replaces a tracked file by
// removing it, which a mount would refuse; but such content is as safe as a checkout outside.
// So is a .gitmodules that only lists submodules, as git submodule add and git mv leave it.
func (s *State) Committed(path string) bool {
	repo := s.holder(path)
	return repo != nil && s.inHistory(repo, path, s.tips(repo), s.noted(repo.Common, "made"))
}

// Fetched is like Committed for the commits that Git says have come from a remote. A workload can forge that.
func (s *State) Fetched(path string) bool {
	repo := s.holder(path)
	if repo == nil {
		return false
	}
	remotes, _ := s.Tool.run("/", nil, 0, "--git-dir="+repo.Common, "rev-parse", "--remotes")
	last, _ := readFile(repo.GitDir + "/FETCH_HEAD")
	fetched := objectIDs(remotes + last)
	return len(fetched) > 0 && s.inHistory(repo, path, append(fetched, s.tips(repo)...), nil)
}

// inHistory looks for the content of the file at path in the history of tips, but not in the commits of made.
func (s *State) inHistory(repo *Repository, path string, tips, made []string) bool {
	content, err := readEntry(path)
	if err != nil {
		return false
	}
	_, err = os.Readlink(path)
	isLink := err == nil
	if !isLink && path == repo.Root+"/.gitmodules" && s.Tool.listsModules(content) {
		return true
	}
	store, err := s.Tool.openObjects(repo)
	if err != nil {
		return false
	}
	defer store.close()
	var latest []string
	for version := range store.versions(tips, made, path[len(repo.Root)+1:]) {
		if (version.mode == "120000") == isLink && isBlob(content, version.id) {
			return true
		}
		if len(latest) < maxMerged && strings.HasPrefix(version.mode, "100") {
			if kind, text := store.read(version.id); kind == "blob" {
				latest = append(latest, text)
			}
		}
	}
	return !isLink && s.Tool.isMerge(content, latest)
}

// listsModules is false for a submodule that would run a command, or take a dot file's place.
func (t Tool) listsModules(text string) bool {
	settings, err := t.parse(text)
	return err == nil && !slices.ContainsFunc(settings, func(s setting) bool {
		return s.section != "submodule" || strings.Contains("/"+s.subsection, "/.") || strings.ContainsFunc(s.subsection+s.value, unicode.IsControl) ||
			!inert(s) && (s.name != "path" || !filepath.IsLocal(s.value) || strings.Contains("/"+s.value, "/."))
	})
}

// holder returns the innermost working tree in which path lies, or nil.
func (s *State) holder(path string) *Repository {
	for dir := filepath.Dir(path); within(s.Writable, dir) && dir != "/"; dir = filepath.Dir(dir) {
		if repo := Open(dir); repo != nil {
			return repo
		}
	}
	return nil
}

// tips returns the commits of repo that the sandbox did not make: those that its references
// named at the start and, for a submodule, those that such commits of its parent name.
func (s *State) tips(repo *Repository) (tips []string) {
	tips = s.noted(repo.Common, "tips")
	parent := s.holder(repo.Root)
	if parent == nil || repo.GitDir != repo.Common {
		return tips
	}
	store, err := s.Tool.openObjects(parent)
	if err != nil {
		return tips
	}
	defer store.close()
	for version := range store.versions(s.tips(parent), s.noted(parent.Common, "made"), repo.Root[len(parent.Root)+1:]) {
		if version.mode == "160000" {
			tips = append(tips, version.id)
		}
	}
	return tips
}

// references returns the objects that a repository's references and worktrees name now, other than the sorted known ones.
func (t Tool) references(common string, known []string) []string {
	isKnown := func(id string) bool {
		_, found := slices.BinarySearch(known, id)
		return found
	}
	// Git is not asked while its files name nothing new or bear out its last answer, since each run and command wants this.
	last, asked := shownRefs.Load(common)
	text, _ := last.(string)
	switch stored, ok := storedRefs(common); {
	case ok && !slices.ContainsFunc(stored, func(id string) bool { return !isKnown(id) }):
		text = ""
	case !asked || !ok || !slices.Equal(stored, objectIDs(text)):
		text, _ = t.run("/", nil, 1, "--git-dir="+common, "show-ref", "--head", "--hash") // without them nothing is trusted
		shownRefs.Store(common, text)
	}
	entries, _ := os.ReadDir(common + "/worktrees")
	for _, entry := range entries {
		text += readLine(common+"/worktrees/"+entry.Name()+"/HEAD") + "\n"
	}
	return slices.DeleteFunc(objectIDs(text), isKnown)
}

// shownRefs has what git show-ref last printed, by common directory.
var shownRefs sync.Map

// storedRefs returns the objects that HEAD and the refs name in their files, if all of those are ordinary.
func storedRefs(common string) (ids []string, ok bool) {
	values := map[string]string{}
	packed, err := readUpTo(common+"/packed-refs", 1<<26)
	if err != nil && !errors.Is(err, fs.ErrNotExist) || exists(common+"/reftable") {
		return nil, false
	}
	for line := range strings.Lines(packed) {
		if id, ref, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); strings.HasPrefix(ref, "refs/") && values[ref] == "" {
			values[ref] = id
		} else if line[0] != '#' && line[0] != '^' {
			return nil, false
		}
	}
	read := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := readUpTo(path, 1<<10)
		if id := strings.TrimSuffix(text, "\n"); err == nil && !strings.HasPrefix(id, "ref: refs/") && !slices.Equal(objectIDs(id), []string{id}) {
			return fs.ErrInvalid
		}
		values[path[len(common)+1:]] = text
		return err
	}
	if cmp.Or(filepath.WalkDir(common+"/HEAD", read), filepath.WalkDir(common+"/refs", read)) != nil {
		return nil, false
	}
	return objectIDs(strings.Join(slices.Collect(maps.Values(values)), "\n")), true
}

// objectIDs returns the names of objects in text, sorted.
func objectIDs(text string) []string {
	ids := slices.DeleteFunc(strings.Fields(text), func(id string) bool { return len(id) < 2*sha1.Size || strings.Trim(id, "!0123456789abcdef") != "" })
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// note adds to a sorted list about one of the Known repositories, out of the workload's reach.
func (s *State) note(common, name string, ids []string) error {
	old := s.noted(common, name)
	if ids = slices.Compact(slices.Sorted(slices.Values(slices.Concat(old, ids)))); slices.Equal(ids, old) {
		return nil
	}
	return writeFile(s.Dir+"/"+name+"-"+strconv.Itoa(slices.Index(s.Known, common)), strings.Join(ids, "\n"))
}

func (s *State) noted(common, name string) []string {
	text, _ := os.ReadFile(s.Dir + "/" + name + "-" + strconv.Itoa(slices.Index(s.Known, common)))
	return strings.Fields(string(text))
}

// Accept takes the commits and pending rebases that the repositories have now for the
// user's. Call it before Settle, if no process of the sandbox has run since the last.
func (s *State) Accept() {
	for _, common := range s.Known {
		_ = s.accept(common) // then they stay untrusted
	}
}

func (s *State) accept(common string) error {
	todos, _ := glob.Find(glob.Quote(common) + "/worktrees/*" + todoFile)
	for _, path := range append(todos, common+todoFile) {
		todo, _ := readFile(path)
		for line := range strings.Lines(todo) {
			if runsCommand(line) {
				add(&s.Steps, digest(strings.TrimSpace(line)))
			}
		}
	}
	return cmp.Or(s.note(common, "made", readMade(common)), s.note(common, "tips", s.Tool.references(common, s.noted(common, "tips"))))
}

func readMade(common string) []string {
	text, _ := readUpTo(common+madeFile, 1<<30)
	return objectIDs(text)
}

// recordMade adds the commits that are new to a repository's madeFile, and puts back what a workload took from it.
func (s *State) recordMade(common string) error {
	if !isDir(common) || follow("/", common) != common {
		return nil
	}
	before, present := s.noted(common, "tips"), readMade(common)
	made := slices.Concat(s.noted(common, "made"), present)
	if fresh := s.Tool.references(common, before); len(fresh) > 0 {
		list, err := s.Tool.run("/", []string{strings.Join(append([]string{strings.Join(fresh, "\n")}, before...), "\n^") + "\n"}, 0,
			"--git-dir="+common, "-c", "core.commitGraph=false", "rev-list", "--stdin")
		if err != nil {
			list = "!" + strings.Join(fresh, " !")
		}
		made = append(made, strings.Fields(list)...)
	}
	if made = slices.Compact(slices.Sorted(slices.Values(made))); slices.Equal(made, present) {
		return nil
	}
	return cmp.Or(s.note(common, "made", made), writeFile(common+madeFile, madeHeader+strings.Join(made, "\n")+"\n"))
}

// isMerge reports whether content is what merging two of versions, from a third, gives.
func (t Tool) isMerge(content string, versions []string) bool {
	content = withoutLabels(content)
	lines := map[string]bool{}
	for line := range strings.Lines(strings.Join(versions, "\n") + "\n") {
		lines[strings.TrimRight(line, "\r\n")] = true
	}
	for line := range strings.Lines(content) {
		if line = strings.TrimRight(line, "\n"); !lines[line] && !isMarker(line) {
			return false
		}
	}
	styles := []string{"--no-diff3"}
	if strings.Contains(content, "\n|||||||\n") {
		styles = []string{"--diff3", "--zdiff3"}
	}
	for _, base := range slices.Backward(versions) {
		for _, ours := range versions {
			for _, theirs := range versions {
				if base != ours && base != theirs && ours != theirs && slices.ContainsFunc(styles, func(style string) bool {
					merged, err := t.alone().run("/", []string{"", ours, base, theirs}, 127, "merge-file", "-p", style, "/proc/self/fd/3", "/proc/self/fd/4", "/proc/self/fd/5")
					return err == nil && withoutLabels(merged) == content
				}) {
					return true
				}
			}
		}
	}
	return false
}

func isMarker(line string) bool { return oneOf(line, "<<<<<<< ||||||| ======= >>>>>>>") }

// withoutLabels removes the names from a conflict's markers. One that a shell would act on stays.
func withoutLabels(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	for i, line := range lines {
		if marker, label, _ := strings.Cut(line, " "); isMarker(marker) && !strings.ContainsAny(label, "$`;&|\r") {
			lines[i] = marker
		}
	}
	return strings.Join(lines, "\n")
}

// objectID returns the name that Git gives an object, by the same hash as like.
func objectID(like, kind, content string) string {
	hash := sha1.New() //nolint:gosec // as above
	if len(like) == 2*sha256.Size {
		hash = sha256.New()
	}
	_, _ = io.WriteString(hash, kind+" "+strconv.Itoa(len(content))+"\x00"+content)
	return hex.EncodeToString(hash.Sum(nil))
}

// isBlob reports whether checking out one of the blobs can give content.
func isBlob(content string, ids ...string) bool {
	return len(ids) > 0 && (slices.Contains(ids, objectID(ids[0], "blob", content)) ||
		slices.Contains(ids, objectID(ids[0], "blob", strings.ReplaceAll(content, "\r\n", "\n"))))
}

// objects reads a repository's objects.
type objects struct {
	questions io.Writer
	answers   *bufio.Reader
	close     func()
}

func (t Tool) openObjects(repo *Repository) (*objects, error) {
	stdin, questions, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	answers, stdout, err := os.Pipe()
	if err != nil {
		questions.Close()
		return nil, err
	}
	defer stdout.Close()
	wait, err := t.start("/", []*os.File{stdin, stdout, nil}, "--git-dir="+repo.GitDir, "cat-file", "--batch")
	if err != nil {
		questions.Close()
		answers.Close()
		return nil, err
	}
	return &objects{questions, bufio.NewReader(answers), func() {
		questions.Close()
		answers.Close()
		_, _ = wait()
	}}, nil
}

// read returns an object, or no kind. A workload can write any content under
// an object's name, and Git does not always notice, so the hash is checked here.
func (o *objects) read(id string) (kind, content string) {
	if _, err := io.WriteString(o.questions, id+"\n"); err != nil {
		return "", ""
	}
	header, _ := o.answers.ReadString('\n')
	fields := strings.Fields(header)
	if len(fields) != 3 {
		return "", ""
	}
	size, _ := strconv.Atoi(fields[2])
	if size > maxFile {
		_, _ = o.answers.Discard(size + 1)
		return "", ""
	}
	data := make([]byte, size+1)
	if _, err := io.ReadFull(o.answers, data); err != nil || objectID(id, fields[1], string(data[:size])) != id {
		return "", ""
	}
	return fields[1], string(data[:size])
}

// An entry is what a tree has under one name.
type entry struct{ mode, id string }

// versions yields what path has been in the history of tips, the nearest first, but not in the commits of made, which is sorted.
func (o *objects) versions(tips, made []string, path string) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		queue, seen, searched := slices.Clone(tips), map[string]bool{}, map[[2]string]bool{}
		for ; len(queue) > 0 && len(seen) < maxCommits; queue = queue[1:] {
			_, skipped := slices.BinarySearch(made, queue[0])
			if _, cut := slices.BinarySearch(made, "!"+queue[0]); cut || seen[queue[0]] {
				continue
			}
			seen[queue[0]] = true
			kind, text := o.read(queue[0])
			if kind != "commit" && kind != "tag" {
				continue
			}
			header, _, _ := strings.Cut(text, "\n\n")
			for line := range strings.SplitSeq(header, "\n") {
				if field, id, _ := strings.Cut(line, " "); field == "parent" || field == "object" {
					queue = append(queue, id)
				} else if field != "tree" {
					break
				} else if skipped {
					continue
				} else if found, ok := o.find(id, path, searched); ok && !yield(found) {
					return
				}
			}
		}
	}
}

// find looks for path in a tree. It gives up on reaching what an earlier search has reached.
func (o *objects) find(id, path string, searched map[[2]string]bool) (found entry, ok bool) {
	for found.id = id; !searched[[2]string{found.id, path}]; {
		if searched[[2]string{found.id, path}] = true; path == "" {
			return found, true
		}
		kind, tree := o.read(found.id)
		var name string
		name, path, _ = strings.Cut(path, "/")
		for found = (entry{}); found.id == ""; {
			about, rest, _ := strings.Cut(tree, "\x00")
			if kind != "tree" || len(rest) < len(id)/2 {
				return entry{}, false
			}
			if mode, entryName, _ := strings.Cut(about, " "); entryName == name {
				found = entry{mode, hex.EncodeToString([]byte(rest[:len(id)/2]))}
			}
			tree = rest[len(id)/2:]
		}
	}
	return entry{}, false
}
