package main

import (
	"errors"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestScale(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Scale command")
}

type look struct {
	status
	changing error
	writes   []string
}

var _ = DescribeTable("a cluster is at rest at the last look, and no earlier",
	func(looks ...look) {
		var judge restJudge
		for i, l := range looks {
			Expect(judge.judge(l.status, l.changing, l.writes) == nil).To(Equal(i == len(looks)-1), "look %d", i)
		}
	},
	Entry("after two rounds, however long they take", look{status: status{rounds: 7}}, look{status: status{rounds: 7}}, look{status: status{rounds: 8}}, look{status: status{rounds: 9}}),
	Entry("two rounds after a move that fell between looks", look{}, look{status: status{rounds: 2, moves: 1}}, look{status: status{rounds: 3, moves: 1}}, look{status: status{rounds: 4, moves: 1}}),
	Entry("two rounds after a node has left", look{}, look{status: status{rounds: 2}, changing: errors.New("a node is leaving")}, look{status: status{rounds: 3}}, look{status: status{rounds: 4}}),
	Entry("once no node waits for time", look{}, look{status: status{rounds: 2, waiting: 1}}, look{status: status{rounds: 3}}),
	Entry("once the queues are empty", look{}, look{status: status{rounds: 2, queued: 1}}, look{status: status{rounds: 2}}),
	Entry("once the writes have ended", look{}, look{status: status{rounds: 2}, writes: []string{"POST /events"}}, look{status: status{rounds: 2}}),
)
