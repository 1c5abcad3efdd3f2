package layer

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sandbox/layer/original"
)

// A fact is what is known of one path of the workspace.
type fact struct {
	Stamp    string `json:"stamp,omitempty"`    // of the file from which the layer's began; "" if there was none
	Original string `json:"original,omitempty"` // where its content is, unless that is in the store under Stamp: another key, or a blob
	Applied  string `json:"applied,omitempty"`  // the layerStamp of the layer's file when it last had nothing to apply
}

func (f fact) String() string {
	return strings.TrimRight(f.Stamp+" "+f.Original+" "+f.Applied, " ")
}

func parseFact(text string) (f fact) {
	f.Stamp, text, _ = strings.Cut(text, " ")
	f.Original, f.Applied, _ = strings.Cut(text, " ")
	return f
}

// A base has a fact for each path of a workspace. Its file has two parts.
//
// The first is the survey from the start of the last run, sorted so that it can be searched without being read:
// NUL, its length, NUL, and then path, NUL, fact, NUL, NUL for each. Versions 1 and 2 lack it.
// The second has the paths that the layer hides, as path, NUL, fact, NUL. If a path is there twice, the last counts.
type base struct {
	mapped, survey []byte
	hidden         map[string]fact
	size           int64 // of the file, less a record that a kill has cut short
}

var recordEnd = []byte{0, 0}

func (l *Layer) readBase() error {
	if l.base != nil {
		return nil
	}
	file, err := os.Open(l.dir + "/base")
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	b := &base{hidden: map[string]fact{}, size: info.Size()}
	if b.size > 0 {
		if b.mapped, err = unix.Mmap(int(file.Fd()), 0, int(b.size), unix.PROT_READ, unix.MAP_PRIVATE); err != nil {
			return &fs.PathError{Op: "mmap", Path: file.Name(), Err: err}
		}
	}
	rest := b.mapped
	if len(rest) > 0 && rest[0] == 0 {
		digits, after, _ := bytes.Cut(rest[1:], []byte{0})
		length, _ := strconv.Atoi(string(digits))
		length = max(0, min(length, len(after))) // a power cut may have shortened it
		b.survey, rest = after[:length], after[length:]
	}
	fields := strings.Split(string(rest), "\x00")
	for ; len(fields) > 2; fields = fields[2:] {
		b.hidden[fields[0]] = parseFact(fields[1])
	}
	b.size -= int64(len(strings.Join(fields, "\x00")))
	l.base = b
	return nil
}

func (l *Layer) closeBase() {
	if l.base != nil && l.base.mapped != nil {
		_ = unix.Munmap(l.base.mapped) // it fails only for what is not mapped
	}
	l.base = nil
}

// from returns the survey from the first path that is not less than name.
func (b *base) from(name string) []byte {
	low, high := 0, len(b.survey)
	for low < high {
		start := low
		if i := bytes.LastIndex(b.survey[low:(low+high)/2], recordEnd); i >= 0 {
			start += i + len(recordEnd)
		}
		if path, _, rest := nextRecord(b.survey[start:]); string(path) < name {
			low = len(b.survey) - len(rest)
		} else {
			high = start
		}
	}
	return b.survey[low:]
}

func nextRecord(survey []byte) (path, fact, rest []byte) {
	record, rest, _ := bytes.Cut(survey, recordEnd)
	path, fact, _ = bytes.Cut(record, []byte{0})
	return path, fact, rest
}

func (b *base) get(name string) fact {
	if f, ok := b.hidden[name]; ok {
		return f
	}
	if path, text, _ := nextRecord(b.from(name)); string(path) == name {
		return parseFact(string(text))
	}
	return fact{}
}

func (b *base) stamp(name string) string { return b.get(name).Stamp }

// isRecorded reports whether a path's fact is from when the layer came to hide it, and not only from the survey.
func (b *base) isRecorded(name string) bool {
	_, ok := b.hidden[name]
	return ok
}

// each calls f for the paths that begin with prefix. If it is called twice for one, the last counts.
func (b *base) each(prefix string, f func(string, fact)) {
	for rest := b.from(prefix); len(rest) > 0 && bytes.HasPrefix(rest, []byte(prefix)); {
		var path, text []byte
		path, text, rest = nextRecord(rest)
		f(string(path), parseFact(string(text)))
	}
	for name, known := range b.hidden {
		if strings.HasPrefix(name, prefix) {
			f(name, known)
		}
	}
}

// stampOf returns a text that changes whenever a file does, or "" if info is nil. Of a directory it has only the mode.
func stampOf(t *tree, name string, info fs.FileInfo) string {
	switch {
	case info == nil:
		return ""
	case info.IsDir():
		return "d" + strconv.FormatUint(uint64(stat(info).Mode&0o7777), 8)
	}
	return cmp.Or(contentStamp(t, name, info), original.Stamp(stat(info)))
}

// contentStamp returns a stamp of what an index or a ref says, or "" for any other file. Git rewrites these without changing them.
func contentStamp(t *tree, name string, info fs.FileInfo) string {
	const maxRef = 100 // so that the stamp can name a file
	if !isFile(info) || !isRef(name) || info.Size() > maxRef {
		return indexStamp(t, name)
	}
	content, err := read(t, name, info)
	if names := objectNames(string(content)); len(names) == 1 {
		return "p" + names[0] // as in packed-refs
	} else if err != nil {
		return ""
	}
	return "s" + hex.EncodeToString(content)
}

// gone is the layerStamp of a path that has been deleted.
const gone = "w"

// absent stands for a layerStamp where the layer no longer has anything, so that the workspace shows through.
const absent = "-"

// layerStamp is stampOf for the layer, where a directory that is made again is another.
func (l *Layer) layerStamp(name string, info fs.FileInfo) string {
	switch {
	case info == nil, isWhiteout(info):
		return gone
	case info.IsDir():
		var s unix.Statx_t // it may well get the same number, but not the same time of birth
		_ = l.upper.in("statx", name, func(e entry) error { return unix.Statx(e.dir, e.name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &s) })
		return fmt.Sprintf("d%d,%d.%d", stat(info).Ino, s.Btime.Sec, s.Btime.Nsec)
	}
	return stampOf(l.upper, name, info)
}

// isApplied reports whether a file of the layer is as it was when it was applied.
func (l *Layer) isApplied(name string, info fs.FileInfo) bool {
	applied := l.base.hidden[name].Applied
	return applied != "" && applied == l.layerStamp(name, info)
}

// isWhiteout reports whether a file of the layer marks a deletion.
func isWhiteout(info fs.FileInfo) bool {
	return info != nil && stat(info).Mode&unix.S_IFMT == unix.S_IFCHR
}

// movedStamp stands in for the stamp of a file that Apply has moved, which changed its ctime.
func movedStamp(m mark) string {
	return fmt.Sprintf("m%d,%o,%d,%d", m.Inode, m.Mode, m.Size, m.Modified)
}

// has reports whether a file of the workspace is as it was recorded.
func (b *base) has(t *tree, name string, info fs.FileInfo) bool {
	switch was := b.stamp(name); {
	case info != nil && strings.HasPrefix(was, "m"):
		return was == movedStamp(markOf(info))
	case info != nil && strings.Contains(was, "@"): // which is all that earlier versions had of a ref
		return was == original.Stamp(stat(info))
	default:
		return was == stampOf(t, name, info)
	}
}

func appendPair(text []byte, name, value string) []byte {
	return append(append(append(append(text, name...), 0), value...), 0)
}

// amendBase replaces some of the facts.
func (l *Layer) amendBase(facts map[string]fact, durable bool) error {
	if len(facts) == 0 {
		return nil
	}
	if err := l.readBase(); err != nil {
		return err
	}
	var text []byte
	for name, f := range facts {
		text = appendPair(text, name, f.String())
	}
	file, err := os.OpenFile(l.dir+"/base", os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	if err = file.Truncate(l.base.size); err == nil {
		_, err = file.Write(text)
	}
	if err == nil && durable {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close()); err == nil {
		l.base.size += int64(len(text))
		maps.Copy(l.base.hidden, facts)
	}
	return err
}

// restamp gives new stamps to files whose content is as it was.
func (l *Layer) restamp(stamps map[string]string) error {
	if err := l.readBase(); err != nil {
		return err
	}
	facts := map[string]fact{}
	for name, stamp := range stamps {
		f := l.base.get(name)
		f.Stamp, f.Original = stamp, cmp.Or(f.Original, f.Stamp)
		facts[name] = f
	}
	return l.amendBase(facts, true)
}

// keepOriginal copies a file of the workspace or the layer to the store, under its stamp.
func (l *Layer) keepOriginal(t *tree, name string, info fs.FileInfo) {
	if !isFile(info) {
		return
	}
	if key := indexStamp(t, name); key == "" {
		_ = t.in("copy", name, func(e entry) error { l.originals.Add(e.dir, e.name, stat(info)); return nil })
	} else if !l.originals.Has(key) {
		if content, err := read(t, name, info); err == nil && indexStamp(t, name) == key {
			l.originals.Put(key, stat(info).Mode, content)
		}
	}
}

// isMergedWhole reports whether a path is one of the files in a Git directory whose originals a merge needs.
func isMergedWhole(name string) bool {
	_, last := split(name)
	return (last == "index" || last == packedRefs || last == "config") && inRepository(name)
}

// A survey records a workspace, but for what its layer hides.
type survey struct {
	*Layer
	covered map[string]bool // whether a path hides all that the workspace has there
	copied  map[string]bool // the layer's directories that do not
	records []string        // each is a path, NUL, and a fact
	wanted  map[string]bool // the keys of the originals that are still needed
}

// rebase records the workspace as the next run will see it. Where the layer
// already hides it, what was recorded stands, so that a change there is a conflict.
func (l *Layer) rebase() error {
	switch err := l.readBase(); {
	case errors.Is(err, fs.ErrNotExist):
		l.base = &base{}
	case err != nil:
		return err
	default:
		if err := l.recordHidden(); err != nil {
			return err
		}
		f := &follower{Layer: l, view: l.upper, facts: map[string]fact{}}
		f.followRepositories("")
		if err := l.amendBase(f.facts, false); err != nil {
			return err
		}
		l.dropApplied("")
	}
	defer l.closeBase()
	s := survey{Layer: l, covered: map[string]bool{"": false}, copied: map[string]bool{}, wanted: map[string]bool{}}
	if err := s.findCovered(""); err != nil {
		return fmt.Errorf("reading the overlay %q: %w", l.name, err)
	}
	hidden := map[string]fact{}
	if len(s.covered) > 1 || len(s.copied) > 1 {
		for name, covered := range s.covered {
			if covered {
				hidden[name] = fact{}
			}
		}
		l.base.each("", func(name string, f fact) {
			if s.copied[name] || s.hidden(name) {
				hidden[name] = f
			}
		})
	}
	s.add("", nil)
	slices.Sort(s.records)
	sorted := strings.Join(append(s.records, ""), string(recordEnd))
	text := fmt.Appendf(nil, "\x00%d\x00%s", len(sorted), sorted)
	for name, f := range hidden {
		text, s.wanted[cmp.Or(f.Original, f.Stamp)] = appendPair(text, name, f.String()), true
	}
	os.Remove(l.dir + "/" + refreshedFile) // the survey is newer
	if err := l.write("base", text, false); err != nil {
		return err
	}
	l.originals.Prune(s.wanted)
	return nil
}

func (s *survey) hidden(name string) bool {
	if covered, known := s.covered[name]; known {
		return covered
	}
	dir, _ := split(name)
	s.covered[dir] = s.hidden(dir)
	return s.covered[dir]
}

// add records a directory. tracked is the index of the repository that it is in.
func (s *survey) add(dir string, tracked map[string]indexEntry) {
	names, _ := s.lower.list(dir) // whatever is found there later counts as changed
	if _, found := slices.BinarySearch(names, ".git"); found {
		tracked = readTracked(string(s.Workspace), dir)
	}
	for _, last := range names {
		name := join(dir, last)
		if last == packedRefs {
			for ref, value := range readPackedRefs(s.lower, dir) {
				if ref = join(dir, ref); !s.copied[ref] && !s.hidden(ref) && s.lower.peek(ref) == nil { // a loose one overrules it
					s.records = append(s.records, ref+"\x00"+value)
				}
			}
		}
		if s.covered[name] {
			continue
		}
		info := s.lower.peek(name)
		if info != nil && !s.copied[name] {
			f := fact{Stamp: stampOf(s.lower, name, info)}
			// Git has the originals of the files that it tracks, unless they have been edited.
			if e, ok := tracked[name]; ok && e.matches(info) {
				f.Original = fmt.Sprintf("%x:%o:%d", e.blob, stat(info).Mode, info.Size())
			} else if ok || isMergedWhole(name) {
				s.keepOriginal(s.lower, name, info)
				s.wanted[f.Stamp] = true
			}
			s.records = append(s.records, name+"\x00"+f.String())
		}
		if isDir(info) {
			s.add(name, tracked)
		}
	}
}

func (s *survey) findCovered(dir string) error {
	if opaque, err := s.opaque(dir); err != nil || opaque {
		s.covered[dir] = true
		return err
	}
	s.copied[dir] = true
	names, err := s.upper.list(dir)
	if err != nil {
		return err
	}
	for _, last := range names {
		if name := join(dir, last); !isDir(s.upper.peek(name)) {
			s.covered[name] = true
		} else if err := s.findCovered(name); err != nil {
			return err
		}
	}
	return nil
}

const opaqueAttribute = "user.overlay.opaque"

// opaque reports whether one of the layer's directories has replaced the workspace's.
func (l *Layer) opaque(dir string) (bool, error) {
	fd, err := l.upper.openFD(dir)
	if err != nil {
		return false, err
	}
	defer unix.Close(fd)
	value := make([]byte, 1)
	n, _ := unix.Fgetxattr(fd, opaqueAttribute, value)
	return n == 1 && value[0] == 'y', nil
}

func (l *Layer) setOpaque(dir string, opaque bool) error {
	fd, err := l.upper.openFD(dir)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	set := func() error { return unix.Fremovexattr(fd, opaqueAttribute) }
	if opaque {
		set = func() error { return unix.Fsetxattr(fd, opaqueAttribute, []byte("y"), 0) }
	}
	var s unix.Stat_t
	if err = set(); errors.Is(err, unix.EACCES) && unix.Fstat(fd, &s) == nil && unix.Fchmod(fd, s.Mode|0o200) == nil {
		err = cmp.Or(set(), unix.Fchmod(fd, s.Mode))
	}
	return pathError("mark", dir, err)
}
