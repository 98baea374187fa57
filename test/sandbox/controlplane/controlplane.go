// Package controlplane runs a real etcd, kube-apiserver, kube-controller-manager
// and kube-scheduler on loopback.
package controlplane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/stowage-sh/stowage/test/sandbox/process"
)

// ServiceCIDR is the range of the cluster's Services.
const ServiceCIDR = "10.96.0.0/16"

const controllers = "deployment,replicaset,daemonset,statefulset,job,disruption,nodelifecycle," +
	"taint-eviction-controller,podgc,garbagecollector,namespace,endpointslice,resourcequota," +
	"persistentvolume-binder,attachdetach,pvc-protection,pv-protection,ephemeral-volume"

// ControlPlane is a running control plane. Its methods must not be called at the
// same time as Stop or StartControllers.
type ControlPlane struct {
	// Config is an administrator's, without a client-side rate limit.
	Config *rest.Config
	// Kubeconfig is the path of a file with the same credentials.
	Kubeconfig string

	dir, etcdURL string
	programs     map[string]string
	apiServer    *process.Process

	mu        sync.Mutex
	processes []*process.Process
}

// Start runs etcd and the API server, with their data and logs in dir, and
// returns once the API is ready.
func Start(ctx context.Context, dir string) (_ *ControlPlane, err error) {
	c := &ControlPlane{dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig"), programs: map[string]string{}}
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		if c.programs[name], err = process.Find(name); err != nil {
			return nil, err
		}
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Stop())
		}
	}()
	ports, err := process.FreePorts(ctx, 2)
	if err != nil {
		return nil, err
	}
	etcdURL, apiPort := "http://127.0.0.1:"+strconv.Itoa(ports[0]), strconv.Itoa(ports[1])
	if err := c.writeCredentials("https://127.0.0.1:" + apiPort); err != nil {
		return nil, fmt.Errorf("writing credentials: %w", err)
	}

	if _, err := c.run("etcd",
		"--data-dir="+c.state("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL, "--listen-peer-urls=http://127.0.0.1:0",
	); err != nil {
		return nil, err
	}
	c.etcdURL = etcdURL
	return c, c.startMainAPIServer(ctx)
}

// StartControllers runs kube-controller-manager and kube-scheduler. Install CRDs
// first: the garbage collector looks for new kinds only every 30 seconds.
func (c *ControlPlane) StartControllers() error {
	// At the default rates, a large workload's pods would appear as a trickle.
	common := []string{"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000"}
	if _, err := c.run("kube-scheduler", common...); err != nil {
		return err
	}
	_, err := c.run("kube-controller-manager", append(common, "--controllers="+controllers, "--flex-volume-plugin-dir="+c.state("flexvolume"))...)
	return err
}

// Err reports the programs that have ended.
func (c *ControlPlane) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for _, p := range c.processes {
		errs = append(errs, p.Err())
	}
	return errors.Join(errs...)
}

// Stop kills the programs and deletes their data. The logs stay.
func (c *ControlPlane) Stop() error {
	for _, p := range slices.Backward(c.processes) {
		p.Kill()
	}
	c.processes = nil
	return errors.Join(os.RemoveAll(c.state("")), os.RemoveAll(c.Kubeconfig))
}

// WriteKubeconfig writes a file for reaching this cluster with a bearer token.
func (c *ControlPlane) WriteKubeconfig(path, token string) error {
	return WriteKubeconfig(path, c.Config.Host, c.Config.CAData, token)
}

// WriteKubeconfig writes a file for reaching a server with a bearer token.
func WriteKubeconfig(path, server string, authority []byte, token string) error {
	const name = "sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

func (c *ControlPlane) state(name string) string { return filepath.Join(c.dir, "state", name) }

func (c *ControlPlane) run(name string, args ...string) (*process.Process, error) {
	return c.runAs(name, name, args...)
}

func (c *ControlPlane) runAs(name, program string, args ...string) (*process.Process, error) {
	p, err := process.Start(process.Spec{Path: c.programs[program], Args: args, LogPath: filepath.Join(c.dir, name+".log")})
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.processes = append(c.processes, p)
	}
	return p, err
}

func (c *ControlPlane) writeCredentials(host string) error {
	certificate, servingKey, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"localhost"})
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	if err := os.MkdirAll(c.state(""), 0o700); err != nil {
		return err
	}
	for name, content := range map[string][]byte{
		"audit.yaml":  []byte(auditPolicy),
		"serving.crt": certificate,
		"serving.key": servingKey,
		"signing.key": signingKey,
		"tokens.csv":  []byte(token + ",admin,admin,system:masters\n"),
	} {
		if err := os.WriteFile(c.state(name), content, 0o600); err != nil {
			return err
		}
	}
	c.Config = &rest.Config{Host: host, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}, QPS: -1}
	return c.WriteKubeconfig(c.Kubeconfig, token)
}
