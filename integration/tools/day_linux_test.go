package tools_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// A day is some work with one tool. Its registry has the packages "old" and "new", and its settings hold a token.
type day struct {
	programs []string
	quick    bool
	env      []string // in which $HOME is replaced
	publish  string   // fills the registry
	before   string   // is run outside, and downloads "old"
	steps    []step
	after    string   // is run outside
	unstable []string // files that differ between two runs outside
}

type step struct {
	script, want string // want is a part of the output
	online       bool   // the sandbox may reach the registry
}

const publishNPM = `
publish() {
	mkdir -p package @team files; echo "module.exports = '$1 ran'" >package/index.js
	echo '{"name": "@team/'$1'", "version": "1.0.0", "scripts": {"postinstall": "touch script-ran"}}' >package/package.json
	tar czf files/$1.tgz package; sum=$(sha1sum <files/$1.tgz | cut -c-40)
	echo '{"name": "@team/'$1'", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "@team/'$1'", "version": "1.0.0",
		"hasInstallScript": true, "dist": {"tarball": "'$HTTPS/files/$1.tgz'", "shasum": "'$sum'"}}}}' >@team/$1
}
publish old; publish new
`

const setUpNPM = `
printf '%s\n' "@team:registry=$HTTPS/" "${HTTPS#https:}/:_authToken=made-up-token" "cafile=$HOME/ca.pem" ignore-scripts=true audit=false fund=false update-notifier=false >~/.npmrc
echo '{"name": "app", "version": "1.0.0", "scripts": {"test": "node -p \"require(process.argv[1])\""}}' >package.json; echo node_modules >.gitignore
`

const publishPython = `
for name in old new; do
	mkdir -p simple/$name; python3 - $name <<'END'
import sys, zipfile
name = sys.argv[1]
info = name + "-1.0.dist-info/"
with zipfile.ZipFile(f"simple/{name}/{name}-1.0-py3-none-any.whl", "w") as wheel:
    wheel.writestr(name + ".py", f"print('{name} ran')")
    wheel.writestr(info + "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr(info + "RECORD", "".join(f + ",,\n" for f in [name + ".py", info + "METADATA", info + "WHEEL", info + "RECORD"]))
END
done`

func days() map[string]day {
	return map[string]day{
		"npm": {
			programs: []string{"npm"}, quick: true, publish: publishNPM,
			before: setUpNPM + "npm install @team/old",
			steps: []step{
				{script: "npm ci; npm test @team/old; test ! -e node_modules/@team/old/script-ran", want: "old ran"},
				{script: "npm install @team/new; node -p 'require(\"@team/new\")'", want: "new ran", online: true},
				{script: "npm ci", want: "added 2 packages"},
			},
			after: "npm ci",
		},
		"pnpm": {
			programs: []string{"pnpm"}, publish: publishNPM,
			before: setUpNPM + "pnpm add @team/old",
			steps: []step{
				{script: "rm -r node_modules; pnpm install --frozen-lockfile | grep -v Progress; pnpm test @team/old", want: "old ran"},
				{script: "pnpm add @team/new | grep -v Progress; pnpm test @team/new", want: "new ran", online: true},
				{script: "pnpm remove @team/new | grep -v Progress; pnpm list", want: "@team/old"},
			},
			after: "pnpm add @team/new; pnpm test @team/new", unstable: []string{".modules.yaml", ".pnpm-workspace-state-v1.json"},
		},
		"yarn": {
			programs: []string{"yarn"}, publish: publishNPM, env: []string{"YARN_CACHE_FOLDER=$HOME/yarn"}, // root's is the machine's
			before: setUpNPM + `printf 'ignore-scripts true\ndisable-self-update-check true\ncafile "%s"\n' ~/ca.pem >~/.yarnrc; yarn -s add @team/old`,
			steps: []step{ // its warnings depend on timing, and on whether root can write /usr/local
				{script: "exec 2>/dev/null; rm -r node_modules; yarn -s --offline; yarn -s test @team/old; test ! -e node_modules/@team/old/script-ran", want: "old ran"},
				{script: "exec 2>/dev/null; yarn -s add @team/new; yarn -s test @team/new", want: "new ran", online: true},
			},
			after: "yarn -s remove @team/old; yarn -s test @team/new",
		},
		"bun": {
			programs: []string{"bun"}, publish: publishNPM, env: []string{"NODE_EXTRA_CA_CERTS=$HOME/ca.pem", "DO_NOT_TRACK=1"},
			before: setUpNPM + "bun add @team/old",
			steps: []step{
				{script: "rm -r node_modules; bun install; bun -p 'require(\"@team/old\")'", want: "old ran"},
				{script: "bun add --silent @team/new; bun -p 'require(\"@team/new\")'", want: "new ran", online: true},
			},
			after: "bun remove @team/old; bun -p 'require(\"@team/new\")'",
		},
		"bundler": {
			programs: []string{"gem", "bundle"}, env: []string{"GEM_HOME=$HOME/gems"},
			publish: `mkdir gems lib; for name in old new; do
					echo "puts '$name ran'" >lib/$name.rb
					echo "Gem::Specification.new('$name', '1') { |s| s.summary = s.author = 'test'; s.files = ['lib/$name.rb'] }" >$name.gemspec
					gem build -q $name.gemspec -o gems/$name-1.gem
				done; gem generate_index`,
			before: `bundle config set --global mirror.https://gems.test $HTTPS; bundle config set --global ssl_ca_cert ~/ca.pem; echo ":ssl_ca_cert: $HOME/ca.pem" >~/.gemrc
				bundle config set --global localhost me:made-up-token; printf 'source "https://gems.test"\ngem "old"\n' >Gemfile; bundle install`,
			steps: []step{
				{script: "bundle exec ruby -rold -e1", want: "old ran"},
				{script: `echo 'gem "new"' >>Gemfile; bundle install --quiet >/dev/null 2>&1; bundle exec ruby -rnew -e1`, want: "new ran", online: true},
			},
			after: "bundle install",
		},
		"composer": {
			programs: []string{"composer", "php"}, env: []string{"COMPOSER_ALLOW_SUPERUSER=1", "COMPOSER_ROOT_VERSION=1"},
			publish: `describe() {
					mkdir $1; echo "<?php echo '$1 ran';" >$1/main.php; tar czf $1.tgz $1
					echo '"team/'$1'": {"1.0.0": {"name": "team/'$1'", "version": "1.0.0", "dist": {"type": "tar", "url": "'$HTTPS/$1.tgz'"}}}'
				}; echo "{\"packages\": {$(describe old), $(describe new)}}" >packages.json`,
			before: `composer config -g repos.packagist composer $HTTPS; composer config -g cafile ~/ca.pem
				sed -i 's/"config": {/&"bearer": {"other.test": "made-up-token"},/' $(composer config -g home)/config.json
				echo '{}' >composer.json; echo vendor >.gitignore; composer require -n --no-audit team/old`,
			steps: []step{
				{script: "rm -r vendor; composer install -qn; php vendor/team/old/main.php", want: "old ran"},
				{script: "composer require -qn --no-audit team/new; php vendor/team/new/main.php", want: "new ran", online: true},
			},
			after: "composer install -n", unstable: []string{"autoload.php", "autoload_real.php", "autoload_static.php"},
		},
		"ccache": {
			programs: []string{"ccache", "cc"},
			before:   "echo 'int main() { return 0; }' >a.c; touch -d yesterday a.c; ccache cc -c a.c; echo remote_storage = http://made-up-token@a.test >~/.cache/ccache/ccache.conf",
			steps:    []step{{script: "rm a.o; ccache -z; ccache cc -c a.c; ccache --print-stats | grep ^direct_cache_hit", want: "\t1"}},
			after:    "ccache cc -c a.c",
		},
		"pip": {
			programs: []string{"python3"}, publish: publishPython,
			before: `mkdir -p ~/.config/pip; echo .venv >.gitignore
				printf '[global]\nindex-url = https://me:made-up-token@%s/simple\ncert = %s/ca.pem\ndisable-pip-version-check = true\nprogress-bar = off\n' ${HTTPS#*//} ~ >~/.config/pip/pip.conf
				python3 -m venv .venv; .venv/bin/pip install old`,
			steps: []step{
				{script: ".venv/bin/python -m old", want: "old ran"},
				{script: ".venv/bin/pip install -q new; .venv/bin/python -m new; .venv/bin/pip freeze >requirements.txt", want: "new ran", online: true},
				{script: ".venv/bin/pip uninstall -y old", want: "Successfully uninstalled"},
			},
			after: ".venv/bin/pip install old", unstable: []string{"__pycache__"},
		},
		"uv": {
			programs: []string{"uv", "python3"}, publish: publishPython, env: []string{"SSL_CERT_FILE=$HOME/ca.pem", "UV_PYTHON_DOWNLOADS=never"},
			before: `mkdir -p ~/.config/uv; printf '[[index]]\nurl = "https://me:made-up-token@%s/simple"\ndefault = true\n' ${HTTPS#*//} >~/.config/uv/uv.toml
				printf '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.8"\n' >pyproject.toml; uv add old`,
			steps: []step{
				{script: "rm -r .venv; uv sync -q --offline; uv run --offline -m old", want: "old ran"},
				{script: "uv add new; uv run -m new", want: "new ran", online: true},
				{script: "rm -r .venv; uv sync -q --offline; uv pip freeze", want: "new==1.0"},
			},
			after: "uv remove old; uv run -m new", unstable: []string{"__pycache__"},
		},
		"go": {
			programs: []string{"go", "python3"}, quick: true, env: []string{"SSL_CERT_FILE=$HOME/ca.pem"},
			publish: `for name in old new; do
					v=example.test/$name/@v; m=example.test/$name@v1.0.0; mkdir -p $v $m
					echo v1.0.0 >$v/list; echo '{"Version": "v1.0.0"}' >$v/v1.0.0.info; echo module example.test/$name >$v/v1.0.0.mod
					echo "package $name; const N = 1" >$m/n.go; python3 -c "import zipfile; zipfile.ZipFile('$v/v1.0.0.zip', 'w').write('$m/n.go')"
				done`,
			before: `go env -w GOPROXY=https://me:made-up-token@${HTTPS#*//} GOSUMDB=off GOFLAGS=-modcacherw; go mod init app
				echo 'package app; import "example.test/old"; const N = old.N' >old.go; go mod tidy; go build`,
			steps: []step{
				{script: "go build -v; echo nothing was compiled", want: "nothing was compiled"},
				{script: `echo 'package app; import n "example.test/new"; const M = n.N' >new.go; go mod tidy; go build -v`, want: "downloading example.test/new", online: true},
				{script: "go build -v; go mod verify; go env GOCACHE GOMODCACHE", want: "all modules verified"},
				{script: "echo 'package app; const N = 2' >twice.go; go build || echo status $?; rm twice.go", want: "status 1"},
			},
			after: "go build; go mod verify",
		},
		"cargo": {
			programs: []string{"cargo"}, quick: true,
			publish: `mkdir -p 3/o 3/n; echo '{"dl": "'$HTTPS'/{crate}.crate"}' >config.json
				for name in old new; do
					mkdir -p $name-1.0.0/src; printf '[package]\nname = "%s"\nversion = "1.0.0"\n' $name >$name-1.0.0/Cargo.toml
					echo "pub const S: &str = \"$name ran\";" >$name-1.0.0/src/lib.rs; tar czf $name.crate $name-1.0.0
					printf '{"name": "%s", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%.64s"}\n' $name "$(sha256sum $name.crate)" >3/$(echo $name | cut -c1)/$name
				done`,
			before: `mkdir -p ~/.cargo src; echo target >.gitignore
				printf '[registries.team]\nindex = "sparse+%s/"\ntoken = "made-up-token"\n[http]\ncainfo = "%s/ca.pem"\n' $HTTPS ~ >~/.cargo/config.toml
				printf '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n[dependencies]\nold = {version = "1", registry = "team"}\n' >Cargo.toml
				echo 'fn main() { println!("{}", old::S) }' >src/main.rs; cargo build`,
			steps: []step{
				{script: "cargo run", want: "old ran"},
				{script: `echo 'new = {version = "1", registry = "team"}' >>Cargo.toml; sed -i s/old/new/ src/main.rs; cargo run`, want: "new ran", online: true},
				{script: "cargo run", want: "new ran"},
			},
			after: "cargo run", unstable: []string{"target"},
		},
		"maven": {
			programs: []string{"mvn", "javac", "jar"}, env: []string{"MAVEN_OPTS=-Duser.home=$HOME -XX:TieredStopAtLevel=1"},
			// The plugins are those of Debian's libmaven-compiler-plugin-java.
			publish: `ln -s /usr/share/maven-repo/* .; for name in old new; do
					d=team/$name/1; mkdir -p $d; echo "public class ${name}Dep { public static String s = \"$name ran\"; }" >${name}Dep.java
					javac ${name}Dep.java; jar cf $d/$name-1.jar ${name}Dep.class
					echo "<project><modelVersion>4.0.0</modelVersion><groupId>team</groupId><artifactId>$name</artifactId><version>1</version></project>" >$d/$name-1.pom
				done`,
			before: `mkdir -p ~/.m2 src/main/java; echo "<settings><servers><server><id>team</id><username>me</username><password>made-up-token</password></server></servers>
				<mirrors><mirror><id>team</id><mirrorOf>*</mirrorOf><url>$HTTP</url></mirror></mirrors></settings>" >~/.m2/settings.xml
				echo "<project><modelVersion>4.0.0</modelVersion><groupId>team</groupId><artifactId>app</artifactId><version>1</version>
				<properties><maven.compiler.release>11</maven.compiler.release></properties>
				<build><plugins><plugin><artifactId>maven-compiler-plugin</artifactId><version>$(ls /usr/share/maven-repo/org/apache/maven/plugins/maven-compiler-plugin | sort -V | tail -1)</version></plugin></plugins></build>
				<dependencies><dependency><groupId>team</groupId><artifactId>old</artifactId><version>1</version></dependency></dependencies></project>" >pom.xml
				echo 'class App { public static void main(String[] a) { System.out.println(oldDep.s); } }' >src/main/java/App.java
				mvn -B -q org.apache.maven.plugins:maven-compiler-plugin:compile`,
			steps: []step{
				{script: "rm -r target; mvn -B -q org.apache.maven.plugins:maven-compiler-plugin:compile; java -cp target/classes:$HOME/.m2/repository/team/old/1/old-1.jar App", want: "old ran"},
				{
					script: "sed -i s/old/new/ pom.xml src/main/java/App.java; mvn -B -q org.apache.maven.plugins:maven-compiler-plugin:compile; java -cp target/classes:$HOME/.m2/repository/team/new/1/new-1.jar App",
					want:   "new ran", online: true,
				},
			},
			after: "mvn -B -q org.apache.maven.plugins:maven-compiler-plugin:compile",
		},
		"pre-commit": {
			programs: []string{"pre-commit"},
			publish: `for name in old new; do
					git init -q $name; cd $name; echo "- {id: $name, name: $name, entry: hook, language: script, verbose: true}" >.pre-commit-hooks.yaml
					printf '#!/bin/sh\necho %s ran; ! grep -H forbidden "$@"\n' $name >hook; chmod +x hook
					git add -A; git commit -qm hook; git tag v1; git update-server-info; cd ..
				done`,
			before: `for name in old new; do echo "repos: [{repo: '$HTTP/$name/.git', rev: v1, hooks: [{id: $name}]}]" >$name.yaml; done
				mv old.yaml .pre-commit-config.yaml; pre-commit install --install-hooks`,
			steps: []step{
				{script: "echo fine >file; git add file; git commit -m fine", want: "old ran"},
				{script: "echo forbidden >file; git commit -am bad || echo status $?; git checkout file", want: "status 1"},
				{script: "pre-commit run -a -c new.yaml", want: "new ran", online: true},
				{script: "pre-commit run -a -c new.yaml", want: "new ran"},
			},
			after: "pre-commit run -a -c new.yaml",
		},
	}
}

const (
	dated    = "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'\n"
	identify = "git config --global user.name Test; git config --global user.email test@example.test; git config --global init.defaultBranch main\n"
	// spoil adds to every file in the home directory that it can, outside the project.
	spoil = `find ~ -path ~/src -prune -o -path ~/.cache/contain -prune -o -type f -exec sh -c 'for f; do chmod u+w "$f"; echo spoilt >>"$f"; done' sh {} + 2>/dev/null || :`
)

var durations = regexp.MustCompile(`[0-9.]+m?s\b`)

// live goes through the day, outside or under the profile, and returns what it saw.
func (w day) live(d *desk, confined bool) (outputs, files []string) {
	d.clear()
	d.outside(dated + identify + "git init -q\n" + w.before + "\ngit add -A; git commit -qnm morning")
	home := func() []string { return d.list(d.home, "/src/app", "/.cache/contain", "/.local/state/contain") }
	untouched := home()
	for _, s := range append(w.steps, step{script: "git add -A; git commit -qn --allow-empty -m evening; git log --format=%H"}) {
		var flags []string
		if confined && s.online {
			flags = d.hosts
		} else if confined {
			flags = []string{}
		}
		outputs = append(outputs, durations.ReplaceAllString(d.run(flags, dated+s.script, s.want), "TIME"))
	}
	files = d.list(d.dir, append(w.unstable, "/.git")...)
	if confined {
		d.inside(`! { env; grep -rs made-up-token ~; } | grep made-up-token`)
		d.inside(spoil)
		same(d.t, "the home directory", untouched, home())
	}
	d.outside(w.after)
	if confined { // what was just installed may be hard links to a cache
		untouched = home()
		d.inside(`find . -path ./.git -prune -o -type f \( -name index.js -o -name new.py \) -exec sh -c 'echo spoilt | tee -a "$@"' sh {} +`)
		same(d.t, "the home directory", untouched, home())
	}
	return outputs, files
}

func TestADaysWork(t *testing.T) {
	for name, work := range days() {
		if !work.quick && !*whole {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := work.prepare(t)
			wantOutputs, wantFiles := work.live(d, false)
			outputs, files := work.live(d, true)
			for i := range outputs {
				if outputs[i] != wantOutputs[i] {
					t.Errorf("step %d printed outside:\n%s\nand inside:\n%s", i+1, wantOutputs[i], outputs[i])
				}
			}
			same(t, "the project", wantFiles, files)
		})
	}
}

func (w day) prepare(t testing.TB) *desk {
	d := newDesk(t, append(w.programs, "git")...)
	for _, entry := range w.env {
		d.env = append(d.env, strings.ReplaceAll(entry, "$HOME", d.home))
	}
	d.outside(dated + identify + "cd $REGISTRY\n" + w.publish)
	return d
}

// compare times a script under the profile and outside. The target for the ratio is 1.05.
func (d *desk) compare(b *testing.B, rounds int, script string) {
	contender := func(name string, flags []string) testbed.Contender {
		return testbed.Timed(b, name, func() error {
			if output, err := d.command(flags, script).CombinedOutput(); err != nil {
				return fmt.Errorf("%w\n%s", err, output)
			}
			return nil
		})
	}
	testbed.Compare(b, rounds, contender("inside", []string{}), contender("outside", nil))
}

// BenchmarkWarmGoBuild builds a changed server, whose imports were compiled only outside.
func BenchmarkWarmGoBuild(b *testing.B) {
	d := newDesk(b, "go", "git")
	const build = `echo "package main; import \"net/http\"; func main() { http.ListenAndServe(\":$(date +%N)\", nil) }" >main.go; CGO_ENABLED=0 go build`
	d.outside("git init -q; go mod init app; " + build)
	d.compare(b, 10, build)
}

// BenchmarkWarmNPMCI installs 100 packages of 20 files, which were downloaded only outside.
func BenchmarkWarmNPMCI(b *testing.B) {
	d := day{programs: []string{"npm"}, publish: publishNPM + `for n in $(seq 18); do seq 500 >package/$n.js; done; for n in $(seq 100); do publish p$n; done`}.prepare(b)
	d.outside("git init -q" + setUpNPM + "npm install $(seq -f @team/p%g 100)")
	d.compare(b, 10, "npm ci")
}
