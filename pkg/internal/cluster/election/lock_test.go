package election_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/election"
)

func TestElection(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Election")
}

type record = resourcelock.LeaderElectionRecord

// leases holds one Lease for each namespace.
type leases struct {
	client.Reader
	records map[string]record
	// listing runs before each list, and can fail it.
	listing func() error
}

func (l *leases) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	if err := l.listing(); err != nil {
		return err
	}
	found, _ := list.(*coordinationv1.LeaseList)
	for namespace, r := range l.records {
		found.Items = append(found.Items, coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: resourcelock.LeaderElectionRecordToLeaseSpec(&r),
		})
	}
	return nil
}

type ownLease struct {
	resourcelock.Interface
	all       *leases
	namespace string
}

func (o ownLease) Describe() string { return o.namespace + "/leader" }

func (o ownLease) Get(context.Context) (*record, []byte, error) {
	return new(o.all.records[o.namespace]), nil, nil
}

func (o ownLease) Create(ctx context.Context, r record) error { return o.Update(ctx, r) }

func (o ownLease) Update(_ context.Context, r record) error {
	o.all.records[o.namespace] = r
	return nil
}

var _ = Describe("a lock", func() {
	var (
		ctx    context.Context
		logged []string
		clk    *clocktesting.FakeClock
		all    *leases
		lock   *election.Lock
	)
	heldBy := func(holder string) record {
		return record{HolderIdentity: holder, LeaseDurationSeconds: 15, RenewTime: metav1.NewTime(clk.Now())}
	}
	holder := func() string {
		GinkgoHelper()
		r, _, err := lock.Get(ctx)
		Expect(err).NotTo(HaveOccurred())
		return r.HolderIdentity
	}
	BeforeEach(func() {
		logged, clk = nil, clocktesting.NewFakeClock(time.Unix(1e9, 0))
		ctx = log.IntoContext(context.Background(), funcr.New(func(_, line string) { logged = append(logged, line) }, funcr.Options{}))
		all = &leases{records: map[string]record{}, listing: func() error { return nil }}
		lock = &election.Lock{Interface: ownLease{all: all, namespace: "own"}, Reader: all, Clock: clk}
	})

	It("waits for another namespace's leader and then for its standby, and says why once", func() {
		all.records["other"] = heldBy("karpenter")
		Expect([]string{holder(), holder()}).To(HaveEach("other/leader (karpenter)"))
		Expect(logged).To(ConsistOf(And(ContainSubstring("standing by"), ContainSubstring("other/leader (karpenter)"))))

		all.records["other"] = heldBy("")
		clk.Step(election.Handover - time.Second)
		Expect(holder()).NotTo(BeEmpty())
		clk.Step(time.Second)
		Expect(holder()).To(BeEmpty())
		Expect(lock.Create(ctx, heldBy("me"))).To(Succeed())
	})

	It("does not wait for a Lease that has expired", func() {
		all.records["other"] = heldBy("karpenter")
		clk.Step(15 * time.Second)
		Expect(holder()).To(BeEmpty())
		Expect(lock.Update(ctx, heldBy("me"))).To(Succeed())
	})

	It("is given back by both of two candidates that took it at once, and then taken by one", func() {
		second := &election.Lock{Interface: ownLease{all: all, namespace: "other"}, Reader: all, Clock: clk}
		all.listing = func() error {
			all.listing = func() error { return nil }
			Expect(second.Create(ctx, heldBy("second"))).To(MatchError(ContainSubstring("own/leader (me)")))
			Expect(all.records["other"].HolderIdentity).To(BeEmpty())
			// The first candidate's list was answered before the second gave its Lease back.
			all.records["other"] = heldBy("second")
			return nil
		}
		Expect(lock.Create(ctx, heldBy("me"))).To(MatchError(ContainSubstring("other/leader (second)")))
		Expect(all.records["own"].HolderIdentity).To(BeEmpty())

		all.records["other"] = heldBy("")
		clk.Step(election.Handover)
		Expect(holder()).To(BeEmpty())
		Expect(lock.Update(ctx, heldBy("me"))).To(Succeed())
		Expect(second.Update(ctx, heldBy("second"))).NotTo(Succeed())
	})

	It("is not renewed beside another leader, but can be released", func() {
		Expect(lock.Create(ctx, heldBy("me"))).To(Succeed())
		Expect(lock.Update(ctx, heldBy("me"))).To(Succeed())
		all.records["other"] = heldBy("karpenter")
		Expect(lock.Update(ctx, heldBy("me"))).To(MatchError(ContainSubstring("other/leader (karpenter)")))
		Expect(holder()).To(Equal("me"))
		Expect(lock.Update(ctx, heldBy(""))).To(Succeed())
		Expect(all.records["own"].HolderIdentity).To(BeEmpty())
	})

	It("is not taken while other namespaces cannot be read, but is kept", func() {
		refuse := func() error { return errors.New("forbidden") }
		allow := all.listing
		all.listing = refuse
		Expect(lock.Get(ctx)).Error().To(MatchError(ContainSubstring("forbidden")))
		Expect(lock.Create(ctx, heldBy("me"))).To(MatchError(ContainSubstring("forbidden")))
		Expect(all.records["own"].HolderIdentity).To(BeEmpty())

		all.listing = allow
		Expect(lock.Update(ctx, heldBy("me"))).To(Succeed())
		all.listing = refuse
		Expect(lock.Update(ctx, heldBy("me"))).To(Succeed())
	})
})
