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
			program := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(page)[1]
			cmd := exec.Command(runner[0], append(runner[1:], string(program))...)
			cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(testbed.Contain(t))+":"+os.Getenv("PATH"))
			expect(t, cmd, `^hello\n$`)
		})
	}
}
