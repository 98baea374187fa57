package process_test

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/stowage-sh/stowage/test/sandbox/process"
)

// parentVariable makes the test binary a parent whose child holds a named pipe open.
const parentVariable = "PROCESS_TEST_PIPE"

func TestProcess(t *testing.T) {
	if pipe := os.Getenv(parentVariable); pipe != "" {
		if _, err := process.Start(process.Spec{Path: "/bin/sh", Args: []string{"-c", "echo started; exec sleep 60"}, LogPath: pipe}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		return
	}
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(20 * time.Second)
	RunSpecs(t, "Process", Label("server"))
}

var _ = Describe("A child", func() {
	shell := func(script string, env ...string) (*process.Process, func() (string, error)) {
		log := filepath.Join(GinkgoT().TempDir(), "log")
		p, err := process.Start(process.Spec{Path: "/bin/sh", Args: []string{"-c", script}, Env: env, LogPath: log})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(p.Kill)
		return p, func() (string, error) {
			text, err := os.ReadFile(log)
			return string(text), err
		}
	}

	It("dies when its parent is killed", func() {
		path := filepath.Join(GinkgoT().TempDir(), "pipe")
		Expect(syscall.Mkfifo(path, 0o600)).To(Succeed())
		parent := exec.Command(os.Args[0], "-test.run=TestProcess")
		parent.Env = []string{parentVariable + "=" + path}
		Expect(parent.Start()).To(Succeed())
		pipe, err := os.Open(path)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(pipe.Close)
		Expect(io.ReadFull(pipe, make([]byte, len("started\n")))).Error().NotTo(HaveOccurred())

		Expect(parent.Process.Kill()).To(Succeed())
		Expect(parent.Wait()).To(MatchError(ContainSubstring("killed")))
		ended := make(chan error, 1)
		go func() {
			_, err := io.ReadAll(pipe)
			ended <- err
		}()
		Eventually(ended).Should(Receive(BeNil()))
	})

	It("inherits no variable", func() {
		GinkgoT().Setenv("AWS_PROFILE", "production")
		_, log := shell(`echo "[$AWS_PROFILE]"`)
		Eventually(log).Should(Equal("[]\n"))
	})

	It("explains an early end with its log", func(ctx context.Context) {
		p, _ := shell(`echo "$REASON"; exit 3`, "REASON=no such flag")
		err := p.Await(ctx, func(context.Context) error { return errors.New("not yet") })
		Expect(err).To(MatchError(And(ContainSubstring("exit status 3"), ContainSubstring("no such flag"))))
	})

	It("is killed if it ignores a request to stop", func() {
		p, log := shell(`trap "" TERM; echo deaf; sleep 60`)
		Eventually(log).Should(Equal("deaf\n"))
		p.Stop(50 * time.Millisecond)
		Expect(p.Err()).To(MatchError(ContainSubstring("killed")))
	})
})
