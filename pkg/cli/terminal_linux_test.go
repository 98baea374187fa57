package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/samber/lo"
	"golang.org/x/sys/unix"
)

// openTerminal returns a pseudo-terminal, and what is written to it.
func openTerminal() (*os.File, *gbytes.Buffer) {
	GinkgoHelper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(screen.Close)
	Expect(unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0)).To(Succeed())
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", lo.Must(unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN))), os.O_RDWR|unix.O_NOCTTY, 0)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(terminal.Close)
	return terminal, gbytes.BufferReader(screen)
}

var _ = Describe("a terminal", func() {
	BeforeEach(func() {
		GinkgoT().Setenv("TERM", "xterm")
		GinkgoT().Setenv("NO_COLOR", "")
	})

	DescribeTable("shows colour", func(ctx SpecContext, variable, value string, coloured bool) {
		GinkgoT().Setenv(variable, value)
		terminal, screen := openTerminal()
		Expect(Run(ctx, []string{"plan", "-f", "-"}, strings.NewReader(manifests("", "")), terminal, GinkgoWriter)).To(BeZero())
		Eventually(screen, "10s").Should(gbytes.Say("Prices are"))
		Expect(strings.Contains(string(screen.Contents()), "\x1b[")).To(Equal(coloured))
	},
		Entry("by default", "NO_COLOR", "", true),
		Entry("not under NO_COLOR", "NO_COLOR", "1", false),
		Entry("not if it is dumb", "TERM", "dumb", false),
	)

	It("shows progress and clears it, and a file shows none", func() {
		terminal, screen := openTerminal()
		file := lo.Must(os.CreateTemp(GinkgoT().TempDir(), ""))
		DeferCleanup(file.Close)
		Expect(withProgress(file, func(hidden func(string)) error {
			return withProgress(terminal, func(shown func(string)) error {
				defer GinkgoRecover()
				for _, doing := range []string{"Reading", "Planning"} {
					hidden(doing)
					shown(doing)
					Eventually(screen, 10*time.Second).Should(gbytes.Say(doing + `\.\.\.`))
				}
				return nil
			})
		})).To(Succeed())
		Eventually(screen, 10*time.Second).Should(gbytes.Say("^\r\x1b\\[K$"))
		Expect(os.ReadFile(file.Name())).To(BeEmpty())
		Expect(paint(file, bold, "a")).To(Equal("a"))
	})
})
