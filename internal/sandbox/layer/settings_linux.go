package layer

import (
	"maps"
	"slices"
	"strings"

	"github.com/contain/contain/internal/sandbox/git"
)

// Settings returns where the layer in dir keeps its changes to Git's settings. They are
// not in upper, since the sandbox sees a copy of each configuration, without its secrets.
func Settings(dir string) git.Held { return git.Held(dir + "/settings") }

// changedSettings returns a change for each selected configuration that the layer has settings for.
func (l *Layer) changedSettings(selected selection) (changes []Change, err error) {
	keys, err := Settings(l.dir).Keys()
	for _, path := range slices.Sorted(maps.Keys(keys)) {
		name, ok := l.relative(path)
		if info := l.lower.peek(name); ok && isFile(info) && selected.has(name) {
			changes = append(changes, Change{Path: name, Before: info, After: info, Note: "it changes " + keys[path], internal: internal{settings: true}})
		}
	}
	return changes, err
}

// carrySettings comes when the files are in place, and before the journal goes, so that Apply repeats it after a kill.
func (x *transaction) carrySettings() error {
	selected := x.selected
	if !x.Keep {
		selected = nil
	}
	changes, err := x.changedSettings(selected)
	if err != nil || len(changes) == 0 {
		return err
	}
	var files []string
	for _, c := range changes {
		files = append(files, x.lowerPath(c.Path))
	}
	checkpoint("settings")
	found, err := Settings(x.dir).Carry(files, []string{x.Dir(), x.lowerPath(".git")})
	for i := range changes {
		changes[i].Note = ""
		for _, f := range found {
			if f.Path == files[i] {
				addNote(&changes[i], f.What+" is set aside in "+strings.TrimPrefix(f.Kept, x.Dir()+"/"))
			}
		}
	}
	x.settings = changes
	return err
}
