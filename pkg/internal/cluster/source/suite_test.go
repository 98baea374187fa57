package source_test

import (
	"context"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/offline"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
)

func TestSource(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Source")
}

func from(text string) source.Options {
	return source.Options{Provider: offline.Provider{}, Paths: []string{"-"}, Stdin: strings.NewReader(text)}
}

func load(ctx context.Context, options source.Options) *source.Input {
	GinkgoHelper()
	input, err := source.Load(ctx, options)
	Expect(err).NotTo(HaveOccurred())
	return input
}

func save(ctx context.Context, options source.Options) string {
	GinkgoHelper()
	text, _, err := source.Snapshot(ctx, options)
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}
