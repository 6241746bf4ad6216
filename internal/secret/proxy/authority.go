package proxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"slices"
	"time"

	"github.com/confine/confine/internal/secret"
)

// certify makes an authority for one sandbox, and with it one certificate for
// all of the sites. The authority's key signs nothing else, and is not kept.
func certify(sites []secret.Site) (authority string, leaf tls.Certificate, err error) {
	from, until := time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	server := &x509.Certificate{
		// It has no common name, which GnuTLS would hold against the constraints.
		Subject: pkix.Name{Organization: []string{"confine proxy"}}, NotBefore: from, NotAfter: until, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, site := range sites {
		if ip := net.ParseIP(site.Name); ip == nil && !slices.Contains(server.DNSNames, site.Name) {
			server.DNSNames = append(server.DNSNames, site.Name)
		} else if ip != nil && !slices.ContainsFunc(server.IPAddresses, ip.Equal) {
			server.IPAddresses = append(server.IPAddresses, ip)
		}
	}
	root := &x509.Certificate{
		Subject: pkix.Name{CommonName: "confine run " + rand.Text()[:8]}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	constrain(root, server)

	rootKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", leaf, err
	}
	serverKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", leaf, err
	}
	rootDER, err := x509.CreateCertificate(rand.Reader, root, root, rootKey.Public(), rootKey)
	if err != nil {
		return "", leaf, err
	}
	root, err = x509.ParseCertificate(rootDER) // For its key's identifier, which strict clients want in the leaf.
	if err != nil {
		return "", leaf, err
	}
	serverDER, err := x509.CreateCertificate(rand.Reader, server, root, serverKey.Public(), rootKey)
	authority = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: rootDER}))
	return authority, tls.Certificate{Certificate: [][]byte{serverDER}, PrivateKey: serverKey}, err
}

// constrain lets root vouch only for the names and addresses of server. An
// empty list would permit all, so each list holds one entry that is no host's.
func constrain(root, server *x509.Certificate) {
	root.PermittedDNSDomainsCritical = true
	root.PermittedDNSDomains = append([]string{"invalid"}, server.DNSNames...)
	for _, ip := range append([]net.IP{net.IPv4zero}, server.IPAddresses...) {
		if short := ip.To4(); short != nil {
			ip = short
		}
		root.PermittedIPRanges = append(root.PermittedIPRanges, &net.IPNet{IP: ip, Mask: net.CIDRMask(8*len(ip), 8*len(ip))})
	}
}
