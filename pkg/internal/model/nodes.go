package model

import (
	"cmp"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// nodeBuilder gives a Snapshot its pools and its nodes, without their pods.
type nodeBuilder struct {
	*Snapshot
	cluster  *Cluster
	machines []machine
	pools    map[string]*Pool
	subnets  []*Subnet
	// subnetsOf holds the subnets by node class and zone.
	subnetsOf map[string]map[string]Subnets
	// aliasesInUse holds the deprecated keys among LabelsInUse.
	aliasesInUse []string
}

// machine is a Node, a NodeClaim, or the two joined.
type machine struct {
	name   string
	object *corev1.Node
	claim  *karpv1.NodeClaim
}

func (m machine) deleting() bool {
	return m.object != nil && m.object.DeletionTimestamp != nil || m.claim != nil && m.claim.DeletionTimestamp != nil
}

func (m machine) leaving(cluster *Cluster) bool {
	return m.claim != nil && cluster.Leaving[m.claim.Name]
}

func (b *nodeBuilder) joinMachines() {
	claims := lo.KeyBy(b.cluster.NodeClaims, func(claim *karpv1.NodeClaim) string { return claim.Status.ProviderID })
	delete(claims, "")
	joined := map[*karpv1.NodeClaim]bool{}
	for _, object := range b.cluster.Nodes {
		claim := claims[object.Spec.ProviderID]
		joined[claim] = true
		b.machines = append(b.machines, machine{object.Name, object, claim})
	}
	for _, claim := range b.cluster.NodeClaims {
		if !joined[claim] {
			b.machines = append(b.machines, machine{claim.Name, nil, claim})
		}
	}
	slices.SortStableFunc(b.machines, func(x, y machine) int { return cmp.Compare(x.name, y.name) })
}

// addNodes needs the schema, and every predicate and key.
func (b *nodeBuilder) addNodes(volumes *volumeBuilder) {
	b.predicates, b.attachLimits = len(volumes.predicates), volumes.lowestLimits()
	b.aliasesInUse = slices.DeleteFunc(lo.Keys(b.LabelsInUse), func(key string) bool { return requirements.Normalize(key) == key })
	for _, m := range b.machines {
		node := b.nodeOf(m)
		volumes.applyAttachLimits(node, b.Schema)
		node.Allocatable = slices.Clone(node.Free)
		b.joinSubnet(node)
		b.chargeReservation(node)
		b.AddNode(node)
	}
}

func (b *nodeBuilder) nodeOf(m machine) *Node {
	labels := b.labelsOf(m)
	pool := b.pools[labels[karpv1.NodePoolLabelKey]]
	booting := (m.claim != nil || pool != nil) && labels[karpv1.InitializedLabelKey] != "true"

	node := b.NewNode(m.name, labels, taintsOf(m, pool, booting))
	node.Object, node.Claim, node.Pool, node.Booting = m.object, m.claim, pool, booting
	node.Deleting, node.Leaving = m.deleting(), m.leaving(b.cluster)

	var capacity, allocatable corev1.ResourceList
	if m.object != nil {
		capacity, allocatable = m.object.Status.Capacity, m.object.Status.Allocatable
	}
	var kind *catalog.InstanceType
	if booting || len(capacity) == 0 {
		kind = b.instanceType(m, labels[corev1.LabelInstanceTypeStable], pool)
	}
	// A claim's status knows nothing of the resources that overlays give.
	if offering := node.offeringOf(kind); offering != nil && len(offering.CapacityOverlays()) > 0 {
		kind = kind.WithOverlays(offering)
	} else if booting && m.claim != nil {
		capacity, allocatable = orExpected(capacity, m.claim.Status.Capacity), orExpected(allocatable, m.claim.Status.Allocatable)
	}
	if kind != nil {
		capacity = orExpected(capacity, kind.Capacity)
		if booting {
			allocatable = orExpected(allocatable, kind.Allocatable)
		}
	}
	node.Capacity = orExpected(capacity, allocatable)
	node.Free = b.Allocatable(labels[corev1.LabelInstanceTypeStable], allocatable)
	return node
}

// orExpected fills what a node does not report yet, such as its GPUs before the
// device plugin runs, from what it is expected to have.
func orExpected(reported, expected corev1.ResourceList) corev1.ResourceList {
	merged, shared := reported, true
	for name, quantity := range expected {
		if own := reported[name]; own.IsZero() && !quantity.IsZero() {
			if shared {
				merged, shared = lo.Assign(reported), false
			}
			merged[name] = quantity
		}
	}
	return merged
}

func (b *nodeBuilder) instanceType(m machine, name string, pool *Pool) *catalog.InstanceType {
	var types []*catalog.InstanceType
	if pool != nil && (m.claim == nil || m.claim.Spec.NodeClassRef.Name == pool.Object.Spec.Template.Spec.NodeClassRef.Name) {
		types = pool.Types
	} else if m.claim != nil {
		types = b.cluster.InstanceTypes[m.claim.Spec.NodeClassRef.Name]
	}
	kind, _ := lo.Find(types, func(kind *catalog.InstanceType) bool { return kind.Name == name })
	return kind
}

// labelsOf returns the labels that a machine has or is about to get.
func (b *nodeBuilder) labelsOf(m machine) map[string]string {
	if m.claim == nil || m.object != nil && b.fullyLabelled(m.object) {
		return m.object.Labels
	}
	labels := map[string]string{corev1.LabelHostname: m.name}
	if planned, ok := b.cluster.PlannedOfferings[m.claim.Name]; ok && m.claim.Status.ProviderID == "" {
		labels[corev1.LabelTopologyZone], labels[karpv1.CapacityTypeLabelKey] = planned.Zone, planned.CapacityType
		if kind := b.instanceType(m, planned.InstanceType, nil); kind != nil {
			maps.Copy(labels, kind.Labels)
			for _, offering := range kind.Offerings {
				if offering.Zone == planned.Zone && offering.ZoneID != "" {
					labels[b.Cloud.Labels.ZoneID] = offering.ZoneID
				}
			}
		}
	}
	if m.object == nil || m.object.Labels[karpv1.InitializedLabelKey] != "true" {
		maps.Copy(labels, m.claim.Labels)
	}
	if m.object != nil {
		maps.Copy(labels, m.object.Labels)
	}
	// The EBS driver labels a node some time after it is ready. Its pods should
	// wait for that, and not get another node.
	requirements.AddAliases(labels)
	return labels
}

// fullyLabelled reports whether a node will get no further label that a pod reads.
func (b *nodeBuilder) fullyLabelled(node *corev1.Node) bool {
	if node.Labels[karpv1.InitializedLabelKey] != "true" || node.Labels[corev1.LabelHostname] == "" {
		return false
	}
	return !slices.ContainsFunc(b.aliasesInUse, func(alias string) bool { return !lo.HasKey(node.Labels, alias) })
}

func taintsOf(m machine, pool *Pool, booting bool) []corev1.Taint {
	var taints, lasting, startup []corev1.Taint
	if m.claim != nil {
		lasting, startup = m.claim.Spec.Taints, m.claim.Spec.StartupTaints
	} else if pool != nil {
		startup = pool.Object.Spec.Template.Spec.StartupTaints
	}
	if m.object == nil || m.object.Labels[karpv1.RegisteredLabelKey] != "true" && booting {
		taints = slices.Clone(lasting)
	}
	if m.object == nil {
		return taints
	}

	for _, taint := range m.object.Spec.Taints {
		passing := booting && (isBootTaint(taint) || kube.HasTaint(startup, taint))
		// The taint of a cordon lags behind spec.unschedulable, which is read below.
		own := taint.Key == stowage.ReservedTaintKey || taint.MatchTaint(&kube.AvoidedTaint) || taint.Key == stowage.RebalancingTaintKey
		if !passing && !own && taint.Key != corev1.TaintNodeUnschedulable {
			taints = append(taints, taint)
		}
	}
	ownCordon := annotations.OwnCordon(m.object)
	if m.object.Spec.Unschedulable && !ownCordon {
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	return taints
}

// isBootTaint reports whether a plan may count on a starting node to lose the taint.
// It may not if the node is unreachable and its pods are being evicted.
func isBootTaint(taint corev1.Taint) bool {
	return kube.CommonBootTaint(taint) && (taint.Key != corev1.TaintNodeUnreachable || taint.Effect == corev1.TaintEffectNoSchedule)
}
