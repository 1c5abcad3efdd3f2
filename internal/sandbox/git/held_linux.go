package git

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const heldLine = "%q %q %q %q\n"

// read returns the changes, by the file that they are for.
func (h Held) read() (map[string][]change, error) {
	all := map[string][]change{}
	text, err := os.ReadFile(string(h))
	if errors.Is(err, fs.ErrNotExist) {
		return all, nil
	}
	values := func(list string) []string { return strings.Split(list, "\x00")[1:] }
	for line := range strings.Lines(string(text)) {
		var path, name, before, after string
		if _, err := fmt.Sscanf(line, heldLine, &path, &name, &before, &after); err != nil {
			return nil, fmt.Errorf("%s is damaged: %w", h, err)
		}
		k, _ := parseKey(name)
		all[path] = append(all[path], change{k, values(before), values(after)})
	}
	return all, err
}

// edit keeps what f leaves of the changes, even if it fails. A guard and an apply may call it at once.
func (h Held) edit(f func(map[string][]change) error) error {
	dir, err := os.Open(filepath.Dir(string(h)))
	if err != nil {
		return err
	}
	defer dir.Close()
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(dir.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return os.NewSyscallError("flock", err)
	}
	defer func() { _ = unix.Flock(int(dir.Fd()), unix.LOCK_UN) }() // a child that has yet to exec would keep it
	all, err := h.read()
	if err != nil {
		return err
	}
	failure := f(all)
	draft, err := os.OpenFile(string(h)+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	list := func(values []string) string { return strings.Join(append([]string{""}, values...), "\x00") }
	var text []byte
	for _, path := range slices.Sorted(maps.Keys(all)) {
		for _, c := range all[path] {
			text = fmt.Appendf(text, heldLine, path, c.String(), list(c.before), list(c.after))
		}
	}
	_, err = draft.Write(text)
	if err = cmp.Or(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), string(h))
	}
	return cmp.Or(failure, err, dir.Sync())
}

// Keys names the changed keys of each file.
func (h Held) Keys() (map[string]string, error) {
	all, err := h.read()
	keys := map[string]string{}
	for path, changes := range all {
		keys[path] = names(changes)
	}
	return keys, err
}

// Carry makes the harmless changes in the given files, which lie in the writable
// trees, and sets the others aside. After a failure or a kill it can be repeated.
func (h Held) Carry(files, writable []string) ([]Finding, error) {
	d := disarmer{State: &State{Tool: Find(os.Getenv, nil, writable), Dir: filepath.Dir(string(h)), Writable: writable}}
	err := h.edit(func(all map[string][]change) error {
		for _, path := range files {
			if err := d.carryHeld(path, all[path]); err != nil {
				return fmt.Errorf("cannot change Git's settings in %q: %w", path, err)
			}
			delete(all, path)
		}
		return nil
	})
	return d.found, err
}

func (d *disarmer) carryHeld(path string, ours []change) error {
	if follow("/", path) != path { // the repository has been removed outside
		return nil
	}
	actual, err := readFile(path)
	outside, parseErr := d.Tool.parse(actual)
	if err := cmp.Or(err, parseErr); err != nil {
		return err
	}
	carried, withheld := d.sort(path, ours, overtaken(ours, withoutSecrets(outside)), outside)
	if len(carried) > 0 {
		if _, err := d.carry(path, actual, carried, outside); err != nil {
			return err
		}
	}
	known := len(d.found)
	if d.withhold(path, withheld); len(d.found) > known && d.found[known].Kept == "" {
		return errors.New(d.found[known].What)
	}
	return nil
}

// overtaken returns what has become of the keys that no longer have the values from which their changes began.
func overtaken(changes []change, now []setting) (theirs []change) {
	values := map[key][]string{}
	for _, s := range now {
		values[s.key] = append(values[s.key], s.value)
	}
	for _, c := range changes {
		if !slices.Equal(c.before, values[c.key]) {
			theirs = append(theirs, change{c.key, c.before, values[c.key]})
		}
	}
	return theirs
}

// changed returns settings with the changes made.
func changed(settings []setting, changes []change) []setting {
	for _, c := range changes {
		settings = append(slices.DeleteFunc(settings, func(s setting) bool { return s.key == c.key }), c.settings(c.after)...)
	}
	return settings
}

// Resume shows the sandbox what earlier runs have changed, and has [State.Hold] add to that. Call it before the workload starts.
func (s *State) Resume(h Held) error {
	s.Held = h
	all, err := h.read()
	if err != nil {
		return err
	}
	for _, p := range s.Private {
		if p.IsDir || p.ReadOnly || len(all[p.Path]) == 0 {
			continue
		}
		name := filepath.Base(filepath.Dir(p.Copy))
		last, err := s.recall(name)
		shown, parseErr := s.Tool.parse(last.private)
		if err := cmp.Or(err, parseErr); err != nil {
			return err
		}
		last.private = format(changed(shown, slices.Concat(all[p.Path], overtaken(all[p.Path], shown)))) // outside wins
		if err := cmp.Or(writeFile(s.Dir+"/open/"+name+"/config", last.private), s.remember(name, last)); err != nil {
			return err
		}
	}
	return nil
}

// Hold stores the changes that [State.Settle] has found under an overlay. It needs the rights of the overlay's owner.
func (s *State) Hold() error {
	if len(s.unheld) == 0 {
		return nil
	}
	err := s.Held.edit(func(all map[string][]change) error {
		for path, changes := range s.unheld {
			for _, c := range changes {
				if i := slices.IndexFunc(all[path], func(old change) bool { return old.key == c.key }); i >= 0 {
					if old := all[path][i]; slices.Equal(old.after, c.before) {
						c.before = old.before
					}
					all[path] = slices.Delete(all[path], i, i+1)
				}
				if !slices.Equal(c.before, c.after) {
					all[path] = append(all[path], c)
				}
			}
		}
		return nil
	})
	if err == nil {
		s.unheld = nil
	}
	return err
}
