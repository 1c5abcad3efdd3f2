package layer

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// date gives the files that have yet to be placed the present time, so that a build tool
// finds them newer than whatever it has made outside. Among themselves they keep their order.
// It also brings their marks up to date.
func (x *transaction) date() error {
	var times []int64
	for _, s := range x.Steps {
		for _, m := range s.New {
			times = append(times, m.Written)
		}
	}
	if len(times) == 0 {
		return nil
	}
	slices.Sort(times)
	times = slices.Compact(times)
	outdated, err := x.outdated(times[0])
	if err != nil {
		return err
	}
	now := time.Now().UnixNano()
	for i, s := range x.Steps {
		if x.phase == placing && !x.state(i).waiting {
			continue
		}
		for j, m := range s.New {
			if x.phase == placing && m.Linked { // another link may have been placed
				continue
			}
			order, _ := slices.BinarySearch(times, m.Written)
			name, date := join(slot(i), string(m.Path)), now+int64(order)
			// An index keeps its time too, since Git trusts those in it that are earlier.
			if m.Staged != "" || len(outdated) > 0 && outdated[join(string(s.Path), string(m.Path))] {
				date = m.Written
			}
			err := x.scratch.setTime(name, date)
			info := x.scratch.peek(name)
			if err != nil || info == nil {
				return cmp.Or(err, pathError("lstat", name, unix.ENOENT))
			}
			fresh := markOf(info)
			fresh.Path, fresh.Written, fresh.Staged = m.Path, m.Written, m.Staged
			fresh.Shared, fresh.Linked = m.Shared, fresh.Linked && !m.Shared
			s.New[j] = fresh
		}
	}
	return nil
}

func (t *tree) setTime(name string, nanoseconds int64) error {
	date := unix.NsecToTimespec(nanoseconds)
	return t.in("date", name, func(e entry) error {
		return unix.UtimesNanoAt(e.dir, e.name, []unix.Timespec{date, date}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// An outsideEdit is a file of the workspace that is newer than one of the layer's.
type outsideEdit struct {
	name     string
	modified int64
	before   int64 // when it was last changed before that; isNew if it did not exist
}

const isNew = math.MaxInt64

// outdated returns the files that may have been built from what has since been edited outside,
// and so must not come to look newer. Nothing records which files are built from which, so it goes by these signs:
//
//   - What Git tracks is a source.
//   - A file that the layer adds was built, if Git ignores it or if a file that existed has been edited since.
//   - A file that the layer changes is a source, if something outside may have been built from it
//     since: a file that is new, or that used to be the newer of the two.
func (x *transaction) outdated(oldest int64) (map[string]bool, error) {
	edits, err := x.outsideEdits(oldest)
	if len(edits) == 0 {
		return nil, err
	}
	tracked := x.tracked()
	// From here on, each edit's "before" sums up those that are at least as new.
	slices.SortFunc(edits, func(a, b outsideEdit) int { return cmp.Compare(b.modified, a.modified) })
	lastOfExisting, latestBefore := int64(math.MinInt64), int64(math.MinInt64)
	for i, e := range edits {
		if e.before != isNew || tracked[e.name] {
			lastOfExisting = max(lastOfExisting, e.modified)
		}
		if !tracked[e.name] {
			latestBefore = max(latestBefore, e.before)
		}
		edits[i].before = latestBefore
	}
	outdated := map[string]bool{}
	var unsure []string
	for _, s := range x.Steps {
		for _, m := range s.New {
			name := join(string(s.Path), string(m.Path))
			newer := sort.Search(len(edits), func(i int) bool { return edits[i].modified <= m.Written })
			switch {
			case m.isDir() || newer == 0 || tracked[name] || inRepository(name):
			case s.Old != nil && m.Path == "":
				outdated[name] = edits[newer-1].before < s.Old[0].Modified
			case m.Written < lastOfExisting:
				outdated[name] = true
			default:
				unsure = append(unsure, name)
			}
		}
	}
	ignored := x.ignored(unsure)
	for _, name := range unsure {
		outdated[name] = ignored[name]
	}
	return outdated, nil
}

// outsideEdits lists the workspace's files that are newer than a time, and that the steps leave alone.
func (x *transaction) outsideEdits(since int64) (edits []outsideEdit, err error) {
	skip := map[string]bool{string(x.Scratch): true}
	for _, s := range x.Steps {
		skip[string(s.Path)] = skip[string(s.Path)] || !s.setsMode()
	}
	var walk func(dir string)
	walk = func(dir string) {
		names, _ := x.lower.list(dir) // a build cannot see in there either
		for _, last := range names {
			name := join(dir, last)
			if last == ".git" || skip[name] {
				continue
			}
			if info := x.lower.peek(name); isDir(info) {
				walk(name)
			} else if info != nil && stat(info).Mtim.Nano() > since {
				edits = append(edits, outsideEdit{name: name, modified: stat(info).Mtim.Nano(), before: isNew})
			}
		}
	}
	walk("")
	if edits == nil {
		return nil, nil
	}
	if err := x.readBase(); err != nil {
		return nil, err
	}
	for i, e := range edits {
		if _, changed, ok := strings.Cut(x.base.stamp(e.name), "@"); ok {
			edits[i].before, _ = strconv.ParseInt(changed, 10, 64)
		}
	}
	return edits, nil
}
