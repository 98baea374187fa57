package aws_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/lookup"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/unavailable"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

var _ = Describe("special capacity", Ordered, ContinueOnFailure, func() {
	var w *world
	var restarted *aws.Provider
	BeforeAll(func() {
		w = newWorld()
		restarted = w.newProvider(1)
	})
	BeforeEach(func() { w.clock.Step(unavailable.Duration) })

	typeOf := func(provider *aws.Provider, class *awsv1.EC2NodeClass) *catalog.InstanceType {
		t, _ := lo.Find(lo.Must(provider.InstanceTypes(ctx, class)), func(t *catalog.InstanceType) bool { return t.Name == "m5.large" })
		return t
	}
	offerings := func(provider *aws.Provider, class *awsv1.EC2NodeClass, capacityType string) []catalog.Offering {
		return lo.Filter(typeOf(provider, class).Offerings, func(o catalog.Offering, _ int) bool { return o.CapacityType == capacityType })
	}
	labelsOf := func(request cloud.LaunchRequest) map[string]string {
		GinkgoHelper()
		instance, err := w.provider.Launch(ctx, request)
		Expect(err).NotTo(HaveOccurred())
		return instance.Labels
	}

	Describe("reservations", func() {
		add := func(r fakeaws.Reservation) string {
			r.InstanceType, r.Zone, r.Count = "m5.large", zoneA, max(r.Count, 1)
			return w.AddReservation(r)
		}
		selecting := func(ids ...string) *awsv1.EC2NodeClass {
			class := newClass("")
			for _, id := range ids {
				class.Spec.CapacityReservationSelectorTerms = append(class.Spec.CapacityReservationSelectorTerms, awsv1.CapacityReservationSelectorTerm{ID: id})
			}
			Expect(w.provider.ResolveClass(ctx, class)).To(Succeed())
			return class
		}
		request := func(class *awsv1.EC2NodeClass) cloud.LaunchRequest {
			return newRequest(class, catalog.Reserved, "m5.large/"+zoneA)
		}
		room := func(class *awsv1.EC2NodeClass) int {
			return offerings(w.provider, class, catalog.Reserved)[0].Reservation.Available
		}

		It("are selected by any term whose fields all match, if they are active and usable", func() {
			team := fakeaws.Tags{"team": "web-1"}
			mine, shared := add(fakeaws.Reservation{Tags: team}), add(fakeaws.Reservation{Tags: team, OwnerID: "999999999999"})
			windows, dedicated := add(fakeaws.Reservation{Tags: team, Platform: "Windows"}), add(fakeaws.Reservation{Tags: team, Tenancy: "dedicated"})
			grouped := add(fakeaws.Reservation{Tags: team, PlacementGroupID: w.AddPlacementGroup(fakeaws.PlacementGroup{Name: "held", Strategy: "cluster"})})
			w.EndReservation(add(fakeaws.Reservation{Tags: team}))
			open := add(fakeaws.Reservation{Open: true})
			DeferCleanup(w.EndReservation, open)
			w.LimitPageSize(2)
			DeferCleanup(w.LimitPageSize, 0)
			selected := func(spec string) []string {
				return lo.Map(w.resolved("capacityReservationSelectorTerms: "+spec).Status.CapacityReservations, func(r awsv1.CapacityReservation, _ int) string { return r.ID })
			}
			Expect(selected(`[{tags: {team: "web-*"}}]`)).To(Equal([]string{mine, shared}))
			Expect(selected(`[{tags: {team: "*"}}], placementGroupSelector: {name: held}`)).To(Equal([]string{mine, shared, grouped}))
			Expect(selected(`[{tags: {team: "*"}, ownerID: "999999999999"}, {instanceMatchCriteria: open}]`)).To(Equal([]string{shared, open}))
			Expect(selected(`[{id: cr-0}, {}, {tags: {team: web}}]`)).To(BeEmpty())
			Expect(conditionOf(selecting(windows, dedicated), awsv1.ConditionCapacityReservationsReady)).To(
				And(HavePrefix("True SomeUnusable"), ContainSubstring(windows+" is for the platform Windows"), ContainSubstring(dedicated+" has dedicated tenancy")))
		})

		It("are counted down by launches, through a listing that lags, and up again by a later one", func() {
			id := add(fakeaws.Reservation{Count: 3})
			class := selecting(id)
			Expect(offerings(restarted, class, catalog.Reserved)).To(ConsistOf(And(
				HaveField("Zone", zoneA), HaveField("ZoneID", "usw2-az1"), HaveField("Price", BeNumerically("~", 0.096e-7, 1e-12)),
				HaveField("Reservation", catalog.Reservation{ID: id, Type: "default", Available: 3}))))
			first := w.launch(request(class))
			Expect(first.ReservationID).To(Equal(id))
			w.clock.Step(time.Minute)
			w.DelayVisibility(lookup.CountLag)
			DeferCleanup(w.DelayVisibility, time.Duration(0))
			w.launch(request(class))
			Expect(room(class)).To(Equal(1))
			Expect(w.provider.ResolveClass(ctx, class)).To(Succeed())
			Expect(room(class)).To(Equal(1))

			Expect(w.provider.Terminate(ctx, first.ProviderID())).To(Succeed())
			w.clock.Step(lookup.CountLag)
			Expect(w.provider.ResolveClass(ctx, class)).To(Succeed())
			Expect(room(class)).To(Equal(2))
		})

		It("that others have filled are given up one by one", func() {
			small, large := add(fakeaws.Reservation{}), add(fakeaws.Reservation{Count: 2})
			class := selecting(small, large)
			for range 2 {
				named := request(class)
				named.Claim.Labels[awsv1.CapacityReservationIDLabelKey] = large
				Expect(restarted.Launch(ctx, named)).To(HaveField("ReservationID", large))
			}
			Expect(w.provider.Launch(ctx, request(class))).Error().To(failWith(cloud.NoCapacity, "ReservationCapacityExceeded"))
			Expect(offerings(w.provider, class, catalog.Reserved)).To(HaveExactElements(HaveField("Unavailable", ""), HaveField("Unavailable", "the reservation is full")))
			Expect(w.launch(request(class)).ReservationID).To(Equal(small))
			Expect(offerings(w.provider, class, catalog.OnDemand)).To(HaveEach(HaveField("Unavailable", "")))
		})

		DescribeTable("of each kind are launched into and labelled",
			func(r fakeaws.Reservation, kind, interruptible string) {
				id := add(r)
				sent := request(selecting(id))
				Expect(labelsOf(sent)).To(And(
					HaveKeyWithValue(karpv1.CapacityTypeLabelKey, "reserved"), HaveKeyWithValue(awsv1.CapacityReservationIDLabelKey, id),
					HaveKeyWithValue(awsv1.CapacityReservationTypeLabelKey, kind), HaveKeyWithValue(awsv1.CapacityReservationInterruptibleLabelKey, interruptible)))
				Expect(w.instancesOf(sent)).To(ConsistOf(HaveField("ReservationID", id)))

				sent.Replay = true
				Expect(restarted.Launch(ctx, sent)).To(HaveField("Labels", HaveKeyWithValue(awsv1.CapacityReservationTypeLabelKey, kind)))
				Expect(w.instancesOf(sent)).To(HaveLen(1))
			},
			Entry(nil, fakeaws.Reservation{}, "default", "false"),
			Entry(nil, fakeaws.Reservation{Block: true}, "capacity-block", "false"),
			Entry(nil, fakeaws.Reservation{Interruptible: true}, "default", "true"),
		)

		It("close 40 minutes before their end if they are blocks", func() {
			end := w.clock.Now().Add(41 * time.Minute)
			class := selecting(add(fakeaws.Reservation{Block: true, End: end}), add(fakeaws.Reservation{End: end}))
			Expect(offerings(w.provider, class, catalog.Reserved)).To(HaveEach(HaveField("Unavailable", "")))
			w.clock.Step(time.Minute)
			Expect(offerings(w.provider, class, catalog.Reserved)).To(HaveExactElements(HaveField("Unavailable", "the reservation is ending"), HaveField("Unavailable", "")))
			Expect(w.provider.ResolveClass(ctx, class)).To(Succeed())
			Expect(class.Status.CapacityReservations).To(HaveExactElements(HaveField("State", "expiring"), HaveField("State", "active")))
		})

		It("stay through a failed listing, and leave when they end", func() {
			id := add(fakeaws.Reservation{Count: 2})
			class := selecting(id)
			launched := w.launch(request(class))
			listed := func(reservation string) {
				GinkgoHelper()
				Expect(w.provider.List(ctx)).To(ContainElement(And(HaveField("ProviderID", launched.ProviderID()), HaveField("ReservationID", reservation))))
			}
			w.FailCalls("DescribeCapacityReservations", 1, broken)
			Expect(w.provider.ResolveClass(ctx, class)).NotTo(Succeed())
			Expect(room(class)).To(Equal(1))
			listed(id)
			w.EndReservation(id)
			Expect(w.provider.ResolveClass(ctx, class)).To(Succeed())
			Expect(offerings(w.provider, class, catalog.Reserved)).To(BeEmpty())
			listed("")
		})

		It("that are open are not used up by on-demand launches", func() {
			DeferCleanup(w.EndReservation, add(fakeaws.Reservation{Open: true}))
			Expect(w.launch(onDemand(w.resolved(""), "m5.large/"+zoneA)).ReservationID).To(BeEmpty())
		})

		It("say so when the feature gate is off", func() {
			class := selecting(add(fakeaws.Reservation{}))
			Expect(w.newProvider(1, func(o *aws.Options) { o.ReservedCapacity = false }).ResolveClass(ctx, class)).To(Succeed())
			Expect(class.Status.CapacityReservations).To(BeEmpty())
			Expect(conditionOf(class, awsv1.ConditionCapacityReservationsReady)).To(HavePrefix("True FeatureGateOff"))
		})
	})

	Describe("placement", func() {
		grouped := func(g fakeaws.PlacementGroup) (*awsv1.EC2NodeClass, string) {
			g.Name = fmt.Sprint("group-", serial.Add(1))
			id := w.AddPlacementGroup(g)
			return w.resolved("placementGroupSelector: {name: " + g.Name + "}"), id
		}
		openZones := func(provider *aws.Provider, class *awsv1.EC2NodeClass) []string {
			return lo.FilterMap(offerings(provider, class, catalog.OnDemand), func(o catalog.Offering, _ int) (string, bool) { return o.Zone, o.Unavailable == "" })
		}

		It("is dedicated only for a claim that needs that", func() {
			class := w.resolved("")
			Expect(labelsOf(onDemand(class, "m5.large/"+zoneA))).To(HaveKeyWithValue(awsv1.InstanceTenancyLabelKey, "default"))
			request := onDemand(class, "m5.large/"+zoneA)
			request.Claim.Spec.Requirements = []karpv1.Requirement{{Key: awsv1.InstanceTenancyLabelKey, Operator: "NotIn", Values: []string{"default"}}}
			Expect(labelsOf(request)).To(HaveKeyWithValue(awsv1.InstanceTenancyLabelKey, "dedicated"))
			Expect(w.instancesOf(request)).To(ConsistOf(HaveField("Tenancy", "dedicated")))

			request = onDemand(class, "m5.large/"+zoneA)
			request.Claim.Labels[awsv1.InstanceTenancyLabelKey] = "host"
			Expect(w.provider.Launch(ctx, request)).Error().To(failWith(cloud.Misconfigured, "PlacementUnmet"))
		})

		It("keeps a cluster group in the zone of its first instance", func() {
			class, id := grouped(fakeaws.PlacementGroup{Strategy: "cluster"})
			Expect(openZones(w.provider, class)).To(HaveLen(3))
			request := onDemand(class, "m5.large/"+zoneB, "m5.large/"+zoneA)
			Expect(labelsOf(request)).To(HaveKeyWithValue(awsv1.PlacementGroupIDLabelKey, id))
			Expect(w.instancesOf(request)).To(ConsistOf(HaveField("PlacementGroupID", id)))
			Expect(openZones(w.provider, class)).To(ConsistOf(zoneB))
			Expect(openZones(restarted, class)).To(ConsistOf(zoneB))
			Expect(w.launch(onDemand(class, "m5.large/"+zoneA, "m5.large/"+zoneB)).Zone).To(Equal(zoneB))
		})

		It("avoids, for its class alone, a zone in which a spread group is full", func() {
			class, _ := grouped(fakeaws.PlacementGroup{Strategy: "spread"})
			for range 7 {
				w.launch(onDemand(class, "c5.large/"+zoneA))
			}
			Expect(w.provider.Launch(ctx, onDemand(class, "c5.large/"+zoneA))).Error().To(
				And(failWith(cloud.NoCapacity, "UnfulfillableCapacity"), MatchError(ContainSubstring("holds 7 instances"))))
			Expect(openZones(w.provider, class)).To(ConsistOf(zoneB, zoneC))
			Expect(openZones(w.provider, w.resolved(""))).To(HaveLen(3))
		})

		It("spreads claims over the partitions that they allow", func() {
			class, _ := grouped(fakeaws.PlacementGroup{Strategy: "partition", Partitions: 3})
			Expect(typeOf(w.provider, class).Choices).To(HaveKeyWithValue(awsv1.PlacementGroupPartitionLabelKey, []string{"1", "2", "3"}))
			Expect(lo.Uniq(lo.Times(8, func(i int) int {
				request := onDemand(class, "m5.large/"+zoneA)
				request.Claim.Name = fmt.Sprint("partitioned-", i)
				request.Claim.Spec.Requirements = []karpv1.Requirement{{Key: awsv1.PlacementGroupPartitionLabelKey, Operator: "Gt", Values: []string{"1"}}}
				partition := w.launch(request).Partition
				Expect(labelsOf(request)).To(HaveKeyWithValue(awsv1.PlacementGroupPartitionLabelKey, fmt.Sprint(partition)))
				return partition
			}))).To(ConsistOf(2, 3))
		})
	})
})
