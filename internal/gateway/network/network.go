// Package network is the host's part in a sandbox's network: it checks the
// settings, takes the published ports, and plans the gateway.
package network

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// MaxPublished is the most ports that a sandbox may publish.
const MaxPublished = 256

// Planned is a network's part in a workload's plan.
type Planned struct {
	Inside    *wire.Network // for the sandbox's init; nil if it has nothing to do
	Gateway   *wire.Gateway // nil if there is none
	Published []report.PublishedPort
	Host      *Network
	Program   string // the second one, if the gateway needs that
}

// variable prefers the name in lower case, as curl does.
func variable(name string) string { return cmp.Or(os.Getenv(strings.ToLower(name)), os.Getenv(name)) }

// WithoutProxy returns env without the proxy variables that came from the caller's
// own. A sandbox could not reach that proxy, and must not have its password.
func WithoutProxy(env []string) []string {
	proxy := variable("HTTPS_PROXY")
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return namesProxy(name) && value == os.Getenv(name) || value == proxy && strings.Contains(value, "@")
	})
}

// namesProxy knows the usual variables, and the forms that npm, Yarn, pip and Cargo give them. GOPROXY is another thing.
func namesProxy(name string) bool {
	name = strings.ToLower(name)
	return slices.Contains([]string{"all_proxy", "ftp_proxy", "no_proxy", "npm_config_proxy", "pip_proxy"}, name) ||
		strings.HasSuffix(name, "http_proxy") || strings.HasSuffix(name, "https_proxy")
}

// The bounds of a secret's length. A shorter one would be found in responses by chance.
const minSecret, maxSecret = 8, 8 << 10

func secretValue(env config.Env, name string) string { return cmp.Or(env.Get(name), os.Getenv(name)) }

// CheckCommand refuses a command for a job if the caller's shell has put one of the job's secrets into it.
func CheckCommand(c *config.Config, imposed wire.Imposed) error {
	for _, entry := range imposed.Placeholders {
		name, placeholder, _ := strings.Cut(entry, "=")
		if err := checkCommand(c, name, placeholder); err != nil {
			return err
		}
	}
	return nil
}

func checkCommand(c *config.Config, name, placeholder string) error {
	texts := append([]string{c.BeforeStop}, c.Args...)
	if c.Ready != nil {
		texts = append(texts, c.Ready.Command, c.Ready.HTTP)
	}
	for _, value := range []string{c.Env.Get(name), os.Getenv(name)} {
		if len(value) >= minSecret && value != placeholder && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, value) }) {
			return remedy.For(fmt.Errorf("cannot use %s as a secret: its value is in the command", name),
				"put $"+name+" in single quotes, so that a shell in the sandbox expands it")
		}
	}
	return nil
}

// WithSecretNames returns env with a variable for each of the sandbox's secrets, which is empty until
// [Impose] fills it. A tool's settings keep a reference such as ${TOKEN} only if the workload has that variable.
func WithSecretNames(env config.Env, box *config.Sandbox) config.Env {
	for _, secret := range box.Secrets {
		name, _, _ := strings.Cut(secret, "@")
		env = env.With(name, env.Get(name))
	}
	return env
}

// WithoutSecrets returns env without any variable that holds the value of one of c's secrets.
func WithoutSecrets(env config.Env, c *config.Config) config.Env {
	kept := slices.Clone(env)
	for _, secret := range c.Sandbox.Secrets {
		name, _, _ := strings.Cut(secret, "@")
		for _, value := range []string{secretValue(c.Env, name), secretValue(env, name)} { // they differ if a file has set it
			kept = slices.DeleteFunc(kept, func(entry string) bool { return value != "" && strings.Contains(entry, value) })
		}
	}
	return kept
}

// Impose returns env with the gateway's variables, and with a secret's placeholder wherever its value was.
func Impose(env config.Env, imposed wire.Imposed) config.Env {
	given := env
	for _, entry := range imposed.Placeholders {
		name, placeholder, _ := strings.Cut(entry, "=")
		env = env.With(name, placeholder)
		for _, secret := range []string{given.Get(name), os.Getenv(name)} {
			for i := 0; i < len(env) && len(secret) >= minSecret; i++ {
				if key, value, _ := strings.Cut(env[i], "="); strings.Contains(value, secret) {
					env[i] = key + "=" + strings.ReplaceAll(value, secret, placeholder)
				}
			}
		}
	}
	return config.Variables{Set: imposed.Others}.Apply(env)
}
