package intercept

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha1" //nolint:gosec // the keystore's format asks for it
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/internal/wire"
)

const (
	year = 365 * 24 * time.Hour
	// backdating allows for a clock that is set back while the workload runs.
	backdating = 24 * time.Hour
)

// ServeAuthority reads a [wire.AuthorityOrder], and writes the [wire.Authority].
func ServeAuthority(in io.Reader, out io.Writer) error {
	var order wire.AuthorityOrder
	if err := json.NewDecoder(in).Decode(&order); err != nil {
		return err
	}
	roots, err := readRoots(order)
	if err != nil {
		return err
	}
	certificate, key, err := newAuthority(order.Hosts)
	if err != nil {
		return fmt.Errorf("making a certificate authority: %w", err)
	}
	return json.NewEncoder(out).Encode(wire.Authority{
		Certificate: toPEM("CERTIFICATE", certificate), Key: toPEM("PRIVATE KEY", key),
		Roots: toPEM("CERTIFICATE", roots...), Keystore: keystore(append(roots, certificate)),
	})
}

func toPEM(kind string, blocks ...[]byte) (text []byte) {
	for _, block := range blocks {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: block})...)
	}
	return text
}

// newAuthority returns one that can vouch only for hosts, and for the names beneath them.
func newAuthority(hosts []string) (certificate, key []byte, err error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "contain sandbox " + rand.Text()[:8]},
		NotBefore: time.Now().Add(-backdating), NotAfter: time.Now().Add(10 * year),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		PermittedDNSDomainsCritical: true,
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(hosts))) {
		names, addresses := subjects(strings.TrimPrefix(host, "*."))
		template.PermittedDNSDomains = append(template.PermittedDNSDomains, names...)
		for _, ip := range addresses {
			template.PermittedIPRanges = append(template.PermittedIPRanges, &net.IPNet{IP: ip, Mask: net.CIDRMask(8*len(ip), 8*len(ip))})
		}
	}
	// A kind of name with no constraint would be free.
	if template.PermittedDNSDomains == nil {
		template.PermittedDNSDomains = []string{"invalid"}
	}
	if template.PermittedIPRanges == nil {
		template.PermittedIPRanges = []*net.IPNet{{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(32, 32)}}
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private); err != nil {
		return nil, nil, err
	}
	key, err = x509.MarshalPKCS8PrivateKey(private)
	return certificate, key, err
}

// subjects returns what a client may call host.
func subjects(host string) (names []string, addresses []net.IP) {
	switch ip := net.ParseIP(host); {
	case rule.IsLoopback(host):
		return []string{rule.Localhost}, []net.IP{{127, 0, 0, 1}, net.IPv6loopback}
	case ip.To4() != nil:
		return nil, []net.IP{ip.To4()}
	case ip != nil:
		return nil, []net.IP{ip}
	}
	return []string{host}, nil
}

// readRoots returns the caller's, each once. Nothing else in their files is kept, since a key may be there too.
func readRoots(order wire.AuthorityOrder) (roots [][]byte, err error) {
	seen := map[string]bool{}
	read := func(path string) (count int, err error) {
		if info, err := os.Stat(path); err != nil {
			return 0, err
		} else if !info.Mode().IsRegular() {
			return 0, errors.New(path + " is not a file")
		}
		text, err := os.ReadFile(path)
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if !seen[string(block.Bytes)] {
				if _, err := x509.ParseCertificate(block.Bytes); err != nil {
					continue
				}
				seen[string(block.Bytes)], roots = true, append(roots, block.Bytes)
			}
			count++
		}
		return count, err
	}
	if order.File != "" {
		if count, err := read(order.File); err != nil {
			return nil, fmt.Errorf("cannot read SSL_CERT_FILE: %w", err)
		} else if count == 0 {
			return nil, fmt.Errorf("%s, which SSL_CERT_FILE names, holds no certificate in PEM", order.File)
		}
	}
	files := order.More
	for _, dir := range order.Dirs {
		entries, _ := os.ReadDir(dir) // OpenSSL passes over one that is missing too
		for _, entry := range entries {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	if order.File == "" || len(order.Dirs) == 0 { // it takes both to replace the system's
		files = append(files, wire.SystemRoots()...)
	}
	for _, path := range files {
		_, _ = read(path) // most do not exist
	}
	if len(roots) == 0 {
		return nil, errors.New("this machine has no root certificates, so no server could be verified; install ca-certificates, or set SSL_CERT_FILE")
	}
	return roots, nil
}

// keystore returns certificates in Java's JKS format, with the usual password.
func keystore(certificates [][]byte) []byte {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	var store bytes.Buffer
	number := func(n uint32) { store.Write(binary.BigEndian.AppendUint32(nil, n)) }
	text := func(s string) { store.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(s))), s...)) }
	number(magic)
	number(version)
	number(uint32(len(certificates)))
	for i, certificate := range certificates {
		number(trustedCertificate)
		text("root" + strconv.Itoa(i))
		store.Write(make([]byte, 8)) // when it was added
		text("X.509")
		number(uint32(len(certificate)))
		store.Write(certificate)
	}
	const salt = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" + "Mighty Aphrodite" // the password in UTF-16, and the format's constant
	sum := sha1.Sum(append([]byte(salt), store.Bytes()...))                      //nolint:gosec // see the import
	return append(store.Bytes(), sum[:]...)
}

// An issuer makes each host's certificate when it is first asked for.
type issuer struct {
	authority tls.Certificate

	mu     sync.Mutex
	issued map[string]*tls.Certificate // bounded by the names that the gateway gives out
}

func (i *issuer) certificate(host string) (*tls.Certificate, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if c := i.issued[host]; c != nil && time.Until(c.Leaf.NotAfter) > backdating {
		return c, nil
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"contain sandbox"}},
		NotBefore: time.Now().Add(-backdating), NotAfter: time.Now().Add(year),
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	template.DNSNames, template.IPAddresses = subjects(host)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, i.authority.Leaf, key.Public(), i.authority.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	i.issued[host] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
	return i.issued[host], nil
}
