package sandbox_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

const pool = `
import multiprocessing as mp

def square(n): return n * n

if __name__ == "__main__":
    with mp.get_context("fork").Pool(2) as pool:
        print("sum", sum(pool.map(square, range(10))))
`

func TestRealWork(t *testing.T) {
	for tool, work := range map[string]struct {
		files        map[string]string
		script, want string
	}{
		"git": {
			map[string]string{"file": "text"},
			"git init -q . && git add file && git -c user.name=Test -c user.email=test@example.com commit -m first", "1 file changed",
		},
		"make": {
			map[string]string{"Makefile": "all: a b\n\t@$(MAKE) c && cat a b c\na b c:\n\t@printf $@ >$@\n"},
			"make -j4 --no-print-directory", "abc",
		},
		"npm": {
			map[string]string{
				"package.json": `{"scripts": {"test": "node test.js"}}`,
				"test.js": `const s = require("http").createServer((_, r) => r.end("served")).listen(0, "127.0.0.1", () =>
					require("http").get({host: "127.0.0.1", port: s.address().port}, r => r.on("data", d => {
						console.log(require("child_process").execSync("cat", {input: d}).toString()); process.exit() })))`,
			},
			"npm test", "served\n",
		},
		"python3": {map[string]string{"pool.py": pool}, "python3 pool.py", "sum 285"},
	} {
		t.Run(tool, func(t *testing.T) {
			const path = "/usr/local/bin:/usr/bin:/bin"
			if exec.Command("env", "PATH="+path, tool, "--version").Run() != nil {
				testbed.SkipFor(t, testbed.Native, "needs "+tool+" in "+path)
			}
			c, dir, home := caller{}, testbed.Dir(t), testbed.Dir(t)
			for name, content := range work.files {
				writeFile(t, filepath.Join(dir, name), content)
			}
			writeFile(t, home+"/.gitconfig", "[a closed home must look empty")
			c.own(t, dir)
			cmd := c.sandbox(t, dir, "sh", "-c", work.script)
			cmd.Env = []string{"PATH=" + path, "HOME=" + home}
			expect(t, cmd, 0, work.want)
		})
	}
}

func TestGoBuild(t *testing.T) {
	output, err := exec.Command("go", "env", "GOROOT", "GOCACHE").Output()
	if err != nil {
		testbed.SkipFor(t, testbed.Native, "needs go")
	}
	goroot, cache, _ := strings.Cut(strings.TrimSpace(string(output)), "\n")
	dir := testbed.Dir(t)
	writeFile(t, dir+"/go.mod", "module hello\n")
	writeFile(t, dir+"/main.go", `package main; func main() { println("built") }`)
	cmd := caller{root: true}.sandbox(t, dir, "--read", goroot, "--write", cache, "--env", "GOCACHE="+cache, "--env", "CGO_ENABLED=0", "sh", "-c", goroot+"/bin/go build && ./hello")
	expect(t, cmd, 0, "built")
}
