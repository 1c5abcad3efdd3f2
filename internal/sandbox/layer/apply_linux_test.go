package layer

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/test/testbed"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the property tests")
	seeds     = flag.Uint64("seeds", 2, "how many seeds they try")
)

const (
	killAt    = "CONTAIN_TEST_KILL_AT"
	onlyPaths = "CONTAIN_TEST_PATHS" // that apply takes
)

func TestMain(m *testing.M) {
	if at := os.Getenv(killAt); at != "" {
		os.Exit(runUntilKilled(at))
	}
	testbed.Main(m)
}

// runUntilKilled does what the arguments say, and is killed at a checkpoint: "7" is the seventh, and "step 2" the second of that name.
func runUntilKilled(at string) int {
	only, count := "", at
	if i := strings.LastIndexByte(at, ' '); i >= 0 {
		only, count = at[:i], at[i+1:]
	}
	left, _ := strconv.Atoi(count)
	checkpoint = func(name string) {
		if only == "" || name == only {
			if left--; left == 0 {
				unix.Kill(os.Getpid(), unix.SIGKILL)
			}
		}
	}
	if os.Args[2] == "true" {
		renameat2 = plainRename
	}
	if err := map[string]func() error{"apply": apply, "discard": discard, "back": rollBack}[os.Args[1]](); err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}

func plainRename(fromDir int, from string, toDir int, to string, flags uint) error {
	if flags != 0 {
		return unix.EINVAL
	}
	return unix.Renameat(fromDir, from, toDir, to)
}

func discard() error { return Discard("try") }

func apply() error { return applyPaths(strings.Fields(os.Getenv(onlyPaths))...) }

func applyPaths(paths ...string) error {
	l, err := Open("try")
	if err != nil {
		return err
	}
	defer l.Close()
	_, err = l.Apply(paths...)
	return err
}

// rollBack is Discard, but keeps the layer for another attempt.
func rollBack() error {
	l, err := Open("try")
	if err != nil {
		return err
	}
	defer l.Close()
	x, err := l.resume()
	if err != nil {
		return err
	}
	defer func() { x.scratch.close() }()
	return x.rollBack()
}

// A trial is a workspace with an overlay named "try".
type trial struct {
	*testing.T
	dir    string
	plain  bool // renames have no flags
	random *rand.Rand
	texts  int
}

func newTrial(t *testing.T, dir, script string) *trial {
	testbed.NeedPrograms(t, "git")
	home := testbed.Dir(t)
	t.Cleanup(func() { checkpoint, renameat2 = func(string) {}, unix.Renameat2; removeAll(filepath.Split(home)) })
	t.Setenv("XDG_STATE_HOME", home+"/state")
	r := &trial{T: t, dir: cmp.Or(dir, home) + "/work"}
	testbed.Check(t, os.Mkdir(r.dir, 0o755))
	r.outside(script)
	return r
}

func (r *trial) run(argv ...string) string {
	r.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = r.dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_OPTIONAL_LOCKS=0",
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com")
	output, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("%q: %v\n%s", argv, err, output)
	}
	return string(output)
}

func (r *trial) outside(script string) string { r.Helper(); return r.run("sh", "-ec", script) }

func (r *trial) inside(script string) string {
	r.Helper()
	return r.run(testbed.Contain(r), "run", "--sandbox", "--overlay", "try", "sh", "-ec", script)
}

// killed does an action in a process of its own, and reports whether that got as far as the checkpoint.
func (r *trial) killed(action, at string) bool {
	r.Helper()
	cmd := exec.Command("/proc/self/exe", action, strconv.FormatBool(r.plain))
	cmd.Env = append(os.Environ(), killAt+"="+at)
	output, err := cmd.CombinedOutput()
	if err != nil && cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != unix.SIGKILL {
		r.Fatalf("%s, to be killed at %s: %v: %s", action, at, err, output)
	}
	return err != nil
}

func (r *trial) phase() phase {
	l, err := Open("try")
	testbed.Check(r, err)
	defer l.Close()
	return l.phase
}

// snapshot prints the files, modes and refs. Of Git's objects, which only accumulate, fsck has the say.
// A sandbox has a private copy of .git/config.
const (
	listRefs = `git for-each-ref --format='%(refname) %(objectname)'; echo HEAD $(git rev-parse HEAD)`
	snapshot = `find . -path ./.git/objects -prune -o -path ./.git/config -o -printf '%p %M %l\n' -type f ! -path ./.git/index -exec cksum {} + | sort; git ls-files -s; ` + listRefs
)

func (r *trial) want(state, when string) {
	r.Helper()
	if got := r.outside(snapshot); got != state {
		r.Fatalf("%s, the workspace lacks %q and has %q", when, onlyIn(state, got), onlyIn(got, state))
	}
}

// onlyIn returns the lines of a that b lacks.
func onlyIn(a, b string) []string {
	return slices.DeleteFunc(strings.Split(a, "\n"), func(line string) bool { return strings.Contains("\n"+b, "\n"+line+"\n") })
}

// wantWhole checks the repository, and that each ref has one of the values that it may.
func (r *trial) wantWhole(before, after, when string) {
	r.Helper()
	refs := r.outside("git fsck --no-dangling >/dev/null; " + listRefs)
	for line := range strings.Lines(refs) {
		if !strings.Contains(before+after, line) && !strings.HasPrefix(line, "HEAD ") {
			r.Fatalf("%s, there is the ref %q", when, line)
		}
	}
	for line := range strings.Lines(before) {
		if ref, _, _ := strings.Cut(line, " "); strings.HasPrefix(ref, "refs/") && strings.Contains(after, "\n"+ref+" ") && !strings.Contains(refs, ref+" ") {
			r.Fatalf("%s, %s is missing", when, ref)
		}
	}
}

func pick(r *rand.Rand, items ...string) string { return items[r.IntN(len(items))] }

// edits returns a script of random changes. Every text that it writes is unique.
func (r *trial) edits(count int) string {
	script := ""
	for range count {
		r.texts++
		name := func() string {
			return pick(r.random, "", "a/", "b/", "a/b/", "b/c/a/") + pick(r.random, "a", "b", "c", "f", "g", oldDraft, "'\xe9 x'")
		}
		edit := pick(r.random, "echo $t >$f", "echo $t >>$f", "rm -r $f; echo $t >$f", "echo $t >$f", "rm -r $f", "rm -r $f; mkdir $f", "rm -r $f; ln -s $t $f",
			"ln $g $f", "test ! -L $f && chmod 750 $f", "test -d $f && chmod 555 $f", "mv $g $f")
		script += fmt.Sprintf("t=text%d. f=%s g=%s; (IFS=; mkdir -p $(dirname $f); %s) 2>/dev/null || true\n", r.texts, name(), name(), edit)
	}
	return script
}

func (r *trial) history(count int) string {
	script := ""
	for range count {
		r.texts++
		branch := pick(r.random, "x", "y", "x/z", "topic/one")
		act := pick(r.random, "git branch -f "+branch, "git branch -D "+branch, "git checkout -B "+branch, "git pack-refs --all", "git tag -am note v"+strconv.Itoa(r.texts),
			"git reflog expire --expire=now --all; git gc --prune=now", "git reset --soft HEAD^", "git commit --amend -qm amended")
		script += r.edits(1) + "git add -A; git commit --allow-empty -qm more; (" + act + ") >/dev/null 2>&1 || true\n"
	}
	return script
}

// randomTrial makes a repository and changes it in an overlay. It returns the snapshots of both sides.
func randomTrial(t *testing.T, dir string, seed uint64) (r *trial, before, after string) {
	r = newTrial(t, dir, "git init -q --template=; git commit --allow-empty -qm first")
	r.random, r.plain = rand.New(rand.NewPCG(seed, 0)), seed%2 == 0
	if r.plain {
		renameat2 = plainRename
	}
	r.outside(r.edits(14) + r.history(3))
	after = r.inside(r.edits(8) + r.history(3) + r.edits(2) + "echo last >z; " + snapshot)
	return r, r.outside(snapshot), after
}

func eachSeed(t *testing.T, f func(t *testing.T, seed uint64)) {
	testbed.NeedSandbox(t)
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { f(t, seed) })
	}
}

func TestKillAtEachStepRollsBack(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		r, before, after := randomTrial(t, "", seed)
		n := 1
		for ; r.killed("apply", strconv.Itoa(n)) && r.phase() != finishing; n++ {
			when := fmt.Sprint("after a kill at ", n)
			r.wantWhole(before, after, when)
			if r.phase() == placing && r.killed("back", strconv.Itoa(1+r.random.IntN(n))) {
				r.wantWhole(before, after, when+" and another in rolling back")
			}
			testbed.Check(t, rollBack())
			r.want(before, when+" and rolling back")
			if r.phase() == "" && n < 10 { // one kill in the copying is like the next
				n += 3
			}
		}
		t.Logf("killed at up to %d points", n)
		testbed.Check(t, apply())
		r.want(after, "in the end")
	})
}

func TestKillAtEachStepFinishes(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		r, before, after := randomTrial(t, "", seed)
		if !r.killed("apply", "step 1") {
			t.Fatal("there was no step")
		}
		// Each attempt goes on from the last, and is killed a little later.
		for n := 1; r.killed("apply", strconv.Itoa(n)); n++ {
			r.wantWhole(before, after, fmt.Sprint("after a kill at ", n))
		}
		r.want(after, "in the end")
		r.wantWhole(after, after, "in the end")
	})
}

// mergedTrial is randomTrial with three files in m, each edited on both sides.
func mergedTrial(t *testing.T, seed uint64) (r *trial, before, after string) {
	r = newTrial(t, "", "git init -q --template=; git commit --allow-empty -qm first; mkdir m; echo /m >.gitignore; seq 20 | tee m/1 m/2 >m/3")
	r.random, r.plain = rand.New(rand.NewPCG(seed, 1)), seed%2 == 0
	if r.plain {
		renameat2 = plainRename
	}
	var inside, outside string
	for _, name := range []string{"m/1", "m/2", "m/3"} {
		lines := r.random.Perm(6)
		edit := func(line int, text string) string {
			return fmt.Sprintf("sed -i '/^%d$/%s' %s\n", 1+3*line, pick(r.random, "d", "a"+text, "c"+text), name)
		}
		inside, outside = inside+edit(lines[0], "in"), outside+edit(lines[1], "out")
	}
	r.outside(r.edits(14) + r.history(2))
	// The right result is what one side would have, had it made both sets of edits.
	after = r.inside(r.edits(8) + r.history(2) + "echo last >z\n" + inside + `cp -a m "$TMPDIR"` + "\n" + outside + snapshot + `; cp -a "$TMPDIR"/m .`)
	r.outside(outside)
	return r, r.outside(snapshot), after
}

// part returns the lines of a snapshot that are about what is in the given names at its top, or else the others.
func part(state string, names []string, in bool) (lines string) {
	for line := range strings.Lines(state) {
		top := ".git"
		if _, path, ok := strings.Cut(" "+line, " ./"); ok {
			top = path[:strings.IndexAny(path, "/ \n")]
		}
		if slices.Contains(names, top) == in {
			lines += line
		}
	}
	return lines
}

func TestPartsAndMergesSurviveKills(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		r, before, after := mergedTrial(t, seed)
		tops := []string{"m", ".git", "z", "a", "b", "c", "f", "g"}
		r.random.Shuffle(len(tops), func(i, j int) { tops[i], tops[j] = tops[j], tops[i] })
		var done []string
		for group := range slices.Chunk(tops, 3) {
			l, err := Open("try")
			testbed.Check(t, err)
			group = slices.DeleteFunc(slices.Clone(group), func(name string) bool { changes, _ := l.Changes(name); return len(changes) == 0 })
			l.Close()
			if len(group) == 0 {
				continue
			}
			t.Setenv(onlyPaths, strings.Join(group, " "))
			start := r.outside(snapshot)
			for n := 1; r.killed("apply", strconv.Itoa(n)); n += 1 + r.random.IntN(6) {
				r.wantWhole(before, after, fmt.Sprint(group, " killed at ", n))
				if r.phase() == finishing || r.phase() == placing && r.random.IntN(8) == 0 {
					testbed.Check(t, apply())
					break
				}
				testbed.Check(t, rollBack())
				r.want(start, fmt.Sprint(group, " rolled back from ", n))
			}
			done = append(done, group...)
			now := r.outside(snapshot)
			if part(now, done, true) != part(after, done, true) || part(now, done, false) != part(before, done, false) {
				t.Fatalf("after %q, the workspace has\n%s\nbetween\n%s\nand\n%s", done, now, before, after)
			}
			if seen := r.inside(snapshot); part(seen, []string{"m"}, false) != part(after, []string{"m"}, false) {
				t.Fatalf("after %q, the sandbox sees\n%s\nand not\n%s", done, seen, after)
			}
		}
		testbed.Check(t, applyPaths())
		r.want(after, "in the end")
	})
}

// Each side in turn makes random changes, which the other must then see.
func TestLiveLayerAndWorkspaceStayAlike(t *testing.T) {
	const shown = `find . -path ./.git -prune -o -printf '%p %M %l\n' -type f -exec cksum {} + | sort; git ls-files -s; git fsck --no-dangling; ` + listRefs
	eachSeed(t, func(t *testing.T, seed uint64) {
		r := newTrial(t, "", "git init -q --template=; git commit --allow-empty -qm first")
		r.random = rand.New(rand.NewPCG(seed, 2))
		r.outside(r.edits(10) + r.history(1))
		t.Setenv("CONTAIN_STATE_DIR", testbed.Dir(t))
		contain := testbed.Contain(t)
		r.run(contain, "start", "--empty", "--name", "live", "--timeout", "2m", "--sandbox", "--overlay", "try")
		defer r.run(contain, "stop", "live")
		inside := func(script string) string { return r.run(contain, "exec", "live", "--", "sh", "-ec", script) }
		edit := func(side string) string {
			script := r.edits(5) + r.history(r.random.IntN(2))
			t.Logf("%s:\n%s", side, script)
			return script + shown
		}
		alike := func(in, out string) {
			t.Helper()
			if in != out {
				t.Fatalf("only the sandbox has %q, and only the workspace has %q", onlyIn(in, out), onlyIn(out, in))
			}
		}
		for range 5 {
			want := inside(edit("inside"))
			if err := apply(); err != nil {
				t.Fatalf("%v\n%s", err, r.run(contain, "diff", "--all", "try"))
			}
			alike(want, r.outside(shown))
			want = r.outside(edit("outside"))
			alike(inside(shown), want)
		}
	})
}

// contents returns what the files of the workspace hold, wherever they are.
func (r *trial) contents() (all string) {
	testbed.Check(r, filepath.WalkDir(r.dir, func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() && !strings.Contains(name, "/.git/") {
			all += testbed.Read(r, name)
		}
		return err
	}))
	return all
}

func TestEditsMeanwhileAreNeverLost(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		for round := range uint64(6) {
			t.Run("", func(t *testing.T) {
				r, before, after := randomTrial(t, "", seed+2*round)
				l, err := Open("try")
				testbed.Check(t, err)
				changes, err := l.Changes()
				l.Close()
				testbed.Check(t, err)
				changes = slices.DeleteFunc(changes, func(c Change) bool { return beneath(c.Path, ".git") })
				var written []string
				edited := map[string]bool{}
				checkpoint = func(string) {
					c := changes[r.random.IntN(len(changes))]
					name, text := r.dir+"/"+c.Path, fmt.Sprintf("outside%d.", len(written))
					info, _ := os.Lstat(name)
					if r.random.IntN(50) > 0 || edited[c.Path] || info != nil && info.Mode().Type() == fs.ModeSymlink {
						return
					} else if isDir(info) {
						name += "/" + text
					}
					if file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err == nil {
						file.WriteString(text)
						file.Close()
						written, edited[c.Path] = append(written, text), true
					}
				}
				err = apply()
				checkpoint = func(string) {}
				r.wantWhole(before, after, "afterwards")
				all := r.contents()
				for _, text := range written {
					if !strings.Contains(all, text) {
						t.Errorf("%q is lost, and Apply said: %v", text, err)
					}
				}
				// Whichever side has not prevailed is in the overlay, or was meant to be replaced.
				if _, gone := os.Stat(l.dir); gone == nil {
					if err == nil {
						t.Error("the overlay is still there")
					}
					sums := r.outside("find . -type f -exec cksum {} +")
					for line := range strings.Lines(before) {
						fields := strings.SplitN(strings.TrimSpace(line), " ", 3)
						if _, err := strconv.Atoi(fields[0]); err == nil && len(fields) == 3 && strings.HasPrefix(fields[2], "./") &&
							!strings.Contains(sums, fields[0]+" "+fields[1]+" ") && !r.wasAppendedTo(fields[2]) {
							t.Errorf("%s is lost", fields[2])
						}
					}
				}
				t.Logf("%d edits, to %q: %v", len(written), slices.Sorted(maps.Keys(edited)), err)
			})
		}
	})
}

func (r *trial) wasAppendedTo(name string) bool {
	content, _ := os.ReadFile(r.dir + "/" + name)
	return strings.Contains(string(content), "outside")
}

func TestFullDisk(t *testing.T) {
	const variable = "CONTAIN_TEST_SMALL_DISK"
	disk := os.Getenv(variable)
	if disk == "" {
		testbed.NeedMounts(t)
		disk = testbed.Dir(t)
		self, err := os.Executable()
		testbed.Check(t, err)
		cmd := exec.Command(self, "-test.run=^TestFullDisk$", fmt.Sprint("-seed=", *firstSeed), fmt.Sprint("-seeds=", *seeds))
		cmd.Env = append(os.Environ(), variable+"="+disk, "CONTAIN_TEST_BIN="+filepath.Dir(testbed.Contain(t)))
		if output, err := testbed.Under(t, cmd, "mount tmpfs "+disk+" size=4m").CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	eachSeed(t, func(t *testing.T, seed uint64) {
		defer os.Remove(disk + "/ballast")
		defer removeAll(disk, "work")
		r, before, after := randomTrial(t, disk, seed)
		r.outside("! cat /dev/zero >../ballast")
		failures := 0
		for err := apply(); err != nil; err = apply() {
			if failures++; !errors.Is(err, unix.ENOSPC) {
				t.Fatal(err)
			}
			r.want(before, "on a full disk")
			r.outside("git fsck; truncate -s -8K ../ballast")
		}
		r.want(after, "once there was room")
		if failures < 2 {
			t.Errorf("the disk was full %d times", failures)
		}
	})
}

// at has f done at the first checkpoint of that name.
func at(name string, f func()) {
	checkpoint = func(reached string) {
		if reached == name {
			checkpoint = func(string) {}
			f()
		}
	}
}

func TestChangeAtTheWorstMomentIsAConflict(t *testing.T) {
	testbed.NeedSandbox(t)
	for name, c := range map[string]struct{ inside, when, outside string }{
		"during the copying":      {"echo in >f", "stage", "echo out >f"},
		"after the last check":    {"echo in >f", "checked", "echo out >f"},
		"by a rename":             {"echo in >f", "checked", "echo out >n; mv n f"},
		"created":                 {"echo in >n", "checked", "echo out >n"},
		"to a removed file":       {"rm f", "checked", "echo out >f"},
		"to a removed directory":  {"rm -r d", "checked", "echo out >d/n"},
		"after another was moved": {"echo in >d/f; rm f", "checked", "echo out >f"},
		"by a link in the way":    {"echo in >d/f", "step", "mv d e; ln -s e d"},
	} {
		for _, plain := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", plain), func(t *testing.T) {
				r := newTrial(t, "", "git init -q --template=; git commit --allow-empty -qm first; mkdir d; echo old | tee f d/f")
				r.inside(c.inside)
				if plain {
					renameat2 = plainRename
				}
				want := ""
				at(c.when, func() {
					want = r.outside(c.outside + "; " + strings.Replace(snapshot, "find .", "find . -name '.contain-apply-*' -prune -o", 1))
				})
				if err := apply(); !errors.Is(err, ErrRefused) {
					t.Errorf("Apply said: %v", err)
				}
				r.want(want, "afterwards")
			})
		}
	}
}

func TestFileThatIsOpenForWritingIsNotReplaced(t *testing.T) {
	testbed.NeedSandbox(t)
	r := newTrial(t, "", "echo old >f")
	r.inside("echo in >f")
	file, err := os.OpenFile(r.dir+"/f", os.O_WRONLY|os.O_APPEND, 0)
	testbed.Check(t, err)
	testbed.WantError(t, apply(), `has "f" open for writing`)
	file.Close()
	testbed.Check(t, apply()) // having been moved and put back is no change
	r.outside("test $(cat f) = in")
}

func TestDirectoryThatGainsAFileAfterItsRemovalIsKept(t *testing.T) {
	testbed.NeedSandbox(t)
	r := newTrial(t, "", "mkdir d; echo old >d/f")
	r.inside("rm -r d")
	dir, err := os.OpenRoot(r.dir + "/d") // as a shell's working directory is
	testbed.Check(t, err)
	defer dir.Close()
	at("clean", func() { testbed.Check(t, dir.WriteFile("late", []byte("out"), 0o644)) })
	testbed.WantError(t, apply(), "the other versions are in")
	r.outside("test $(cat contain-kept-*/*/*) = out")
}

func TestEditAfterAKill(t *testing.T) {
	testbed.NeedSandbox(t)
	start := func(t *testing.T) *trial {
		r := newTrial(t, "", "echo old | tee f g")
		r.inside("echo in | tee f g")
		r.killed("apply", "step 2")
		r.outside("echo out >>f")
		return r
	}
	t.Run("apply", func(t *testing.T) {
		r := start(t)
		testbed.Check(t, apply())
		r.outside(`test "$(echo $(ls -A; cat f g))" = "f g in out in"`)
	})
	t.Run("discard", func(t *testing.T) {
		r := start(t)
		testbed.WantError(t, discard(), `left as found: "f"`)
		r.outside(`test "$(echo $(cat f g contain-kept-*/*))" = "in out old old"`)
	})
}

func TestLayerSharesNoFileAfterARollback(t *testing.T) {
	testbed.NeedSandbox(t)
	r := newTrial(t, "", "echo old >z")
	r.inside("echo in | tee added z")
	r.killed("apply", "step 2")
	r.outside("mv added moved; echo out >z")
	if err := apply(); !errors.Is(err, ErrRefused) {
		t.Fatalf("Apply said: %v", err)
	}
	r.inside("echo more >>added")
	r.outside("test $(cat moved) = in")
}

func TestGitIsLockedOut(t *testing.T) {
	testbed.NeedSandbox(t)
	r := newTrial(t, "", "git init -q --template= -b main; git commit --allow-empty -qm first")
	r.inside("touch f; git add f; git commit -qm second")
	r.outside("touch .git/index.lock")
	testbed.WantError(t, apply(), `locked by ".git/index.lock"`)
	r.outside("test ! -e f; rm .git/index.lock; test -z $(find .git -name '*.lock')")
	tried := false
	at("step", func() {
		tried = true
		r.outside(`for act in 'add -A' 'update-ref refs/heads/main HEAD' 'pack-refs --all' 'symbolic-ref HEAD refs/heads/x'; do
			git -c core.packedRefsTimeout=0 $act 2>&1 | grep -q lock; done`)
	})
	testbed.Check(t, apply())
	if !tried {
		t.Error("no step was taken")
	}
}
