package message_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
)

func TestMessage(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Message")
}

var _ = DescribeTable("a message is one valid sentence of at most 256 bytes",
	func(m message.Message, want OmegaMatcher) {
		Expect(m.String()).To(And(want, Satisfy(utf8.ValidString)))
		Expect(len(m.String())).To(BeNumerically("<=", 256))
	},
	Entry("with nothing to say", message.Message{}, BeEmpty()),
	Entry("without a fix", message.Newf("Pod %s waits", "a"), Equal("Pod a waits")),
	Entry("with a prefix and a fix", message.Newf("it is full").Fixf("add %d", 2).Prefixf("Node %s: ", "n"), Equal("Node n: it is full; add 2")),
	Entry("with a long name", message.Newf("Pod %s waits", strings.Repeat("é", 300)).Fixf("do this"), MatchRegexp(`^Pod é+\.\.\..* waits; do this$`)),
	Entry("with many short words", message.Message{Problem: strings.Repeat("é é ", 200), Fix: "do this; then that"}, MatchRegexp(`^é é.*\.\.\.; do this; then that$`)),
	Entry("with an endless fix", message.Message{Problem: "It broke", Fix: strings.Repeat("do ", 200)}, MatchRegexp(`^It broke; do do.*\.\.\.$`)),
)
