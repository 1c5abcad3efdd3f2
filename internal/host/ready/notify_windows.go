package ready

import (
	"errors"
	"fmt"
)

func (*Watch) listen(string) error {
	return fmt.Errorf("it needs Unix datagram sockets: %w", errors.ErrUnsupported)
}
