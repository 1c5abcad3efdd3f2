package network

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/gateway/inside"
	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/internal/second"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
)

// The files that a sandbox is given.
const (
	bundleFile   = inside.Dir + "/roots.pem"
	keystoreFile = inside.Dir + "/roots.jks"
	agentFile    = inside.Dir + "/ssh-agent"
)

// trustVariables each name a file of roots, which for most programs replaces the system's.
func trustVariables() []string {
	return []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "npm_config_cafile",
		"GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	}
}

// addInterception plans what takes the second program. env is the workload's as planned so far.
func (p *Planned) addInterception(c *config.Config, box *wire.Sandbox, web rule.Web, env config.Env) (err error) {
	s := c.Sandbox
	i := &wire.Interception{Secrets: s.Secrets, Requests: s.AllowHTTP, Refs: s.AllowPush}
	p.Gateway.Interception = i
	if !slices.Contains(box.Mounts, wire.Mount{Kind: wire.Scaffold, Target: "/dev"}) {
		return errors.New("a sandbox that is given all of /dev has no place for its certificates or SSH agent; open single devices")
	}
	if i.Values, err = takeSecrets(c, web); err != nil {
		return err
	}
	for _, secret := range i.Values {
		i.Imposed.Placeholders = i.Imposed.Placeholders.With(secret.Name, secret.Placeholder)
	}
	if s.SSHAgent {
		if i.Agent, err = findAgent(c, box); err != nil {
			return err
		}
		p.Inside.Agent, i.Imposed.Others = agentFile, i.Imposed.Others.With("SSH_AUTH_SOCK", agentFile)
	}
	if p.Program, err = findSecond(c.Supervisor); err != nil || len(web.Hosts()) == 0 {
		return err
	}
	authority, err := makeAuthority(p.Program, web.Hosts(), env)
	if err != nil {
		return err
	}
	i.Certificate, i.Key, i.Roots = string(authority.Certificate), wire.Opaque(authority.Key), string(authority.Roots)
	bundle := i.Certificate + i.Roots
	p.Inside.Given = []wire.Text{{Path: bundleFile, Content: bundle}, {Path: keystoreFile, Content: string(authority.Keystore)}}
	for _, path := range wire.SystemRoots() { // for a program that has been given no variables
		p.Inside.Files = append(p.Inside.Files, wire.Text{Path: path, Content: bundle})
	}
	for _, name := range trustVariables() {
		i.Imposed.Others = i.Imposed.Others.With(name, bundleFile)
	}
	extend := func(name, more string) {
		i.Imposed.Others = i.Imposed.Others.With(name, strings.TrimSpace(Impose(env, i.Imposed).Get(name)+" "+more))
	}
	extend("JAVA_TOOL_OPTIONS", "-Djavax.net.ssl.trustStore="+keystoreFile)
	for _, secret := range web.Secrets {
		extend("GIT_CONFIG_PARAMETERS", credentialHelper(secret))
	}
	return nil
}

// credentialHelper returns the setting, as "git -c" passes it on, by which Git logs in with
// a placeholder when the secret's host asks for a password. Git's copy of the caller's settings has no other way.
func credentialHelper(s rule.Secret) string {
	const helper = `!f() { test "$1" = get || return 0; grep -q ^username= || echo username=x-access-token; echo "password=$%s"; }; f`
	return fmt.Sprintf("'credential.https://%s.helper="+helper+"'", rule.Join(s.To.Host, slices.Max(s.To.Ports)), s.Name)
}

// findSecond looks beside this program, and then beside the supervisor, which a Go program may have named.
func findSecond(supervisor string) (string, error) {
	path, err := second.Find()
	if beside := filepath.Join(filepath.Dir(supervisor), second.Name); err != nil && supervisor != "" {
		if _, err := os.Stat(beside); err == nil {
			return beside, nil
		}
	}
	return path, err
}

func takeSecrets(c *config.Config, web rule.Web) (secrets []wire.Secret, err error) {
	for _, s := range web.Secrets {
		if slices.ContainsFunc(secrets, func(taken wire.Secret) bool { return taken.Name == s.Name }) {
			continue
		}
		value := secretValue(c.Env, s.Name)
		holdsIt := func(text string) bool { return strings.Contains(text, value) }
		switch {
		case value == "":
			err = errors.New("the caller has no such variable, or it is empty")
		case len(value) < minSecret || len(value) > maxSecret:
			err = fmt.Errorf("it must have from %d to %d bytes", minSecret, maxSecret)
		case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == 0x7f }):
			err = errors.New("it holds a newline or another control character, which no header can")
		case c.Detach && slices.ContainsFunc(c.Variables.Set, holdsIt):
			err = remedy.For(errors.New("its value is in "+config.Name("Variables.Set")+", which is stored for a restart"), "leave it in the caller's environment")
		}
		if err != nil {
			return nil, fmt.Errorf("cannot use %s as a secret: %w", s.Name, err)
		}
		if err := checkCommand(c, s.Name, ""); err != nil {
			return nil, err
		}
		secrets = append(secrets, wire.Secret{Name: s.Name, Value: wire.Opaque(value), Placeholder: placeholder(value)})
	}
	// If one holds another, it must be replaced first, or the rest of it would show.
	slices.SortStableFunc(secrets, func(a, b wire.Secret) int { return len(b.Value) - len(a.Value) })
	return secrets, nil
}

// placeholder returns random text of value's length. It keeps a prefix such as "ghp_" or "sk-ant-api03-", which clients check.
func placeholder(value string) string {
	const lower, digits = "abcdefghijklmnopqrstuvwxyz", "0123456789"
	const alphabet, longest = lower + "ABCDEFGHIJKLMNOPQRSTUVWXYZ" + digits, 13
	kept := 0
	for head := value[:min(longest, len(value)/4)]; ; {
		end := strings.IndexAny(head[kept:], "-_")
		word := head[kept : kept+max(end, 0)]
		if kept > 0 {
			word = strings.TrimRight(word, digits)
		}
		if word == "" || strings.Trim(word, lower) != "" {
			break
		}
		kept += end + 1
	}
	text := []byte(value[:kept])
	for len(text) < len(value) {
		text = append(text, alphabet[rand.IntN(len(alphabet))])
	}
	return string(text)
}

func findAgent(c *config.Config, box *wire.Sandbox) (string, error) {
	if box.Filter.UnixSockets || box.Filter.Connect {
		return "", remedy.For(config.Unsupported("an SSH agent is a Unix socket, and below Landlock ABI 9 a sandbox can have only all of those or none"),
			"open them with "+config.Name("Sandbox.Waive")+" unix-sockets")
	}
	path := cmp.Or(c.Env.Get("SSH_AUTH_SOCK"), os.Getenv("SSH_AUTH_SOCK"))
	if path == "" {
		return "", errors.New("there is no SSH agent to pass on: SSH_AUTH_SOCK is not set")
	}
	if info, err := os.Stat(path); err != nil || info.Mode()&os.ModeSocket == 0 {
		return "", fmt.Errorf("there is no SSH agent at %s, which SSH_AUTH_SOCK names", path)
	}
	return filepath.Abs(path)
}

// makeAuthority has the second program make one, and read the caller's roots. The key comes back through a pipe.
func makeAuthority(program string, hosts rule.Set, env config.Env) (authority wire.Authority, err error) {
	lookUp := func(name string) string { return cmp.Or(env.Get(name), os.Getenv(name)) }
	order := wire.AuthorityOrder{File: lookUp("SSL_CERT_FILE"), Dirs: filepath.SplitList(lookUp("SSL_CERT_DIR"))}
	for _, r := range hosts {
		order.Hosts = append(order.Hosts, r.Host)
	}
	for _, name := range trustVariables() {
		order.More = append(order.More, lookUp(name))
	}
	input, _ := json.Marshal(order) // strings always encode
	var said strings.Builder
	cmd := exec.Command(program, second.Authority)
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{}, bytes.NewReader(input), &said
	output, err := cmd.Output()
	if _, cause, found := strings.Cut(strings.TrimSpace(said.String()), ": "); err != nil && found {
		return authority, errors.New(cause)
	} else if err != nil {
		return authority, errors.New("running " + program + ": " + err.Error()) // with no errno, which would blame the workload's program
	}
	return authority, json.Unmarshal(output, &authority)
}
