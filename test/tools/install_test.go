package tools_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const platform = runtime.GOOS + "-" + runtime.GOARCH

// releases lays files out as the projects do. Each program's content is its name.
func releases() map[string]string {
	files := map[string]string{}
	sum := func(address string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(files[address]))) }
	publish := func(archive, member, sums string) {
		files[archive] = tarball(member)
		files[sums] = strings.Repeat("0", 64) + "  another.tar.gz\n" + sum(archive) + "  " + path.Base(archive) + "\n"
	}
	for _, name := range []string{"kube-apiserver", "kubectl"} {
		address := "/dl.k8s.io/release/v1.34.3/bin/" + runtime.GOOS + "/" + runtime.GOARCH + "/" + name
		files[address] = name
		files[address+".sha256"] = sum(address)
	}
	const etcd, helm = "/github.com/etcd-io/etcd/releases/download/v3.6.4/", "/get.helm.sh/helm-v4.2.0-" + platform + ".tar.gz"
	const lint = "/github.com/golangci/golangci-lint/releases/download/v2.12.2/golangci-lint-2.12.2-"
	publish(etcd+"etcd-v3.6.4-"+platform+".tar.gz", "etcd-v3.6.4-"+platform+"/etcd", etcd+"SHA256SUMS")
	publish(helm, platform+"/helm", helm+".sha256sum")
	publish(lint+platform+".tar.gz", "golangci-lint-2.12.2-"+platform+"/golangci-lint", lint+"checksums.txt")
	const prometheus = "/github.com/prometheus/prometheus/releases/download/v2.42.0/"
	publish(prometheus+"prometheus-2.42.0."+platform+".tar.gz", "prometheus-2.42.0."+platform+"/promtool", prometheus+"sha256sums.txt")
	return files
}

func tarball(member string) string {
	var buffer bytes.Buffer
	compressed := gzip.NewWriter(&buffer)
	archive, content := tar.NewWriter(compressed), path.Base(member)
	Expect(archive.WriteHeader(&tar.Header{Name: member, Mode: 0o755, Size: int64(len(content))})).To(Succeed())
	Expect(archive.Write([]byte(content))).Error().NotTo(HaveOccurred())
	Expect(archive.Close()).To(Succeed())
	Expect(compressed.Close()).To(Succeed())
	return buffer.String()
}

var _ = Describe("install.sh", Label("server"), func() {
	var (
		dir, onPath string
		files       map[string]string
		requests    atomic.Int32
	)
	BeforeEach(func() {
		dir, onPath, files = filepath.Join(GinkgoT().TempDir(), "my tools"), GinkgoT().TempDir(), releases()
		// PATH has these and nothing else, so no package manager and no installed program is found.
		for _, name := range strings.Fields("awk bash chmod curl gzip ln mkdir mktemp mv rm sha256sum shasum tar tr uname") {
			if found, err := exec.LookPath(name); err == nil {
				Expect(os.Symlink(found, filepath.Join(onPath, name))).To(Succeed())
			}
		}
		requests.Store(0)
	})
	install := func(programs ...string) error {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			if content, found := files[r.URL.Path]; found {
				_, _ = w.Write([]byte(content))
			} else {
				http.NotFound(w, r)
			}
		}))
		defer server.Close()
		command := exec.Command("../../tools/install.sh", append([]string{dir}, programs...)...)
		command.Env = []string{"PATH=" + filepath.Join(dir, "bin") + ":" + onPath, "TOOLS_MIRROR=" + server.URL + "/"}
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	}
	installed := func(name string) (string, error) {
		found, err := exec.LookPath(filepath.Join(dir, "bin", name))
		if err != nil {
			return "", err
		}
		content, err := os.ReadFile(found)
		return string(content), err
	}

	It("installs each release once", func() {
		programs := []string{"kubectl", "helm", "golangci-lint", "promtool"}
		if runtime.GOOS == "linux" {
			programs = append(programs, "etcd", "kube-apiserver")
		}
		for range 2 {
			Expect(install(programs...)).To(Succeed())
			for _, name := range programs {
				Expect(installed(name)).To(Equal(name))
			}
			Expect(requests.Load()).To(BeEquivalentTo(2 * len(programs)))
		}
	})

	It("installs nothing whose sum differs from the published one", func() {
		for address := range files {
			if strings.HasSuffix(address, ".tar.gz") || path.Base(address) == "kubectl" {
				files[address] += "damaged"
			}
		}
		for _, name := range []string{"kubectl", "helm"} {
			Expect(install(name)).To(MatchError(ContainSubstring("SHA-256")))
			Expect(installed(name)).Error().To(HaveOccurred())
		}
	})

	It("prefers a program on PATH", func() {
		Expect(os.WriteFile(filepath.Join(onPath, "helm"), []byte("my own"), 0o700)).To(Succeed())
		Expect(install("helm")).To(Succeed())
		Expect(installed("helm")).To(Equal("my own"))
		Expect(requests.Load()).To(BeZero())
	})

	DescribeTable("falls back on the release when a package manager fails", func(manager, program string) {
		Expect(os.WriteFile(filepath.Join(onPath, manager), []byte("#!/bin/sh\nexit 1\n"), 0o700)).To(Succeed())
		Expect(install(program)).To(Succeed())
		Expect(installed(program)).To(Equal(program))
	}, Entry(nil, "micromamba", "helm"), Entry(nil, "apt-get", "promtool"))
})
