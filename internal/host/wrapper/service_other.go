//go:build !linux

package wrapper

// Serve notes the supervisor. There is no service manager to deal with.
func (w *Wrapper) Serve(supervisor int, _ bool) error {
	w.supervisor = supervisor
	return nil
}
