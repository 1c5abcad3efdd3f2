//go:build !linux

package network

import (
	"context"
	"errors"
	"net"
	"os"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/wire"
)

// A Network is never made on this system, which has no sandbox.
type Network struct{}

// Plan is never reached on this system.
func Plan(*config.Config, *wire.Sandbox, config.Env) (Planned, error) {
	return Planned{}, errors.ErrUnsupported
}

// Dial is never reached on this system.
func (*Network) Dial(context.Context, int) (net.Conn, error) { return nil, errors.ErrUnsupported }

// Close does nothing.
func (*Network) Close() {}

// PlanPrivate is never reached on this system.
func PlanPrivate(*config.Config, *wire.Namespaces) (*wire.Gateway, error) {
	return nil, errors.ErrUnsupported
}

// DialPrivate is never reached on this system.
func DialPrivate(context.Context, *os.File, int) (net.Conn, error) { return nil, errors.ErrUnsupported }
