package sandbox_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestExplain(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, `mkdir ../out ../bin; echo text | tee ../data '../a $b' secret frozen; cp /bin/true ../bin/tool; cp /bin/sh ../bin/sh
			printf '#!%s\n' ~/bin/sh >script; chmod +x script`)
		const acts = `cat ../data '../a $b' ../data ../absent secret /etc/passwd; echo >../out/new; echo >../absent/new; echo >frozen; echo >/tmp/fine
			echo >~/new; ../bin/tool; ./script; true`
		p.confined("--sandbox --explain --hide secret --deny-write frozen --report report", "set +e; "+acts, 0, "refused to read "+p.home+"/data (2 times); allow it with --read")
		var got []string
		for _, d := range testbed.ReadReport(t, p.dir+"/report").Sandbox.Denied {
			if line := fmt.Sprint(d.Kind, " ", d.Target); d.Remedy == nil {
				got = append(got, line)
			} else {
				got = append(got, line+": "+*d.Remedy)
			}
		}
		want := strings.Split(strings.ReplaceAll(`read ~/data: --read ~/data
read ~/a $b: --read '~/a $b'
read ~/work/secret
write ~/out/new: --write ~/out
write ~/work/frozen
write ~/new
execute ~/bin/tool: --read ~/bin/tool
execute ~/bin/sh: --read ~/bin/sh`, "~", p.home), "\n")
		if !slices.Equal(got, want) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		p.confined("--sandbox --explain --read ../data --write ../out --read ../bin/tool --read ../bin/sh",
			"cat ../data; echo >../out/new; ../bin/tool; ./script", 0, "not seen to refuse anything")
	})
}

func TestExplainLeavesOutWhatWasNotWanted(t *testing.T) {
	p := newProject(t, caller{}, "mkdir -p ../a/b/c")
	taken, err := os.MkdirTemp("/tmp", "taken")
	testbed.Check(t, err)
	defer os.Remove(taken)
	p.confined("--sandbox --explain", "test -d "+taken+" || mkdir "+taken, 0, "not seen to refuse anything")
	output := p.confined("--sandbox --explain", "test -d ~/a/b/c || test -d ~/a/b || mkdir ~/a", 1, "--read "+p.home+"/a/b/c")
	if strings.Count(output, "refused to") != 1 {
		t.Errorf("wider flags were suggested too:\n%s", output)
	}
}

func TestExplainIsAsTight(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		p := newProject(t, c, "echo text >../data")
		flags := "--sandbox --explain"
		for _, protection := range c.lacks() {
			flags += " --waive " + protection
		}
		p.stops(flags, "cat ../data", "echo >../new", "mkdir ../dir", "rm ../data")
		// The workload holds neither the listener nor the socket that carried it.
		p.confined(flags, "exec ls -m /proc/self/fd", 0, "0, 1, 2, 3\n")
	})
}

func TestExplainIsCappedAndEscaped(t *testing.T) {
	p := newProject(t, caller{}, `cd ..; touch $(seq 100) "$(printf 'a\033[2J')"`)
	output := p.confined("--sandbox --explain --report report", `cd ..; cat $(seq 63) "$(printf 'a\033[2J')" $(seq 64 100) 2>/dev/null`, 1, "93 more refusals", `a\x1b[2J`)
	box := testbed.ReadReport(t, p.dir+"/report").Sandbox
	if strings.Count(output, "\n") != 10 || strings.Contains(output, "\033") || len(box.Denied) != 64 || box.DeniedUnlisted != 37 {
		t.Errorf("%d listed and %d not, with:\n%s", len(box.Denied), box.DeniedUnlisted, output)
	}
}
