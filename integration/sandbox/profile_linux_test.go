package sandbox_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

const dev = "--profile dev"

// repository has a submodule, a linked worktree, and hooks in the tree.
const repository = `
git init -q ../lib; git -C ../lib commit -q --allow-empty -m first
git init -q; mkdir -p apps/web/deep .vscode tools/hooks
echo '.env*' >.gitignore; echo text >apps/web/file; touch .vscode/tasks.json tools/extra.cfg
for f in .env apps/web/.env.local .env.example .env.test; do echo "secret in $f" >$f; done
git -c protocol.file.allow=always submodule -q add ../lib vendor/deep/er/lib
git config core.hooksPath tools/hooks; git config include.path ../tools/extra.cfg
git add -f .env.test; git add -A; git commit -qm first; git worktree add -q ../linked
git remote add origin ../lib; git update-ref refs/remotes/origin/theirs HEAD
mkdir -p ../.ssh; echo made-up >../.ssh/id`

func TestProfileGit(t *testing.T) {
	needProgram(t, "git")
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, repository)
		root := p.dir
		for _, dir := range []string{"apps/web", "../linked", "vendor/deep/er/lib"} {
			p.dir = filepath.Join(root, dir)
			output := p.confined(dev, `git checkout -qb topic$$-$(basename $PWD); echo 1 >new; git add new; git commit -qm new
				echo 2 >new; git stash -q; git stash pop -q; git commit -qam again; git gc -q; git log -1 --format='%an <%ae>'; git config --list`, 0, "Test User <test@example.com>")
			if strings.Contains(output, "made-up-token") || strings.Contains(output, "contain:") {
				t.Errorf("in %s:\n%s", dir, output)
			}
		}
		p.dir = p.home + "/linked"
		p.stops(dev, "echo >>.git", "cd ../work/.git && mv config moved && mv moved config", "touch ../work/.git/hooks/new", "touch ../work/.git/worktrees/linked/commondir", "touch ../work/new")
		p.dir = root
		p.confined(dev, `errors=$(git switch -q theirs 2>&1); echo "<$errors>"; git switch -`, 0, "<>")
		p.confined(dev, "cat .env.example .env.test; git mv apps/web/file apps/file; git add -A; git commit -qm moved", 0)
		p.confined(dev, ": >.gitignore", 0)
		p.confined(dev, "echo '#' | tee tools/extra.cfg >.vscode/tasks.json", 0, "extra.cfg.untrusted", "tasks.json.untrusted")
		p.bare("git diff --exit-code tools .vscode")
		p.stops(dev, "cat .env", "cat apps/web/.env.local", "cat ../.ssh/id", "cat ../.gitconfig",
			"touch .git/hooks/other", "touch tools/hooks/pre-commit", "rm .git/modules/vendor/deep/er/lib/config",
			"touch .git/modules/vendor/deep/er/lib/hooks/new", "mv .git/modules .git/gone", "mv .git gone")
	})
}

// sketch is a repository, and another beside it, made without Git, which the VM lacks.
const sketch = `mkdir -p .git/hooks .git/objects a/b ../.ssh ../other/.git/objects; touch .git/HEAD .git/config ../other/.git/HEAD ../other/.git/config
echo .env >.gitignore; echo made-up | tee .env a/b/.env ../.ssh/id`

func TestProfileProtects(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, sketch)
		p.confined(dev, "echo .. >.git/commondir; mkdir .idea; touch .idea/x", 0, "commondir.untrusted", ".idea/x.untrusted")
		p.bare("test ! -e .git/commondir")
		p.stops(dev, "cat .env", "cat a/b/.env", "cat ../.ssh/id", "rm .git/config", "touch .git/hooks/new", "touch .idea/new")
	})
}

func TestProfileMeetsFlags(t *testing.T) {
	p := newProject(t, caller{}, sketch)
	p.confined(dev+" --read .env --write a/b/.env --write .git/config", "cat .env; echo >>a/b/.env; echo >>.git/config", 0, "made-up")
	p.stops(dev+" --read .env", "echo >>.env")
	p.stops(dev+" --write ..", "echo >>../.gitconfig")
	p.stops(dev+" --write ../other", "mv ../other/.git/config ../other/moved && mv ../other/moved ../other/.git/config")
	p.stops(dev+" --write ../other/.git", "rm ../other/.git/config")
}

// An earlier workload may have spoilt a repository that lies in another, or written a pointer to one.
func TestProfileTakesNoWiderWorkspace(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, sketch+`; mkdir -p spoilt/.git planted; echo "gitdir: $HOME/other/.git" >planted/.git`)
		p.dir = p.home + "/work/spoilt"
		p.stops(dev, "touch ../new")
		p.dir = p.home + "/work/planted"
		p.stops(dev, "touch ~/other/.git/new")
		for _, p.dir = range []string{p.home, filepath.Dir(p.home), "/"} {
			p.confined(dev, "true", 125, "run it in a project's directory")
		}
	})
}

// One run may close a directory so that the next does not see what is in it.
func TestProfileIsNotBlindedByModes(t *testing.T) {
	p := newProject(t, caller{}, "mkdir -p a .git/modules/m; touch .git/HEAD .git/config .git/modules/m/config a/.env .env; echo .env >.gitignore")
	defer p.bare("chmod -R u+rwx .")
	p.bare("chmod 0 a .git/modules")
	p.stops(dev, "chmod 755 a && cat a/.env", "chmod 755 .git/modules && echo >>.git/modules/m/config")
	p.confined(dev, "echo .. >.git/commondir; chmod 0 .git", 0, "commondir.untrusted")
	p.bare("chmod 755 .git; mv .git/commondir.untrusted .git/commondir")
	p.confined(dev, "true", 125, "Git did not write it")
	p.bare("rm .git/commondir; chmod 300 .")
	p.confined(dev, "true", 125, "cannot search the workspace")
}

func TestManualsExamplesRun(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, `git init -q; printf 'test:\n\techo ok >result\n' >Makefile; echo old >notes.txt; git add -A; git commit -qm first; echo new >notes.txt
		mkdir ../bin; ln -s $CONTAIN ../bin/contain`)
	p.env = append(p.env, "PATH="+p.home+"/bin:/usr/bin:/bin")
	blocks := strings.Split(testbed.Read(t, "../../docs/sandbox.md"), "\n```")
	scripts := 0
	for _, block := range blocks {
		if policy, ok := strings.CutPrefix(block, "toml\n"); ok {
			writeFile(t, p.dir+"/policy.toml", policy)
		} else if script, ok := strings.CutPrefix(block, "sh\n"); ok {
			p.bare(script)
			scripts++
		}
	}
	p.bare("cat result; git log --format=%s", "ok\nfix\n")
	if scripts < 4 {
		t.Errorf("only %d examples were found", scripts)
	}
}

func TestProfileEnvironment(t *testing.T) {
	p := newProject(t, caller{}, "")
	p.env = append(p.env, "API_KEY=made-up", "WANTED=yes", "LANG=C")
	p.confined(dev+" --env WANTED --env GOCACHE=/tmp/mine", `echo "<$API_KEY|$WANTED|$LANG|$GOCACHE>"`, 0, "<|yes|C|/tmp/mine>")

	t.Setenv("HOME", testbed.Dir(t))
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("API_KEY", "made-up")
	cmd := contain.Command("/bin/sh", "-c", `echo "<$API_KEY|$ADDED>"`)
	cmd.Dir, cmd.Sandbox = testbed.Dir(t), &contain.Sandbox{Profile: "dev"}
	cmd.Env = append(cmd.Environ(), "ADDED=yes")
	if got, err := cmd.CombinedOutput(); err != nil || string(got) != "<|yes>\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestPrintedProfileIsAPolicy(t *testing.T) {
	p := newProject(t, caller{}, "echo made-up >.env; mkdir .vscode; $CONTAIN profile dev >../policy.toml")
	p.confined("--policy ../policy.toml", "touch new $XDG_CACHE_HOME/new", 0)
	p.stops("--policy ../policy.toml", "cat .env", "touch .vscode/new")
}

// These installations are stand-ins, laid out as each manager lays out its own.
func TestProfileFindsToolchains(t *testing.T) {
	p := newProject(t, caller{}, `cd ~; mkdir -p .local/bin .cargo/bin .local/share/keyrings
		tool() { mkdir -p $1/bin $1/lib; echo "echo $2 ran" >$1/lib/main; printf '#!/bin/sh\n. "$(dirname "$(readlink -f "$0")")/../lib/main"\n' >$1/bin/$2; chmod +x $1/bin/$2; }
		shim() { mkdir -p $1; printf '#!/bin/sh\nexec %s\n' "$HOME/$3/bin/$2" >$1/$2; chmod +x $1/$2; tool $3 $2; }
		shim .pyenv/shims python .pyenv/versions/3; shim .asdf/shims ruby .asdf/installs/ruby/3; shim .cargo/bin rustc .rustup/toolchains/stable
		shim .local/share/mise/shims deno .local/share/mise/installs/deno/2
		tool .nvm/versions/node/v22 node; tool sdk/go1 go; tool .sdkman/candidates/java/21 java; ln -s 21 .sdkman/candidates/java/current
		tool .local/share/uv/tools/ruff ruff; ln -s ../share/uv/tools/ruff/bin/ruff .local/bin/ruff
		tool go/pkg/mod/golang.org/toolchain@v0.0.1-go1.99.0.linux-`+runtime.GOARCH+` go
		mkdir .nvm/versions/node/v22/etc work/.venv; ln -s ~/.pyenv/versions/3/bin work/.venv/bin; mkdir .ssh; ln -s ~/.ssh work/bin
		echo _authToken=made-up | tee .cargo/credentials.toml .npmrc .nvm/versions/node/v22/etc/npmrc .local/share/keyrings/k .ssh/id`)
	path := ""
	for dir := range strings.FieldsSeq("work/bin . .pyenv/shims .asdf/shims .cargo/bin .local/share/mise/shims .nvm/versions/node/v22/bin sdk/go1/bin .sdkman/candidates/java/current/bin .local/bin") {
		path += p.home + "/" + dir + ":"
	}
	p.env = append(p.env, "PATH="+path+"/usr/bin:/bin")
	p.confined(dev, "python; ruby; rustc; deno; node; go; java; ruff; .venv/bin/python", 0,
		"python ran\nruby ran\nrustc ran\ndeno ran\nnode ran\ngo ran\njava ran\nruff ran\npython ran\n")
	p.confined(dev, "~/go/pkg/mod/golang.org/toolchain*/bin/go", 0, "go ran")
	p.confined(dev+" --read ..", "go1.99.0", 0, "go ran") // with no private home, the name under which go looks for one that go.mod asks for
	p.stops(dev, "cat ~/.cargo/credentials.toml", "grep made-up ~/.npmrc", "grep made-up ~/.nvm/versions/node/v22/etc/npmrc", "cat ~/.local/share/keyrings/k",
		"cat ~/.ssh/id", "touch ~/.pyenv/shims/new")
	p.confined(dev, "touch ~/.local/bin/new", 0)
	p.bare("test ! -e ~/.local/bin/new")
}

func TestProfileFindsToolchainsInAHomeUnderOpt(t *testing.T) {
	testbed.NeedMounts(t)
	p := newProject(t, caller{root: true}, `mkdir -p opt/app/bin; printf '#!/bin/sh\necho it ran' >opt/app/bin/tool; chmod +x opt/app/bin/tool`)
	p.bare(`unshare -m sh -ec 'mount --bind opt /opt; HOME=/opt/app PATH=/opt/app/bin:$PATH $CONTAIN run --profile dev sh -c tool'`, "it ran")
}

// The toolchains are the machine's, wherever it keeps them. The home directory is made up.
func TestProfileRealWork(t *testing.T) {
	for tool, work := range map[string]struct{ setUp, script, want string }{
		"make": {`printf 'all: a b\n\t@cat a b\na b:\n\t@printf $@ >$@\n' >Makefile`, "make -j4", "ab"},
		"npm":  {`echo '{"scripts": {"test": "node -p 6*7"}}' >package.json`, "npm test", "\n42\n"},
		"python3": {
			`python3 -m venv --without-pip .venv; .venv/bin/python -c 'import os; print(os.__file__)' >outside`,
			`.venv/bin/python -c 'import os; print(os.__file__)' | cmp - outside; python3 -m venv --without-pip new; new/bin/python -V`, "Python 3",
		},
		"cargo": {
			// Crates that were fetched outside, from a registry and from Git, are there with no network.
			`crate() { mkdir -p $1/src; printf '[package]\nname = "%s"\nversion = "1.0.0"\nedition = "2021"\n' $2 >$1/Cargo.toml; echo "pub const N: i32 = $3;" >$1/src/lib.rs; }
			crate ~/six-1.0.0 six 6; crate ~/seven seven 7; crate . a 0; echo 'fn main() { println!("{}", six::N * seven::N) }' >src/main.rs
			printf '[dependencies]\nsix = "1"\nseven = {git = "file://%s"}\n' ~/seven >>Cargo.toml
			cd ~; mkdir -p index/3/s .cargo; tar czf six.crate six-1.0.0; echo "{\"dl\": \"file://$HOME/{crate}.crate\"}" >index/config.json
			printf '{"name": "six", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%.64s"}\n' "$(sha256sum six.crate)" >index/3/s/six
			for r in index seven; do git -C $r init -q; git -C $r add -A; git -C $r commit -qm first; done
			printf '[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "file://%s"\n' ~/index >.cargo/config.toml; cd work; cargo fetch`,
			"cargo build -q; target/debug/a", "42\n",
		},
		"go": {
			// A module that was downloaded outside is there with no network.
			`d=~/go/pkg/mod/cache/download/example.com/dep/@v m=example.com/dep@v1.0.0; mkdir -p $d $m; echo 'module example.com/dep' >$d/v1.0.0.mod
			echo 'package dep; const N = 42' >$m/dep.go; python3 -c "import zipfile; zipfile.ZipFile('$d/v1.0.0.zip', 'w').write('$m/dep.go')"; rm -r example.com
			printf 'module a\ngo 1.21\nrequire example.com/dep v1.0.0\n' >go.mod; echo 'package a; import "example.com/dep"; const N = dep.N' >a.go`,
			"GONOSUMDB=example.com go build -v -mod=mod", "example.com/dep\na\n",
		},
	} {
		t.Run(tool, func(t *testing.T) {
			needProgram(t, tool)
			p := newProject(t, caller{root: true}, "")
			p.env = append(p.env, "PATH="+os.Getenv("PATH"))
			for variable, query := range map[string][]string{"RUSTUP_HOME": {"rustup", "show", "home"}, "PYENV_ROOT": {"pyenv", "root"}} {
				if dir, err := exec.Command(query[0], query[1:]...).Output(); err == nil {
					p.env = append(p.env, variable+"="+strings.TrimSpace(string(dir)))
				}
			}
			p.bare(work.setUp)
			p.confined(dev, work.script, 0, work.want)
		})
	}
}
