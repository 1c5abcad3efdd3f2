package layer

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/test/testbed"
)

func TestIndexStampFollowsOnlyWhatIsStaged(t *testing.T) {
	testbed.NeedPrograms(t, "git")
	for _, setUp := range []string{
		"git init -q; git add .",
		"git init -q; git add .; touch later; git add -N later", // which takes version 3
		"git init -q; git add .; git update-index --index-version 4",
		"git init -q --object-format=sha256; git add .; git write-tree",
	} {
		dir := t.TempDir()
		root, err := openTree(unix.AT_FDCWD, dir)
		testbed.Check(t, err)
		defer root.close()
		after := func(script string) string {
			cmd := exec.Command("sh", "-ec", script)
			cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
			testbed.Check(t, cmd.Run())
			return indexStamp(root, ".git/index")
		}
		first := after("mkdir d; echo 1 | tee a d/b d/bc; " + setUp)
		if got := after("cp .git/index .git/old; touch -d 2001-01-01 a; git status; ! cmp .git/index .git/old"); first == "" || got != first {
			t.Errorf("%s: a refresh turned %q into %q", setUp, first, got)
		}
		for _, change := range []string{"echo 2 >d/bc; git add d", "chmod +x a; git add a", "git mv d/b d/a"} {
			got := after(change)
			if got == first || got == "" {
				t.Errorf("%s: after %s the stamp is %q", setUp, change, got)
			}
			first = got
		}
	}
}

func FuzzDigestIndex(f *testing.F) {
	for _, version := range "\x02\x04" {
		f.Add([]byte("DIRC\x00\x00\x00" + string(version) + "\x00\x00\x00\x01" + strings.Repeat("\x00", 61) + "\x01a\x00TREE" + strings.Repeat("\x00", 24)))
	}
	f.Fuzz(func(t *testing.T, index []byte) {
		digest := digestIndex(index, 20, nil)
		if digest == nil || index[11] == 0 {
			return
		}
		index = append([]byte(nil), index...)
		if index[12]++; string(digestIndex(index, 20, nil)) != string(digest) {
			t.Error("the first entry's time counts")
		}
		if index[12+40]++; string(digestIndex(index, 20, nil)) == string(digest) {
			t.Error("the first entry's content does not count")
		}
	})
}
