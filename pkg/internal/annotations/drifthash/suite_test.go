package drifthash_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestDriftHash(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "DriftHash")
}
