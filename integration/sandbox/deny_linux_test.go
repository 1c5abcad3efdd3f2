package sandbox_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestDenyWrite(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, `mkdir -p a/b/ro/out real; for f in a/b/ro/f a/b/free file x.lock a/y.lock real/f script '[id]'; do echo text >$f; done
			ln file twin; ln -s file soft; ln -s real link; ln -s ../../../script a/b/ro/hook`)
		const flags = "--sandbox --deny-write a/b/ro --write a/b/ro/out --deny-write file --deny-write **/*.lock --deny-write link/f --deny-write [id]"
		before := p.bare("find .")
		p.confined(flags, `cat file a/b/ro/f; touch a/b/ro/out/new; rm a/b/ro/out/new
			inode=$(stat -c %i a/b/free); mv a/b/free moved; test $inode = $(stat -c %i moved); mv moved a/b/free`, 0, "text\ntext\n")
		if after := p.bare("find ."); len(after) != len(before) {
			t.Errorf("the tree was\n%s\nand is\n%s", before, after)
		}
		p.stops(flags, "echo >>file", "echo >>twin", "echo >>soft", "ln file hard && echo >>hard", "chmod 600 file", "echo >>script",
			"echo >>x.lock", "echo >>a/y.lock", "echo >>'[id]'", "touch a/b/ro/new", "rm a/b/ro/f", "echo >>real/f", "rm link",
			"echo >new && mv new file", "mv a/b/ro a/b/gone", "mv a/b a/gone", "mv a gone")
	})
}

func TestHide(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, `mkdir -p a/keys ../shared; for f in secret a/keys/k a/x.pem ../shared/s ../shared/open; do echo text >$f; done
			ln secret twin; ln -s secret soft`)
		const flags = "--sandbox --read ../shared --hide ../shared/s --hide secret --hide a/keys --read a/keys/k --hide **/*.pem"
		p.confined(flags, "cat ../shared/open", 0, "text", "is not opened, because")
		p.stops(flags, "cat secret", "cat twin", "cat soft", "cat /proc/self/cwd/secret", "ln secret hard", "chmod 644 secret", "echo >>secret",
			"ls a/keys", "chmod 755 a/keys", "cat a/keys/k", "cat a/x.pem", "cat ../shared/s", "mv secret s", "mv a gone")
	})
}

func TestDenialWinsOverTheWorkingDirectory(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		p := newProject(t, c, "mkdir out")
		flags := "--sandbox --deny-write .. --write out"
		for _, protection := range c.lacks() {
			flags += " --waive " + protection
		}
		p.confined(flags, "touch out/new", 0)
		p.stops(flags, "touch new")
		p.confined(flags+" --hide ..", "true", 125, "the working directory cannot be hidden")
	})
}

// Its owner could close a directory in one run, and open it again in the next.
func TestHideCoversWhatItCannotSearch(t *testing.T) {
	p := newProject(t, caller{}, "mkdir a; echo text >a/x.pem; echo text >a/key; chmod 0 a")
	defer p.bare("chmod 755 a")
	for flags, file := range map[string]string{"--hide **/*.pem": "a/x.pem", "--hide a/key": "a/key"} {
		p.bare("chmod 0 a")
		p.stops("--sandbox "+flags, "chmod 755 a && cat "+file)
	}
}

func TestDenialsNeedNamespacesOrAWaiver(t *testing.T) {
	c := caller{without: "namespaces"}
	p := newProject(t, c, "touch a b")
	flags := "--sandbox --deny-write a --hide b --report report --waive " + strings.Join(c.lacks(), ",")
	p.confined(flags, "true", 125, "deny-write (needs namespaces), hide (needs namespaces)")
	p.confined(flags+",deny-write,hide", "true", 0)
	if got := testbed.ReadReport(t, p.dir+"/report").Sandbox.Waived; !slices.Equal(got, append(c.lacks(), "deny-write", "hide")) {
		t.Errorf("waived %v", got)
	}
}

func TestWhatNoMountHoldsIsReported(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, "touch old.sh replaced; mkfifo inside outside")
		// The second replacement can get the first file's inode number, as when Git writes its configuration twice.
		p.bare(`(read _ <inside; for _ in 1 2; do touch new; mv new replaced; done; echo >outside) &
			$CONTAIN run -q --timeout 1m --report report --sandbox --deny-write a/new --hide '*.sh' --deny-write never --deny-write replaced \
				sh -ec 'mkdir a; touch a/new new.sh; echo >inside; read _ <outside'`, `/a/new" was created`)
		want := []report.Unprotected{
			{Path: p.dir + "/new.sh", Cause: report.LapseCreated}, {Path: p.dir + "/a/new", Cause: report.LapseCreated},
		}
		got := testbed.ReadReport(t, p.dir+"/report").Sandbox.Unprotected
		slices.SortFunc(got, func(a, b report.Unprotected) int { return strings.Compare(b.Path, a.Path) })
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestChdirGrantsNothing(t *testing.T) {
	p := newProject(t, caller{}, "mkdir sub ../other")
	p.confined("--sandbox --chdir sub", "touch new ../new", 0)
	p.confined("--sandbox --chdir ../other", "true", 125, "is outside the sandbox")
	p.confined("--sandbox --chdir ../other --read ../other", "touch new", 1, "Read-only")
}

func TestSettingsThatDoNothingAreNamed(t *testing.T) {
	p := newProject(t, caller{}, "mkdir sub; echo 'touch new; echo up; exec sleep 100' >serve")
	p.confined("--sandbox --read sub", "true", 0, "does nothing", "--deny-write")
	p.confined("--sandbox --write sub --deny-write sub", "touch sub/new", 1, "does nothing")
	p.contain("start --name idle --sandbox --read sub --hide new --ready-log up sh ./serve", 0, "does nothing")
	p.contain("stop idle", 0, `/new" was created`)
	for flags, want := range map[string]string{
		"--hide x": "no effect without --sandbox", "--sandbox --hide [": "syntax error in pattern", "--sandbox --hide /proc/cpuinfo": "of its own",
		"--profile prod":         "the only one is dev",
		"--sandbox --keep-fd 99": "not open", "--sandbox --keep-fd 1": "always passed", "--sandbox --overlay ../x": "cannot name an overlay",
	} {
		p.confined(flags, "true", 125, want)
	}
}

func TestTmpIsPrivateInEveryLayout(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, "mkdir ../shared")
		name := "/tmp/private-" + strings.ReplaceAll(p.dir, "/", "-")
		for _, flags := range []string{"", "--read ../shared", "--read /", "--profile dev"} {
			p.confined("--sandbox "+flags, `echo >`+name+`; test $TMPDIR = /tmp; ! touch ../shared/new`, 0)
			p.bare("test ! -e " + name)
		}
		for _, dir := range []string{"/tmp", "/dev/shm"} {
			p.confined("--sandbox --tmp-size 1M", "head -c 900K /dev/zero >"+dir+"/a; echo fits; head -c 200K /dev/zero >"+dir+"/b", 1, "fits", "No space left")
		}
	})
}

func TestOrdinaryTools(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, "")
		// This is what pthread_setname_np does for another thread.
		p.confined("--sandbox", `printf named >/proc/$$/task/$$/comm; cat /proc/$$/comm`, 0, "named")
		p.confined("--sandbox", `for f in /proc/*; do case $f in /proc/[0-9]*|*self|*/mounts|*/net) ;; *) test ! -w $f || echo writable $f;; esac; done | sed 's/^/!/;q1'`, 0)
		p.bare(`bash -c '$CONTAIN run --sandbox --explain cat <(echo hi) || $CONTAIN run --sandbox --keep-fd 63 cat <(echo hi)'`, "allow it with --keep-fd 63", "hi\n")
	})
}

func TestOtherUsersFiles(t *testing.T) {
	needProgram(t, "fakeroot")
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, "touch f; tar cf a.tar --owner 1234 --group 1234 f")
		p.confined("--profile dev", "tar xf a.tar; fakeroot sh -ec 'chown 0:0 f; chown 12:34 f; stat -c %u:%g f'", 0, "12:34")
	})
}

func TestSSHAcceptsItsConfiguration(t *testing.T) {
	needProgram(t, "ssh")
	testbed.NeedMounts(t)
	p := newProject(t, caller{root: true}, `mkdir -p ssh/ssh_config.d; chmod 755 .. ../..
		echo 'Include /etc/ssh/ssh_config.d/*.conf' >ssh/ssh_config; echo 'Port 2299' >ssh/ssh_config.d/a.conf`)
	for _, flag := range []string{"--sandbox", "--pid-namespace"} {
		p.bare(`unshare -m sh -ec 'mount --bind ssh /etc/ssh; setpriv --reuid 65534 --regid 65534 --clear-groups $CONTAIN run `+flag+` ssh -G localhost'`, "port 2299")
	}
}
