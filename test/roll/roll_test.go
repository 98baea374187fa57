package main

import (
	"errors"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/test/sandbox/watcher"
)

func TestRoll(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Roll")
}

var _ = Describe("A roll", func() {
	DescribeTable("fills its nodes with workloads of every kind", func(nodes int) {
		apps := fill(nodes)
		Expect(lo.SumBy(apps, func(a app) int { return a.replicas })).To(Equal(nodes * podsPerNode))
		Expect(lo.Map(apps, func(a app, _ int) kind { return a.kind })).To(ContainElements(deployment, guardedDeployment, statefulSet, job))
		Expect(lo.FindDuplicatesBy(apps, func(a app) string { return a.name })).To(BeEmpty())
	}, Entry("at its smallest", fewestNodes), Entry("at its default size", 30))

	DescribeTable("fails", func(spoil func(*progress), words string) {
		p := progress{Report: watcher.Report{Served: 4}, nodes: 3, services: 4, killed: kills}
		Expect(p.verdict()).To(Succeed())
		spoil(&p)
		Expect(p.verdict()).To(MatchError(ContainSubstring(words)))
	},
		Entry("for a fault", func(p *progress) { p.Faults = []error{errors.New("budget")} }, "budget"),
		Entry("for an outage", func(p *progress) { p.Outages = []error{errors.New("endpoint")} }, "endpoint"),
		Entry("for a leftover", func(p *progress) { p.Leftovers = []error{errors.New("orphan")} }, "orphan"),
		Entry("for a missing pod", func(p *progress) { p.unsettled = errors.New("lack pods") }, "lack pods"),
		Entry("for an old node", func(p *progress) { p.old = []string{"a"} }, "not been replaced"),
		Entry("for an unfinished Job", func(p *progress) { p.unfinished = []string{"batch"} }, "not finished"),
		Entry("for a Service that is down", func(p *progress) { p.Served-- }, "3 of the 4 Services"),
		Entry("for a kill that was left out", func(p *progress) { p.killed-- }, "only 1 of the 2"),
	)
})
