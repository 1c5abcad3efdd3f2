// Package readytls lets [github.com/contain/contain.Readiness] wait for an
// https URL. Import it for that effect:
//
//	import _ "github.com/contain/contain/readytls"
//
// It is a package of its own because crypto/tls adds 3 MB to a program, and some
// time to each start of it and of its supervisors.
//
// A server on this machine may have any certificate, as development servers do.
// Any other must have one that the system trusts.
package readytls

import (
	"context"
	"crypto/tls"
	"net"
	"slices"

	"github.com/contain/contain/internal/host/ready"
)

func init() { ready.TLS = handshake }

func handshake(ctx context.Context, conn net.Conn, host string, local, multiplex bool) (net.Conn, ready.Exchange, error) {
	config := &tls.Config{ServerName: host, NextProtos: []string{"http/1.1"}}
	if multiplex {
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	if local { // nothing leaves the machine, so there is nobody to keep out
		config.InsecureSkipVerify = true
		for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
			config.CipherSuites = append(config.CipherSuites, suite.ID)
		}
	}
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		return nil, nil, err
	}
	if secure.ConnectionState().NegotiatedProtocol == "h2" {
		return secure, http2, nil
	}
	return secure, ready.HTTP1, nil
}
