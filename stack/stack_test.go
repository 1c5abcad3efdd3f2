package stack

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func TestStateOfVersion1Opens(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("CONTAIN_STATE_DIR", dir)
	if err := os.CopyFS(filepath.Join(dir, "stacks"), os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	want := state{
		Version: 1, File: "/srv/shop/contain.toml", Digest: "5f1c", Inside: true, Ports: map[int]int{3000: 3001},
		Services: map[string]member{
			"db":      {Digest: "a07e"},
			"migrate": {Digest: "91b2", After: []string{"db"}, Task: true},
			"web":     {Digest: "c3d4", After: []string{"migrate"}, Apart: true},
		},
	}
	if got := (&Stack{Name: "state-1"}).state(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
