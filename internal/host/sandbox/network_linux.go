package sandbox

import (
	"errors"
	"fmt"

	"github.com/contain/contain/internal/sys/remedy"
)

func (s Spec) hasGateway() bool { return len(s.AllowHosts) > 0 || len(s.Publish) > 0 }

// checkNetwork refuses allowed hosts and published ports that could not work. No waiver helps there.
func (s Spec) checkNetwork(host Host) error {
	switch {
	case !s.hasGateway():
		return nil
	case s.HostNetwork:
		return remedy.For(errors.New("a sandbox on the machine's network reaches every host, and every port of it is open"),
			"to allow only some hosts or publish only some ports, leave out --network host")
	case host.NoNamespaces != nil:
		return remedy.For(unsupported{fmt.Errorf("allowing hosts and publishing ports need a network namespace: %w", host.NoNamespaces)},
			"see contain doctor for how to enable namespaces, or open the whole network with --network host")
	}
	return nil
}

// An unsupported is an error that matches [errors.ErrUnsupported].
type unsupported struct{ error }

func (unsupported) Is(target error) bool { return target == errors.ErrUnsupported }
