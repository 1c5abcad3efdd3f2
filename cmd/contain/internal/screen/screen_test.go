package screen

import (
	"strings"
	"testing"

	"github.com/contain/contain/report"
)

var (
	table = []Column{{Title: "NAME"}, {Title: "CPU", Right: true, Expendable: 1}, {Title: "COMMAND", Min: 8}}
	rows  = [][]Cell{
		{{Text: "web", Style: Green}, {Text: "12.5s"}, {Text: "npm run dev"}},
		{{Text: "日本語"}, {Text: "1s"}, {Text: "a\x1b[2J\nb"}},
	}
)

func TestTable(t *testing.T) {
	for width, want := range map[int]string{
		0:  "NAME      CPU  COMMAND\nweb     12.5s  npm run dev\n日本語     1s  a\\x1b[2J\\nb\n",
		24: "NAME      CPU  COMMAND\nweb     12.5s  npm run …\n日本語     1s  a\\x1b[2J…\n",
		20: "NAME    COMMAND\nweb     npm run dev\n日本語  a\\x1b[2J\\nb\n",
		4:  "NAME\nweb\n日…\n",
	} {
		if got := (Screen{Width: width}).Table(table, rows); got != want {
			t.Errorf("width %d:\n%s\nwant:\n%s", width, got, want)
		}
	}
}

func TestTableFitsEveryWidth(t *testing.T) {
	for width := 1; width < 40; width++ {
		for line := range strings.SplitSeq(Screen{Width: width}.Table(table, rows), "\n") {
			if columns(line) > width {
				t.Errorf("width %d: %q", width, line)
			}
		}
	}
}

func TestColourLeavesAlignmentAlone(t *testing.T) {
	if got := (Screen{Colour: true}).Table(table, rows); !strings.Contains(got, "\n\x1b[32mweb\x1b[0m     12.5s") {
		t.Errorf("%q", got)
	}
}

func TestWrap(t *testing.T) {
	if got, want := (Screen{Width: 9}).Wrap("  ", "one two three \a"), "  one two\n  three\n  \\a\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTree(t *testing.T) {
	var got string
	for _, branch := range Tree([]report.Process{
		{PID: 2, Parent: 1, Name: "npm"}, {PID: 9, Parent: 1, Name: "daemon"}, {PID: 3, Parent: 2, Name: "sh"},
		{PID: 5, Parent: 2, Name: "tee"}, {PID: 4, Parent: 3, Name: "node"}, {PID: 4, Parent: 1, Name: "node"},
	}) {
		got += branch.Lines + branch.Name + "\n"
	}
	if want := "npm\n├─ sh\n│  └─ node\n└─ tee\ndaemon\n"; got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
