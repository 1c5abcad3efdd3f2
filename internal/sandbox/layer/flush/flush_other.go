//go:build !linux

package flush

import "github.com/contain/contain/internal/wire"

// After has no layer to flush on this system.
func After(*wire.Plan) error { return nil }
