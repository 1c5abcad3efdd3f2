package tools_test

import (
	"bufio"
	"os"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// eachUser runs a test as root, and as a user, whose sandbox is in a user namespace.
func eachUser(t *testing.T, test func(*testing.T, *desk)) {
	for _, name := range []string{"root", "user"} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			if name == "user" {
				d.disown()
			}
			test(t, d)
		})
	}
}

// refused checks that each act fails inside, and then succeeds outside.
func (d *desk) refused(flags []string, acts ...string) {
	d.t.Helper()
	script := ""
	for _, act := range acts {
		script += "if (" + act + ") 2>/dev/null; then echo 'allowed: " + act + "'; exit 1; fi\n"
	}
	d.run(append([]string{}, flags...), script)
	d.outside("(" + strings.Join(acts, ")\n(") + ")")
}

func TestHomeIsPrivateAndLasts(t *testing.T) {
	eachUser(t, func(_ *testing.T, d *desk) {
		d.outside("echo real >~/.profile; echo data >~/data; mkdir ~/sets")
		d.inside("test ! -e ~/.profile; echo mine >~/.profile; mkdir -p ~/.config/x; echo kept >/var/tmp/made-inside")
		d.inside("cat ~/.profile /var/tmp/made-inside", "mine\nkept\n")
		d.outside("test ! -e ~/.config; test ! -e /var/tmp/made-inside; cat ~/.profile", "real")
		d.run([]string{"--read", d.home + "/data", "--read", d.home + "/sets"}, "cat ~/data; ! touch ~/sets/new", "data")
		d.inside("test ! -e ~/data; test ! -e ~/sets")
		d.refused(nil, "touch ../beside", "mv ~/src ~/moved && mv ~/moved ~/src")
		d.outside("mkdir -p ~/.cache/a/b; mkfifo ~/sets/fifo")
		d.run([]string{"--write", d.home + "/.cache/a/b"}, "touch ~/.cache/a/b/real ~/.cache/own; if mv ~/.cache/a ~/.cache/c; then exit 1; fi")
		d.outside("test -e ~/.cache/a/b/real; test ! -e ~/.cache/own")
		d.refused([]string{"--read", d.home + "/sets"}, "true 3<>~/sets/fifo")
	})
}

// One run may leave links where the next puts its mounts and its copies.
func TestLinksInTheHomeLeadNowhere(t *testing.T) {
	eachUser(t, func(_ *testing.T, d *desk) {
		d.outside("mkdir ~/../target")
		d.inside("for name in .npm .cargo .npmrc data; do ln -s ~/../target ~/$name; done; ln -s ../../../../../../../target ~/go")
		d.outside("mkdir -p ~/.npm/_cacache ~/go/pkg/mod ~/.cargo ~/data/set; echo a=b | tee ~/.npmrc ~/.npm/_cacache/entry; echo a=1 >~/.cargo/config.toml")
		d.run([]string{"--read", d.home + "/data/set"}, "cat ~/.npmrc ~/.npm/_cacache/entry; ls -d ~/data/set ~/go/pkg/mod", "a=b\na=b\n")
		d.outside("rmdir ~/../target")
	})
}

func TestCachesServeAndStayClean(t *testing.T) {
	eachUser(t, func(t *testing.T, d *desk) {
		d.env = append(d.env, "GOCACHE="+d.root+"/elsewhere")
		d.inside("mkdir -p ~/.cache/pre-commit; echo early >~/.cache/pre-commit/early")
		d.outside("mkdir -p ~/.cache/pre-commit $GOCACHE; echo 1 | tee ~/.cache/pre-commit/db.db ~/.cache/pre-commit/gone $GOCACHE/entry")
		d.inside("cd ~/.cache/pre-commit; cat early db.db $GOCACHE/entry; rm gone; echo inside | tee db.db new $GOCACHE/entry", "early\n1\n1\n")
		d.inside("cd ~/.cache/pre-commit; cat db.db new", "inside\ninside\n")
		d.outside("cd ~/.cache/pre-commit; ls; cat db.db $GOCACHE/entry; echo 2 >db.db", "db.db\ngone\n1\n1\n")
		d.inside("cat ~/.cache/pre-commit/db.db", "2\n")
		d.refused([]string{"--hide", d.home + "/.cache/pre-commit"}, "cat ~/.cache/pre-commit/db.db")

		// A second sandbox has what the first has added, and what it adds outlasts both.
		first := d.command([]string{}, "echo first >$GOCACHE/first; echo ready; read _ || :")
		input, err := first.StdinPipe()
		testbed.Check(t, err)
		output, err := first.StdoutPipe()
		testbed.Check(t, err)
		testbed.Start(t, first)
		testbed.Check(t, testbed.Within(t, "the first sandbox", func() error { _, err := bufio.NewReader(output).ReadString('\n'); return err }))
		d.inside("cat $GOCACHE/first; echo second >$GOCACHE/second", "first")
		input.Close()
		testbed.Check(t, testbed.Within(t, "its end", first.Wait))
		d.inside("cat $GOCACHE/first $GOCACHE/second", "first\nsecond\n")
	})
}

// pnpm and uv install hard links to their caches.
func TestInstalledFilesLeadToNoCache(t *testing.T) {
	eachUser(t, func(_ *testing.T, d *desk) {
		d.outside("mkdir -p services/a/api/.venv; touch services/a/api/.venv/pyvenv.cfg")
		for _, tree := range []string{"node_modules/.pnpm", "services/a/api/.venv/lib/python3/site-packages"} {
			for _, name := range []string{"/a", "/later"} {
				dir := tree + name
				d.outside("echo clean >~/stored; chmod +x ~/stored; mkdir -p " + dir + "; ln ~/stored " + dir + "/file")
				d.inside("test -x "+dir+"/file; echo spoilt >>"+dir+"/file; cat "+dir+"/file", "clean\nspoilt\n")
				d.outside("! grep spoilt ~/stored")
			}
		}
	})
}

func TestSettingsHoldWithoutTokens(t *testing.T) {
	d := newDesk(t)
	d.env = append(d.env, "PIP_INDEX_URL=https://me:made-up@pypi.test/", "NPM_CONFIG_IGNORE_SCRIPTS=true", "NPM_CONFIG_USERCONFIG="+d.root+"/npmrc", "SSL_CERT_FILE="+d.home+"/both.pem")
	d.outside(`printf 'a=b\n_auth=made-up\n' | tee ~/../npmrc ~/.yarnrc
		{ cat ~/ca.pem; printf '%s\n' '-----BEGIN PRIVATE KEY-----' made-up '-----END PRIVATE KEY-----'; } >~/both.pem`)
	for _, flags := range [][]string{{}, {"--read", d.home}} {
		output := d.run(flags, `echo $PIP_INDEX_URL $NPM_CONFIG_IGNORE_SCRIPTS; cat $npm_config_userconfig $SSL_CERT_FILE; env`, "https://pypi.test/ true\na=b\n-----BEGIN CERTIFICATE")
		if strings.Contains(output, "made-up") {
			t.Errorf("a secret is in:\n%s", output)
		}
	}
	d.inside("cat ~/.yarnrc; echo changed >~/.yarnrc", "a=b")
	d.inside("cat ~/.yarnrc", "a=b")
	d.outside("rm ~/.yarnrc")
	d.inside("test ! -e ~/.yarnrc")
}

func TestCachesOfRoot(t *testing.T) {
	testbed.NeedMounts(t)
	d := newDesk(t)
	d.outside(`unshare -m sh -ec 'mount -t tmpfs none /usr/local/share; yarn=/usr/local/share/.cache/yarn; mkdir -p $yarn; echo old >$yarn/entry
		$CONTAIN run --profile dev sh -ec "cat $yarn/entry; echo new >$yarn/entry"; cat $yarn/entry'`, "old\nold\n")
	d.disown()
	d.outside("mkdir -p ~/.cache")
	testbed.Check(t, os.Mkdir(d.home+"/.cache/pip", 0o700)) // as sudo leaves it
	d.inside("mkdir -p ~/.cache/pip/own")
}

func TestUsersOwnPackagesServe(t *testing.T) {
	d := newDesk(t, "python3")
	d.env = append(d.env, "PATH=/usr/bin:/bin")
	d.outside(`site=$(python3 -m site --user-site); mkdir -p $site ~/.local/bin; echo 'print("it ran")' >$site/mine.py; ln -s /bin/true ~/.local/bin/old`)
	d.inside("python3 -m mine", "it ran")
	d.env = append(d.env, "PATH=/usr/bin:/bin:"+d.home+"/.local/bin")
	d.inside("old; cp /bin/true ~/.local/bin/new; echo >$(python3 -m site --user-site)/mine.py")
	d.inside("new")
	d.outside("test ! -e ~/.local/bin/new; python3 -m mine; echo made-up >~/.local/bin/.env", "it ran")
	d.refused(nil, "cat ~/.local/bin/.env")
}

func TestToolchainsOwnSettingsHold(t *testing.T) {
	d := newDesk(t)
	d.outside(`mkdir -p ~/node/bin ~/node/etc ~/node/include/node; printf 'a=b\n_auth=made-up\n' >~/node/etc/npmrc`)
	d.env = append(d.env, "PATH="+d.home+"/node/bin:/usr/bin:/bin")
	d.inside(`test "$(cat ~/node/etc/npmrc)" = a=b`)
}

// Go's and Cargo's downloads serve where a cache can have no layer.
func TestWithoutLayers(t *testing.T) {
	testbed.NeedMounts(t)
	for name, script := range map[string]string{"go": "go build", "cargo": "cargo run"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			work := days()[name]
			d := work.prepare(t)
			d.outside(identify + "git init -q\n" + work.before)
			d.run([]string{"--read", d.home}, script)
			d.outside(`cd ~/..; mkdir lower upper work; rm -rf ~/.cache/contain/*; unshare -m sh -ec '
				mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none ~/.cache/contain; cd ~/src/app
				$CONTAIN run --profile dev sh -ec "touch ~/new; ` + script + `"'`)
		})
	}
}

func TestAnotherUsersHome(t *testing.T) {
	testbed.NeedMounts(t)
	d := newDesk(t)
	d.outside(`mkdir -p ~/.npm/_cacache; echo outside >~/.npm/_cacache/entry; echo a=b >~/.npmrc; chown -R 65534:65534 ~
		echo "builder:*:65534:65534::$HOME:/bin/sh" >~/../passwd`)
	d.outside(`unshare -m sh -ec 'mount --bind ~/../passwd /etc/passwd; HOME=/ PATH=/usr/bin:/bin $CONTAIN run --user builder --profile dev sh -ec "
		cat ~/.npmrc ~/.npm/_cacache/entry; touch ~/.npm/_cacache/new ~/.npm/new ~/new"'`, "a=b\noutside\n")
	d.outside(`test ! -e ~/.npm/_cacache/new; ! find ~ ! -uid 65534 ! -path '*.work/*' | grep .`)
}

func TestPathOpensOnlyPrograms(t *testing.T) {
	d := newDesk(t)
	d.outside(`cd ~; mkdir -p src/rails/bin src/rails/lib src/rails/config scripts .turso .local/bin opt/node_modules/pm/bin opt/node_modules/part
		program() { printf '#!/bin/sh\n. "$(dirname "$(readlink -f "$0")")/%s"\n' $2 >$1; chmod +x $1; echo "echo $(basename $1) ran" >$(dirname $1)/$2; }
		program src/rails/bin/rails ../lib/main; program scripts/deploy common.sh; program .turso/turso lib.sh
		program opt/node_modules/pm/bin/pm ../../part/index.js; ln -s ~/opt/node_modules/pm/bin/pm .local/bin
		echo made-up | tee src/rails/.env src/rails/config/master.key scripts/.env scripts/secrets.sh scripts/deploy.pem .turso/settings.json opt/.npmrc
		chmod +x scripts/deploy.pem`)
	d.env = append(d.env, strings.ReplaceAll("PATH=~/src/rails/bin:~/scripts:~/.turso:~/.local/bin:/usr/bin:/bin", "~", d.home))
	d.inside("rails; deploy; turso; pm", "rails ran\ndeploy ran\nturso ran\npm ran\n")
	d.refused(nil, "cat ~/src/rails/.env", "cat ~/src/rails/config/master.key", "cat ~/scripts/.env", "cat ~/scripts/secrets.sh",
		"cat ~/scripts/deploy.pem", "cat ~/.turso/settings.json", "cat ~/opt/.npmrc")
}
