package intercept

import (
	"github.com/contain/contain/internal/gateway"
	"github.com/contain/contain/internal/wire"
)

// ServeGateway makes this process a sandbox's gateway. It returns only on failure.
func ServeGateway() error {
	return gateway.Serve(func(settings *wire.Interception, way gateway.Way) (gateway.Interceptor, error) {
		return newServer(settings, way)
	})
}
