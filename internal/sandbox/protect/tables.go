// Package protect knows what every sandbox keeps from its workload: variables,
// credentials, the secrets in a workspace, and the settings that tools outside obey.
// A profile only opens; it takes nothing from these lists.
package protect

import (
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/contain/contain/internal/sys/glob"
)

// Variables lists those of the caller's that every sandbox gets.
func Variables() []string {
	return strings.Fields(`PATH PWD HOME USER LOGNAME SHELL TERM COLORTERM NO_COLOR CI TZ
		LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME
		GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL EMAIL`)
}

// Filter removes from env all but the [Variables] and the further ones.
func Filter(env, further []string) []string {
	passed := append(Variables(), further...)
	return slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(passed, name)
	})
}

// Credentials lists where the user with this home keeps keys and logins.
func Credentials(home string) []string {
	if !path.IsAbs(home) {
		return nil
	}
	paths := strings.Fields(`.ssh .gnupg .aws .azure .kube .oci .password-store .pki .docker/config.json
		.netrc .git-credentials .pgpass .my.cnf .pypirc .s3cfg .vault-token .terraform.d/credentials.tfrc.json
		.cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings-security.xml
		.config/gcloud .config/gh .config/glab-cli .config/hub .config/git/credentials .config/op .config/rclone .config/sops
		.config/doctl .config/containers/auth.json .config/github-copilot .local/share/keyrings .cache/huggingface/token
		.claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json .mozilla .config/google-chrome .config/chromium`)
	for i := range paths {
		paths[i] = path.Join(home, paths[i])
	}
	return paths
}

// MachineSecrets lists the patterns of the secrets in the system's directories.
func MachineSecrets() []string {
	return strings.Fields(`/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/security/opasswd /etc/krb5.keytab
		/etc/ssh/ssh_host_*_key /etc/ssl/private /etc/pki/tls/private /etc/letsencrypt/archive /etc/letsencrypt/accounts /etc/letsencrypt/keys
		/etc/wireguard /etc/ipsec.secrets /etc/NetworkManager/system-connections /etc/wpa_supplicant/*.conf /etc/credstore /etc/credstore.encrypted
		/etc/kubernetes/*.conf /etc/kubernetes/pki /etc/rancher /etc/docker/key.json /etc/gitlab-runner /etc/buildkite-agent/buildkite-agent.cfg
		/etc/apt/auth.conf /etc/apt/auth.conf.d /etc/mysql/debian.cnf`)
}

// MachineSettings lists the files in the system's directories where tools look for a registry, and perhaps its token.
func MachineSettings() []string {
	return strings.Fields(`/etc/pip.conf /etc/xdg/pip/pip.conf /etc/uv/uv.toml /etc/conda/.condarc /etc/conda/condarc /etc/gemrc
		/etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc /etc/yarnrc /usr/local/etc/yarnrc /etc/environment`)
}

// IsCredential reports whether a path is, holds or lies in one of the user's or the
// machine's credentials, or has the name of a secret.
func IsCredential(home, name string) bool {
	if name == "" {
		return false
	} else if slices.ContainsFunc(Credentials(home), func(c string) bool {
		_, err := os.Lstat(c)
		return glob.Beneath(name, c) || glob.Beneath(c, name) && err == nil
	}) {
		return true
	}
	for dir := name; len(dir) > 1; dir = path.Dir(dir) {
		if slices.ContainsFunc(MachineSecrets(), func(pattern string) bool { return glob.Match(pattern, dir) }) {
			return true
		}
	}
	_, verdict := Examine(name, nil)
	return verdict != Harmless
}

// A kind of secret is told by a file's name and then, for some, by its content.
type kind int

const (
	none      kind = iota
	whole          // the name is enough
	key            // it has a private key; certificates and public keys have the same names
	keyOrText      // the same, or it is a line of text, as Rails's keys are
	mentioned      // it sets something that is named like a secret
	part           // the same, and tools need the rest of it
)

// secrets is the table of kinds. A name has at most one star, and may say which directory holds it.
func secrets() map[kind]string {
	return map[kind]string{
		whole: `.env .env.* .env~ .env-* .env_* *.env .flaskenv .dev.vars .dev.vars.* .envrc.local .envrc.private
			.secret .secrets .secrets/* secrets/*.txt .kamal/secrets
			.netrc _netrc .git-credentials .pgpass .my.cnf .htpasswd .pypirc .s3cfg .sentryclirc .vault-token .vault_pass .vault-pass
			*.tfstate *.tfstate.backup terraform.tfstate.* *.tfvars *.tfvars.json .terraformrc kubeconfig *.kubeconfig
			master.key credentials.json client_secret*.json secrets.json secrets.yml secrets.yaml secrets.toml local.settings.json
			*.p12 *.pfx *.jks *.keystore *.kdbx *.ppk key.properties keystore.properties
			.claude/settings.local.json .aws/credentials .docker/config.json .kube/config .cargo/credentials .cargo/credentials.toml`,
		key:       `*.pem *.p8 *.asc *.priv id_* *_rsa *_ed25519 *_key *-key privkey service*.json gcp*.json firebase*.json *-key.json *_key.json *credentials.json`,
		keyOrText: `*.key`,
		mentioned: `.envrc .bundle/config auth.json token.json bunfig.toml uv.toml wp-config.php mise.local.toml .mise.local.toml`,
		part: `.npmrc .yarnrc .yarnrc.yml pip.conf .condarc gradle.properties local.properties
			etc/npmrc etc/yarnrc etc/gemrc conda/condarc etc/environment`,
	}
}

// Obeyed lists the names, in any directory, of what a tool outside would run or obey.
func Obeyed() []string {
	return strings.Fields(`.gitmodules .githooks .husky .pre-commit-config.yaml .pre-commit-config.yml
		lefthook.yml lefthook.yaml lefthook.toml lefthook.json lefthook.jsonc .lefthook.yml .lefthook.yaml .lefthook.toml .lefthook.json .lefthook.jsonc
		lefthook-local.yml lefthook-local.yaml lefthook-local.toml lefthook-local.json .lefthook-local.yml .lefthook-local.yaml .lefthook-local.toml .lefthook-local.json
		.lefthook .lefthook-local .config/lefthook.yml .config/lefthook.yaml .config/lefthook.toml .config/lefthook-local.yml
		.vscode .idea .zed .helix .devcontainer .devcontainer.json .nvim.lua .nvimrc .exrc .lazy.lua .dir-locals.el .dir-locals-2.el .envrc
		.claude .codex .cursor .gemini .windsurf .continue .roo .kilocode .kiro .amazonq .qwen .mcp.json .aider.conf.yml .github/hooks
		.opencode opencode.json opencode.jsonc crush.json .crush.json
		mise.toml mise.local.toml .mise.toml .mise.local.toml .mise .rtx.toml mise/config.toml .config/mise .config/mise.toml .config/mise.local.toml`)
}

// Dependency directories hold installed packages, whose files are neither secrets nor the project's settings.
const dependencies = `node_modules bower_components site-packages dist-packages .pnpm-store Pods`

// isVendored reports whether a directory, from the workspace, holds others' packages although it is in no
// dependency directory. CI jobs often keep Go's and Cargo's downloads in the workspace.
func isVendored(dir string) bool {
	_, module, _ := strings.Cut(dir, "/pkg/mod/")
	return strings.Contains(dir+"/", "/vendor/") || strings.Contains(module, "@v") || strings.Contains(dir, "/registry/src/index.crates.io-")
}

// Build directories change too much to be watched.
const builds = `target build dist out obj vendor _build coverage __pycache__ .venv venv .tox .nox .cache .gradle .next .nuxt .turbo
	.svelte-kit .parcel-cache .terraform .mypy_cache .pytest_cache .ruff_cache .zig-cache .dart_tool .stack-work`

// A rule is one name of the table of secrets.
type rule struct {
	dir, prefix, suffix string
	kind                kind
}

// names are the tables, arranged for a search that sees every name of a workspace.
type names struct {
	exact, byExtension map[string][]rule
	others             []rule
	obeyed             map[string][]string // the directories that it must lie in; "" for any
	holders            map[string]bool     // those directories
	zones              map[string]Zone
}

var tables = sync.OnceValue(func() *names {
	n := &names{map[string][]rule{}, map[string][]rule{}, nil, map[string][]string{}, map[string]bool{}, map[string]Zone{}}
	for k, list := range secrets() {
		for pattern := range strings.FieldsSeq(list) {
			dir, name := path.Split(pattern)
			prefix, suffix, starred := strings.Cut(name, "*")
			switch r, extension := (rule{strings.TrimSuffix(dir, "/"), prefix, suffix, k}), path.Ext(suffix); {
			case !starred:
				n.exact[name] = append(n.exact[name], r)
			case extension != "":
				n.byExtension[extension] = append(n.byExtension[extension], r)
			default:
				n.others = append(n.others, r)
			}
		}
	}
	for _, pattern := range Obeyed() {
		dir, name := path.Split(pattern)
		dir = strings.TrimSuffix(dir, "/")
		n.obeyed[name], n.holders[dir] = append(n.obeyed[name], dir), true
	}
	for zone, list := range map[Zone]string{Dependency: dependencies, Build: builds} {
		for name := range strings.FieldsSeq(list) {
			n.zones[name] = zone
		}
	}
	return n
})

// secretKind returns the strictest kind that has this name in a directory called dir.
func (n *names) secretKind(dir, name string) (found kind) {
	extension := path.Ext(name)
	for _, rules := range [...][]rule{n.exact[name], n.byExtension[extension], n.others} {
		for i := range rules {
			r := &rules[i]
			if strings.HasPrefix(name, r.prefix) && strings.HasSuffix(name, r.suffix) && (r.dir == "" || r.dir == dir) && (found == none || r.kind < found) {
				found = r.kind
			}
		}
	}
	if found != none && slices.ContainsFunc(strings.Split(name, "."), isExample) {
		return none
	}
	return found
}

func isExample(word string) bool {
	return word == "example" || word == "sample" || word == "template" || word == "dist"
}

// isObeyed also counts a link in the place of a directory such as .config, since it could lead to anything.
func (n *names) isObeyed(dir, name string, isLink bool) bool {
	return slices.ContainsFunc(n.obeyed[name], func(in string) bool { return in == "" || in == dir }) || isLink && n.holders[name]
}

// Notable reports whether a path has the name of a secret or of obeyed settings, or may come to hold the latter.
func Notable(name string) bool {
	dir, name := path.Split(name)
	dir = path.Base(dir)
	return tables().secretKind(dir, name) != none || tables().isObeyed(dir, name, true)
}

// A Zone says what a directory, and all beneath it, is for.
type Zone int

// The zones.
const (
	Source Zone = iota
	Build
	Dependency
)

// ZoneOf returns the zone that a directory of this name begins.
func ZoneOf(name string) Zone { return tables().zones[name] }

// InSource reports whether a path, from the workspace, lies in no other zone, and is not vendored.
func InSource(name string) bool {
	return !isVendored(name) && !slices.ContainsFunc(strings.Split(name, "/"), func(dir string) bool { return ZoneOf(dir) != Source })
}

// IsObeyed reports whether a path has one of the [Obeyed] names.
func IsObeyed(name string) bool {
	return tables().isObeyed(path.Base(path.Dir(name)), path.Base(name), false)
}
