package protect

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func write(t *testing.T, name, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func TestExamine(t *testing.T) {
	for _, test := range []struct {
		name, text string
		want       Verdict
	}{
		{".env.local", "", Secret},
		{".env.local.example", "A=1", Harmless},
		{"environment", "TOKEN=1", Harmless},
		{"tls.key", "-----BEGIN EC PRIVATE KEY-----", Secret},
		{"repo.key", "-----BEGIN PGP PUBLIC KEY BLOCK-----", Harmless},
		{"credentials/production.key", "0123abcd", Secret},
		{"id_ed25519.pub", "ssh-ed25519 AAAA", Harmless},
		{"service-account.json", `{"private_key": "-----BEGIN PRIVATE KEY-----"}`, Secret},
		{"services.json", "{}", Harmless},
		{"id_parser.go", "const header = \"BEGIN PRIVATE KEY\"", Harmless},
		{"deploy_key", "-----BEGIN OPENSSH PRIVATE KEY-----", Secret},
		{"cache_key", "0123abcd", Harmless},
		{".secrets/database", "", Secret},
		{"secrets/store.go", "", Harmless},
		{"terraform.tfstate.1700000000.backup", "", Secret},
		{".kube/config", "", Secret},
		{"app/config", "", Harmless},
		{".envrc", "use flake\n", Harmless},
		{".envrc", "export DB_PASSWORD=1\n", Secret},
		{".npmrc", "# ours\nsave-exact=true\n", Harmless},
		{".npmrc", "//r.test/:_authToken=1\n", Redacted},
	} {
		name := t.TempDir() + "/" + test.name
		write(t, name, test.text)
		if _, got := Examine(name, nil); got != test.want {
			t.Errorf("%s with %q: got %d, want %d", test.name, test.text, got, test.want)
		}
	}
}

func TestSearchGoesOnFromASavedTree(t *testing.T) {
	root := t.TempDir()
	write(t, root+"/a/b/.env", "")
	tree := &Tree{Root: root, Obeyed: []string{root + "/a/hooks"}}
	if _, err := tree.Search(Build); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a/b/c/.env", "a/hooks/x", "node_modules/.env", "node_modules/p/.git"} {
		write(t, root+"/"+name, "")
	}
	found, err := Resume(tree.Save()).Search(Dependency)
	slices.Sort(found.Secrets)
	if err != nil || !slices.Equal(found.Secrets, []string{root + "/a/b/.env", root + "/a/b/c/.env"}) || len(found.Settings) != 2 ||
		!slices.Equal(found.Repositories, []Place{{root + "/node_modules/p", Dependency}}) {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestASearchHoldsUntilSomethingThatMattersChanges(t *testing.T) {
	for _, test := range []struct {
		made  string
		holds bool
	}{
		{"a/b/main.go", true},
		{"node_modules/p/.envrc", true},
		{".envrc", false},
		{"a/b/.env", false},
		{"a/b/.git", false},
		{"a/b/c/main.go", false},
		{"a/.vscode/tasks.json", false},
		{"build/.mcp.json", false},
	} {
		for _, aged := range []bool{false, true} {
			root := t.TempDir()
			for _, name := range []string{"a/b/x", "a/.vscode/x", "build/x", "node_modules/p/x"} {
				write(t, root+"/"+name, "")
			}
			tree := &Tree{Root: root}
			found, err := tree.Search(Build)
			if err != nil || !tree.StillHolds(found) {
				t.Fatalf("a search of an unchanged tree does not hold: %v", err)
			}
			for i, r := range found.read {
				if aged { // as if each directory had been read long after its last change
					found.read[i].changed = VersionOf(r.dir.Path).Changed
				}
			}
			// A coarse clock gives a change the time of the last one, until it ticks.
			for last, probe := VersionOf(root+"/node_modules/p/x").Changed, t.TempDir()+"/probe"; aged && VersionOf(probe).Changed <= last; {
				write(t, probe, "x")
			}
			write(t, root+"/"+test.made, "")
			if got := tree.StillHolds(found); got != test.holds {
				t.Errorf("after making %s: got %t, want %t", test.made, got, test.holds)
			}
		}
	}
}

func TestSearchGivesUpPastItsLimits(t *testing.T) {
	root := t.TempDir()
	write(t, root+"/a/b", "")
	for _, counted := range []struct{ dirs, names int }{{MaxDirectories - 1, 0}, {0, MaxNames - 1}} {
		s := &search{Tree: &Tree{Root: root, Bounded: true}, now: map[string]listing{}, buffer: new([32 << 10]byte), counted: counted}
		if err := s.visit(Place{root, Source}, ""); !errors.Is(err, ErrTooLarge) {
			t.Errorf("from %v: got %v", counted, err)
		}
	}
}
