//go:build !linux

package wrapper

import "github.com/contain/contain/internal/config"

// Serve notes the supervisor. There is no service manager to deal with.
func (w *Wrapper) Serve(supervisor int, env config.Env, _ bool) (_ config.Env, listenPID bool, _ error) {
	w.supervisor = supervisor
	return env, false, nil
}
