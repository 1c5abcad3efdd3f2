package sandbox_test

import (
	"strings"
	"testing"
)

func TestPolicyFile(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, "mkdir conf ../out; echo text | tee ../data ../more conf/key")
		policy := "\ufeff" + strings.ReplaceAll(`profile = "dev"
read = ["~/data", {path = "~/absent", optional = true}]
write = "../../out"
hide = ["k*"]
env = ["A=policy", "B=policy", "C=policy"]
timeout = 0.000001 # the flag wins
`, "\n", "\r\n")
		writeFile(t, p.dir+"/conf/policy.toml", policy)
		c.own(t, p.dir)
		const flags = "--env A=flag --unset-env C --read ../more --policy conf/policy.toml"
		p.confined(flags, `cat ../data ../more; touch ../out/new; echo "<$A $B $C>"`, 0, "text\ntext\n<flag policy >")
		p.stops(flags, "cat conf/key", "echo >>conf/policy.toml", "mv conf gone")
	})
}

func TestPolicyErrorsRunNothing(t *testing.T) {
	p := newProject(t, caller{}, `printf '\nmemory = "lots"' >bad.toml; echo 'hide = ["f"]' | tee contain.toml .contain.toml >f`)
	p.confined("--policy bad.toml", "touch ran", 125, `bad.toml:2: memory = "lots"`)
	p.confined("--policy /dev/zero", "touch ran", 125, "larger than 1 MiB")
	p.confined("--profile dev", "cat f; test ! -e ran", 0, "hide") // no policy is found by itself
}
