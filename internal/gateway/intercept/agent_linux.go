package intercept

import (
	"errors"
	"net"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/contain/contain/report"
)

// ServeAgent gives each client a connection of its own to the caller's agent, which ties a key's use to a session by that.
func (s *server) ServeAgent(conn net.Conn) {
	defer conn.Close()
	outer, err := net.Dial("unix", s.agent)
	if err != nil {
		return
	}
	defer outer.Close()
	_ = agent.ServeAgent(signingAgent{agent.NewClient(outer), s.way}, conn) // which ends with an error when the client leaves
}

// A signingAgent lists and signs. It embeds nothing, so a method that the interface gains is not passed on unseen.
type signingAgent struct {
	agent agent.ExtendedAgent
	way   way
}

var errReadOnly = errors.New("a sandbox cannot change the agent")

func (a signingAgent) List() ([]*agent.Key, error) { return a.agent.List() }

func (a signingAgent) Sign(key ssh.PublicKey, data []byte) (*ssh.Signature, error) {
	return a.SignWithFlags(key, data, 0)
}

func (a signingAgent) SignWithFlags(key ssh.PublicKey, data []byte, flags agent.SignatureFlags) (*ssh.Signature, error) {
	signature, err := a.agent.SignWithFlags(key, data, flags)
	if err == nil {
		a.way.Record(report.Event{Kind: report.EventKeyUsed, Name: ssh.FingerprintSHA256(key)})
	}
	return signature, err
}

// Extension passes on only the one by which a key can be held to certain servers.
func (a signingAgent) Extension(kind string, contents []byte) ([]byte, error) {
	if kind != "session-bind@openssh.com" {
		return nil, agent.ErrExtensionUnsupported
	}
	return a.agent.Extension(kind, contents)
}

func (signingAgent) Add(agent.AddedKey) error       { return errReadOnly }
func (signingAgent) Remove(ssh.PublicKey) error     { return errReadOnly }
func (signingAgent) RemoveAll() error               { return errReadOnly }
func (signingAgent) Lock([]byte) error              { return errReadOnly }
func (signingAgent) Unlock([]byte) error            { return errReadOnly }
func (signingAgent) Signers() ([]ssh.Signer, error) { return nil, errReadOnly }
