package readme_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestHostsInOtherLanguages(t *testing.T) {
	page, err := os.ReadFile(root + "/docs/json.md")
	testbed.Check(t, err)
	for language, runner := range map[string][]string{"python": {"python3", "-c"}, "js": {"node", "--input-type=module", "-e"}} {
		t.Run(language, func(t *testing.T) {
			if exec.Command(runner[0], "--version").Run() != nil {
				testbed.Skip(t, "needs "+runner[0])
			}
			testbed.NeedSandbox(t)
			programs := regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(page, -1)
			if len(programs) != 2 {
				t.Fatalf("there are %d examples, not one of a run and one of a session", len(programs))
			}
			for _, program := range programs {
				cmd := exec.Command(runner[0], append(runner[1:], string(program[1]))...)
				cmd.Dir, cmd.Env = testbed.Dir(t), append(os.Environ(), "PATH="+filepath.Dir(testbed.Contain(t))+":"+os.Getenv("PATH"))
				expect(t, cmd, `^hello\n$`)
			}
		})
	}
}
