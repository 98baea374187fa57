package model

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
)

// zoneLabels are the labels by which older volumes state where they are.
var zoneLabels = []string{
	corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion,
}

// boundPredicates accepts the nodes that can reach volume.
func (b *volumeBuilder) boundPredicates(volume *corev1.PersistentVolume) []*Predicate {
	var predicates []*Predicate
	if reach := b.reachPredicate(volume); reach != nil {
		predicates = append(predicates, reach)
	}
	for _, key := range zoneLabels {
		if value := volume.Labels[key]; value != "" {
			predicates = append(predicates, b.zoneLabelPredicate(key, strings.Split(value, "__")))
		}
	}
	return predicates
}

// reachPredicate returns a bound volume's node affinity, or nil if it has none. An
// in-tree volume is judged by its CSI driver's labels on the nodes whose kubelet has
// handed its plugin over to that driver, as every new node's has.
func (b *volumeBuilder) reachPredicate(volume *corev1.PersistentVolume) *Predicate {
	own := requiredAffinity(volume)
	plugin, err := translator.GetInTreePluginNameFromSpec(volume, nil)
	var translated *corev1.NodeSelector
	if err == nil {
		if csi, err := translator.TranslateInTreePVToCSI(logr.Discard(), volume); err == nil {
			translated = requiredAffinity(csi)
		}
	}
	switch {
	case translated == nil && own == nil:
		return nil
	case translated == nil:
		return b.labelPredicate(nil, own)
	}
	before, after, csiNodes := b.labelPredicate(nil, own), b.labelPredicate(nil, translated), b.csiNodes
	return b.predicate(identity{}.text("migrated").text(plugin).number(int64(before.id)).number(int64(after.id)), func(p *Predicate) {
		p.Terms = after.Terms
		p.test = func(node *Node) bool {
			if node.Object == nil || hasMigrated(csiNodes[node.Name], plugin) {
				return after.Accepts(node)
			}
			return before.Accepts(node)
		}
	})
}

func hasMigrated(node *storagev1.CSINode, plugin string) bool {
	return node != nil && slices.Contains(strings.Split(node.Annotations[corev1.MigratedPluginsAnnotationKey], ","), plugin)
}

func requiredAffinity(volume *corev1.PersistentVolume) *corev1.NodeSelector {
	return ptr.Deref(volume.Spec.NodeAffinity, corev1.VolumeNodeAffinity{}).Required
}

// zoneLabelPredicate accepts a node with one of values, and one that has no
// zone or region label at all.
func (b *volumeBuilder) zoneLabelPredicate(key string, values []string) *Predicate {
	current := requirements.Normalize(key)
	terms := []corev1.NodeSelectorTerm{allOf(in(key, values...))}
	if current != key {
		terms = append(terms, allOf(in(current, values...), absent(key)))
	}
	var unlabelled corev1.NodeSelectorTerm
	for _, label := range zoneLabels {
		unlabelled.MatchExpressions = append(unlabelled.MatchExpressions, absent(label))
	}
	return b.labelPredicate(nil, &corev1.NodeSelector{NodeSelectorTerms: append(terms, unlabelled)})
}

// waitingClaim is a claim that waits for its first pod.
type waitingClaim struct {
	claim  *corev1.PersistentVolumeClaim
	class  *storagev1.StorageClass
	driver string
}

// waitingPredicate accepts the nodes where a claim can take a free volume or have one made.
func (b *volumeBuilder) waitingPredicate(w waitingClaim) *Predicate {
	terms := b.provisionedTopologies(w)
	if selected := w.claim.Annotations[volumehelper.AnnSelectedNode]; selected != "" {
		return b.termsPredicate(product(terms, []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{in(metav1.ObjectNameField, selected)}}}))
	}
	return b.termsPredicate(slices.Concat(terms, b.freeVolumeTopologies(w.claim, w.class)))
}

// allClaimsPredicate accepts the nodes where all of one pod's claims can be served at once.
// As in kube-scheduler, the smallest chooses its free volume first.
func (b *volumeBuilder) allClaimsPredicate(claims []waitingClaim) *Predicate {
	slices.SortStableFunc(claims, func(x, y waitingClaim) int {
		return x.claim.Spec.Resources.Requests.Storage().Cmp(*y.claim.Spec.Resources.Requests.Storage())
	})
	id := identity{}.text("claims")
	made := make([]*Predicate, len(claims))
	for i, w := range claims {
		made[i] = b.termsPredicate(b.provisionedTopologies(w))
		// Claims that ask for the same are alike, unless a volume is set aside for one by name.
		id = id.message(&w.claim.Spec).text(w.class.Name)
		if slices.ContainsFunc(b.unbound[w.class.Name], func(v *corev1.PersistentVolume) bool { return volumehelper.IsVolumeBoundToClaim(v, w.claim) }) {
			id = id.text(w.claim.Namespace).text(w.claim.Name)
		}
	}
	free := b.unbound
	return b.predicate(id, func(p *Predicate) {
		p.test = func(node *Node) bool {
			taken := map[string]*corev1.PersistentVolume{}
			for i, w := range claims {
				volume, err := volumehelper.FindMatchingVolume(w.claim, free[w.class.Name], node.verdicts.subject(), taken, true, true)
				if err == nil && volume != nil {
					taken[volume.Name] = volume
				} else if !made[i].Accepts(node) {
					return false
				}
			}
			return true
		}
	})
}

// termsPredicate accepts the nodes that meet one of terms, which may include anywhere.
func (b *volumeBuilder) termsPredicate(terms []corev1.NodeSelectorTerm) *Predicate {
	if slices.ContainsFunc(terms, isAnywhere) {
		return b.labelPredicate(nil, nil)
	}
	return b.labelPredicate(nil, &corev1.NodeSelector{NodeSelectorTerms: terms})
}

// provisionedTopologies returns where a volume can be made for a claim.
func (b *volumeBuilder) provisionedTopologies(w waitingClaim) []corev1.NodeSelectorTerm {
	if w.class.Provisioner == "" || w.class.Provisioner == volumehelper.NotSupportedProvisioner {
		return nil
	}
	return product(allowedTopologies(w.class), b.topologiesWithRoom(w.claim, w.class, w.driver))
}

// anywhere stands for the term that every node meets. It must not reach a
// NodeSelector, where an empty term matches nothing.
var anywhere = []corev1.NodeSelectorTerm{{}}

func isAnywhere(term corev1.NodeSelectorTerm) bool {
	return len(term.MatchExpressions)+len(term.MatchFields) == 0
}

func allowedTopologies(class *storagev1.StorageClass) []corev1.NodeSelectorTerm {
	if len(class.AllowedTopologies) == 0 {
		return anywhere
	}
	var terms []corev1.NodeSelectorTerm
	for _, topology := range class.AllowedTopologies {
		var term corev1.NodeSelectorTerm
		for _, expression := range topology.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, in(expression.Key, expression.Values...))
		}
		if !isAnywhere(term) {
			terms = append(terms, term)
		}
	}
	return terms
}

// topologiesWithRoom returns where a driver that publishes its capacity has enough.
func (b *volumeBuilder) topologiesWithRoom(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, driver string) []corev1.NodeSelectorTerm {
	size, sized := claim.Spec.Resources.Requests[corev1.ResourceStorage]
	publishes := slices.ContainsFunc(b.cluster.CSIDrivers, func(d *storagev1.CSIDriver) bool {
		return d.Name == driver && ptr.Deref(d.Spec.StorageCapacity, false)
	})
	if !sized || !publishes {
		return anywhere
	}
	var terms []corev1.NodeSelectorTerm
	for _, room := range b.cluster.StorageCapacities {
		largest := cmp.Or(room.MaximumVolumeSize, room.Capacity)
		if room.StorageClassName != class.Name || room.NodeTopology == nil || largest == nil || largest.Cmp(size) < 0 {
			continue
		}
		term := termOf(room.NodeTopology.MatchLabels)
		for _, e := range room.NodeTopology.MatchExpressions {
			term.MatchExpressions = append(term.MatchExpressions,
				corev1.NodeSelectorRequirement{Key: e.Key, Operator: corev1.NodeSelectorOperator(e.Operator), Values: e.Values})
		}
		terms = append(terms, term)
	}
	slices.SortFunc(terms, func(x, y corev1.NodeSelectorTerm) int { return cmp.Compare(x.String(), y.String()) })
	return terms
}

// freeVolumeTopologies returns where the free volumes that suit claim are. The claims
// of two pods may both count on one volume; kube-scheduler then leaves one pending.
func (b *volumeBuilder) freeVolumeTopologies(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) []corev1.NodeSelectorTerm {
	var terms []corev1.NodeSelectorTerm
	for _, volume := range b.unbound[class.Name] {
		// Without its node affinity, the volume is judged on everything else.
		unplaced := *volume
		unplaced.Spec.NodeAffinity = nil
		match, err := volumehelper.FindMatchingVolume(claim, []*corev1.PersistentVolume{&unplaced}, &corev1.Node{}, nil, true, true)
		if err != nil || match == nil {
			continue
		}
		if affinity := requiredAffinity(volume); affinity != nil {
			terms = append(terms, affinity.NodeSelectorTerms...)
		} else {
			terms = append(terms, anywhere...)
		}
	}
	return terms
}

// product returns the terms that a node meets if it meets one of each list.
func product(left, right []corev1.NodeSelectorTerm) []corev1.NodeSelectorTerm {
	var terms []corev1.NodeSelectorTerm
	for _, l := range left {
		for _, r := range right {
			terms = append(terms, corev1.NodeSelectorTerm{
				MatchExpressions: slices.Concat(l.MatchExpressions, r.MatchExpressions),
				MatchFields:      slices.Concat(l.MatchFields, r.MatchFields),
			})
		}
	}
	return terms
}

// termOf returns the term that asks for all of labels.
func termOf(labels map[string]string) (term corev1.NodeSelectorTerm) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		term.MatchExpressions = append(term.MatchExpressions, in(key, labels[key]))
	}
	return term
}

func allOf(expressions ...corev1.NodeSelectorRequirement) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: expressions}
}

func in(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func absent(key string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpDoesNotExist}
}
