package goplugin

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin/runner"

	"github.com/contain/contain"
)

// An Option changes how [RunnerFunc] runs a plugin.
type Option func(*options)

type options struct {
	onExit func(error)
}

// OnExit has f called once the plugin and everything that it started have ended,
// with the error of [contain.Cmd.Wait]. It runs in a goroutine of its own, and
// may read the command's Result and use the client. It is not called for a
// plugin that could not be executed.
func OnExit(f func(error)) Option { return func(o *options) { o.onExit = f } }

// RunnerFunc returns the value for the RunnerFunc field of a plugin.ClientConfig.
//
// The client takes cmd over, and starts it once: to start a plugin again, make a
// new command. Its Result may be read once the client's Kill has returned, its
// Start has failed, or its Exited is true.
//
// The fields of cmd keep their meanings, but for these:
//
//   - Env is laid over the host's environment, or over none if the client has
//     SkipHostEnv. A Sandbox withholds of the host's what it would from any command.
//     The variables by which go-plugin connects override both.
//   - A nil Stdin is the host's, as with go-plugin alone, unless that is a
//     terminal or the plugin is sandboxed.
//   - Stdout, Stderr, PTY, Ready, Detach, TempDirLink and Wrapper must not be set.
//
// The plugin leads a process group, unless SysProcAttr places it otherwise.
func RunnerFunc(cmd *contain.Cmd, opts ...Option) func(hclog.Logger, *exec.Cmd, string) (runner.Runner, error) {
	var (
		o     options
		first atomic.Pointer[pluginRunner]
	)
	for _, apply := range opts {
		apply(&o)
	}
	return func(_ hclog.Logger, spec *exec.Cmd, socketDir string) (_ runner.Runner, err error) {
		defer func() {
			if err != nil {
				os.Remove(socketDir) // go-plugin would leave it
				err = fmt.Errorf("goplugin: %w", err)
			}
		}()
		r := newRunner(cmd, socketDir, o)
		if !first.CompareAndSwap(nil, r) {
			return nil, first.Load().errUsed()
		}
		if err := r.configure(spec); err != nil {
			r.finish(err)
			return nil, err
		}
		return r, nil
	}
}

// configure turns the caller's command into the one that go-plugin's spec asks for.
func (r *pluginRunner) configure(spec *exec.Cmd) error {
	cmd := r.cmd
	if err := check(cmd); err != nil {
		return err
	}
	env, err := environment(spec.Env, cmd)
	if err != nil {
		return err
	}
	cmd.Env = env
	if cmd.Stdin == nil && cmd.Sandbox == nil && !isDevice(spec.Stdin) {
		cmd.Stdin = spec.Stdin
	}
	cmd.Stdout, cmd.Stderr = r.stdout, r.stderr
	cmd.SysProcAttr = inOwnGroup(cmd.SysProcAttr)
	return r.planSockets(cmd)
}

func check(cmd *contain.Cmd) error {
	switch {
	case cmd == nil:
		return errors.New("the command is nil")
	case cmd.Process != nil || cmd.Result != nil:
		return errStarted
	case cmd.Stdout != nil || cmd.Stderr != nil:
		return errors.New("a plugin's Stdout and Stderr are go-plugin's: set Stderr, SyncStdout or SyncStderr in the ClientConfig")
	case cmd.PTY:
		return errors.New("a plugin cannot have a PTY, which would mix its log into its handshake")
	case cmd.Ready != nil:
		return errors.New("a plugin cannot have Ready: it is ready at its handshake")
	case cmd.Detach:
		return errors.New("a plugin cannot have Detach: it ends with its host")
	case cmd.TempDirLink != "":
		return errors.New("a plugin cannot have a TempDirLink: its sockets need it")
	case cmd.Wrapper:
		return errors.New("a plugin's host cannot be its Wrapper")
	}
	return nil
}
