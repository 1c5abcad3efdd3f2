package profile

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // it is how Git names a file's content
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/glob"
)

// repositoryOf returns the innermost repository of the workspace in which path lies, or nil.
func (f *finder) repositoryOf(path string) *repository {
	for dir := filepath.Dir(path); glob.Beneath(dir, f.Workspace); dir = filepath.Dir(dir) {
		if repo, _ := openRepository(dir); repo != nil {
			return repo
		}
	}
	return nil
}

// ignores reports whether the rules of gitignore(5) exclude a file, or a directory above it.
func (f *finder) ignores(repo *repository, file string) bool {
	type list struct{ dir, rules string }
	lists := []list{{repo.root, readSmall(f.ignoreFile)}, {repo.root, readSmall(repo.common + "/info/exclude")}}
	path := repo.root
	for name := range strings.SplitSeq(strings.TrimPrefix(file, repo.root+"/"), "/") {
		lists = append(lists, list{path, readSmall(path + "/.gitignore")})
		path += "/" + name
		ignored := false
		for _, l := range lists {
			ignored = applyIgnoreRules(l.rules, path[len(l.dir)+1:], path != file, ignored)
		}
		if ignored {
			return true
		}
	}
	return false
}

// applyIgnoreRules returns the verdict of the last rule that matches name, or else the one so far.
func applyIgnoreRules(rules, name string, isDir, ignored bool) bool {
	for line := range strings.Lines(strings.TrimPrefix(rules, "\ufeff")) {
		rule, negated := strings.CutPrefix(strings.TrimRight(line, " \r\n"), "!")
		rule, onlyDirs := strings.CutSuffix(strings.ReplaceAll(rule, "[!", "[^"), "/")
		if rule == "" || line[0] == '#' || onlyDirs && !isDir {
			continue
		}
		if strings.HasSuffix(rule, "/**") {
			rule += "/*" // what is inside, and not the directory itself
		}
		subject := name
		if !strings.Contains(rule, "/") {
			subject = filepath.Base(name)
		}
		if glob.Match(strings.TrimPrefix(rule, "/"), subject) {
			ignored = !negated
		}
	}
	return ignored
}

// staged reports whether Git's index holds this very content, so that it is no secret
// from the workload. Going by the name would not do: a workload can add a name to the
// index, but not the digest of a file that it cannot read.
func staged(repo *repository, file string) bool {
	content := readSmall(file)
	index, err := os.OpenFile(repo.gitDir+"/index", os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer index.Close()
	blob := fmt.Appendf(nil, "blob %d\x00%s", len(content), content)
	short, long := sha1.Sum(blob), sha256.Sum256(blob) //nolint:gosec // as above
	buffer := make([]byte, 64<<10)
	for offset := int64(0); offset < 1<<30; offset += int64(len(buffer) - len(long)) {
		n, err := index.ReadAt(buffer, offset)
		if bytes.Contains(buffer[:n], short[:]) || bytes.Contains(buffer[:n], long[:]) {
			return content != ""
		} else if err != nil {
			break
		}
	}
	return false
}
