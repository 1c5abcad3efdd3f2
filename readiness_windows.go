package contain

import (
	"errors"
	"fmt"
)

func (*vigil) planNotify(want *Readiness) error {
	if want.Notify {
		return fmt.Errorf("sd_notify needs Unix datagram sockets: %w", errors.ErrUnsupported)
	}
	return nil
}
