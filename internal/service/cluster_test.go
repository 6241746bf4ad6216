//go:build unix

package service_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv/needs"
)

// certificate makes one for 127.0.0.1 that is its own authority.
func (m *machine) certificate() (certFile, keyFile string, pool *x509.CertPool) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	pool = x509.NewCertPool()
	pool.AddCert(must(x509.ParseCertificate(der)))
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return m.write("cert.pem", encode("CERTIFICATE", der)), m.write("key.pem", encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))), pool
}

func TestWorkerJoinsOverTLSBeforeItsServerStarts(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	here, there := newMachine(t), newMachine(t)
	cert, key, pool := here.certificate()
	address, token := freeAddress(), there.write("token", "shared-secret")
	here.write("data/nats-token", "shared-secret")
	early := there.start("worker", "--nats", "tls://"+address, "--nats-token-file", token, "--nats-ca", cert)
	early.await("waiting for the server")

	s := here.serve("--data", here.path("data"), "--nats-listen", address, "--tls-cert", cert, "--tls-key", key, "--jobs", "0")
	s.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool}}
	wantOutput(t, s.run(shell("echo far")), "far\n")
	early.await("job done")
	there.refuses("certificate", "worker", "--nats", "nats://"+address, "--nats-token-file", token)
}

func TestExistingServerWithCredentialsAndClientCertificates(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	m := newMachine(t)
	cert, key, pool := m.certificate()
	operator, system, account, user := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateAccount()), must(nkeys.CreateUser())
	accounts := &natsserver.MemAccResolver{}
	for _, pair := range []nkeys.KeyPair{system, account} {
		claims := jwt.NewAccountClaims(must(pair.PublicKey()))
		if pair == account {
			claims.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: -1, Streams: -1, Consumer: -1}
		}
		check(t, accounts.Store(claims.Subject, must(claims.Encode(operator))))
	}
	trusted := jwt.NewOperatorClaims(must(operator.PublicKey()))
	must(trusted.Encode(operator))
	creds := m.write("user.creds", string(must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account)), must(user.Seed())))))
	existing := must(natsserver.NewServer(&natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: m.path("streams"),
		TrustedOperators: []*jwt.OperatorClaims{trusted}, AccountResolver: accounts, SystemAccount: must(system.PublicKey()),
		TLSConfig: &tls.Config{
			Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(cert, key))}, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert,
		},
	}))
	existing.Start()
	defer existing.Shutdown()
	eventually(t, "NATS", func() bool { return existing.ReadyForConnections(time.Second) })

	flags := []string{"--nats", existing.ClientURL(), "--nats-ca", cert, "--nats-cert", cert, "--nats-key", key}
	m.refuses("Authorization Violation", append([]string{"worker"}, flags...)...)
	flags = append(flags, "--nats-creds", creds)
	s := m.serve(append(flags, "--jobs", "0")...)
	m.refuses("could let jobs reach", append([]string{"worker", "--allow-port", portOf(existing.ClientURL())}, flags...)...)
	m.worker(append(flags, "--read-scope", "host")...)
	result := s.result(s.submit(shell(`for f; do head -c 5 "$f"; done`, cert, key, creds)))
	if string(result.Stdout) != "-----" {
		t.Errorf("the job should read the certificate alone, and read %q", result.Stdout)
	}

	existing.Shutdown()
	eventually(t, "the loss to show", func() bool { code, _, _ := s.try("GET /healthz", nil); return code == 503 })
	s.want(503, "POST /v1/jobs", shell("true"))
}

func TestReplicatedQueueOutlastsItsLeader(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	m := newMachine(t)
	routes := []*url.URL{{Scheme: "nats", Host: freeAddress()}, {Scheme: "nats", Host: freeAddress()}, {Scheme: "nats", Host: freeAddress()}}
	var members []*natsserver.Server
	var addresses []string
	for i, route := range routes {
		member := must(natsserver.NewServer(&natsserver.Options{
			ServerName: fmt.Sprint("member", i), Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, NoSigs: true,
			JetStream: true, StoreDir: m.path(fmt.Sprint("member", i)), Routes: routes,
			Cluster: natsserver.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: must(strconv.Atoi(route.Port()))},
		}))
		member.Start()
		defer member.WaitForShutdown()
		defer member.Shutdown()
		eventually(t, "NATS", func() bool { return member.ReadyForConnections(time.Second) })
		members, addresses = append(members, member), append(addresses, member.ClientURL())
	}
	eventually(t, "the cluster to form", func() bool {
		return slices.ContainsFunc(members, func(s *natsserver.Server) bool { return len(s.JetStreamClusterPeers()) == len(members) })
	})

	s := m.serve("--nats", strings.Join(addresses, ","), "--replicas", "3", "--jobs", "0")
	var ids []string
	for n := range 20 {
		ids = append(ids, s.submit(object{"args": []string{"echo", strconv.Itoa(n)}}))
	}
	m.worker("--nats", strings.Join(addresses, ","))
	members[slices.IndexFunc(members, func(s *natsserver.Server) bool { return s.JetStreamIsStreamLeader("$G", "CONFINED_JOBS") })].Shutdown()
	for n, id := range ids {
		var job jobState
		eventually(t, "a result", func() bool {
			code, text, err := s.try("GET /v1/jobs/"+id, nil)
			if err != nil || code != 200 && code != 503 {
				t.Fatalf("job %d: %d %s, %v", n, code, text, err)
			}
			job = decode[jobState](text)
			return job.State == "done"
		})
		wantOutput(t, decode[confine.Result](job.Result), fmt.Sprintln(n))
	}
}
