// Package fidelity_test compares the simulator, and the plans made with it, with a
// running kube-scheduler. designs/testing.md has the method.
package fidelity_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/test/sandbox/controlplane"
)

var (
	full       = flag.Bool("full", false, "run every cluster, and require that each rule is exercised")
	firstSeed  = flag.Int("seed", 1, "the seed of the first cluster")
	shrinkTime = flag.Duration("shrink", 5*time.Minute, "how long to spend on making a failing case small")
)

var live *stage

func TestFidelity(t *testing.T) {
	RegisterFailHandler(Fail)
	log.SetLogger(GinkgoLogr)
	RunSpecs(t, "Fidelity", Label("server"))
}

var _ = BeforeSuite(func(ctx context.Context) {
	plane, err := controlplane.Start(ctx, GinkgoT().TempDir())
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(plane.Stop)
	live, err = newStage(ctx, plane)
	Expect(err).NotTo(HaveOccurred())
}, NodeTimeout(3*time.Minute))

// dice makes the choices of one generated cluster.
type dice struct{ *rand.Rand }

func seeded(seed int) dice { return dice{rand.New(rand.NewPCG(uint64(seed), 0))} }

func (d dice) percent(chance int) bool { return d.IntN(100) < chance }

// between includes both ends.
func (d dice) between(least, most int) int { return least + d.IntN(most-least+1) }

func one[T any](d dice, values ...T) T { return values[d.IntN(len(values))] }
