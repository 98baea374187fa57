package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// volumeBuilder works out what pods' volumes ask of nodes, and how many volumes a node can
// attach. Claims are known as "namespace/name".
type volumeBuilder struct {
	*filterBuilder
	cluster *Cluster

	claims  map[string]*corev1.PersistentVolumeClaim
	volumes map[string]*corev1.PersistentVolume
	classes map[string]*storagev1.StorageClass
	// unbound holds, by storage class, the volumes that a waiting claim could take.
	unbound map[string][]*corev1.PersistentVolume
	// users counts the pods that mount each claim or disk.
	users       map[string]int
	csiNodes    map[string]*storagev1.CSINode
	attachments map[string][]*storagev1.VolumeAttachment
}

// newVolumeBuilder needs the pods that mount something.
func newVolumeBuilder(cluster *Cluster, filters *filterBuilder, pods []*corev1.Pod) *volumeBuilder {
	unbound := lo.Filter(cluster.PVs, func(v *corev1.PersistentVolume, _ int) bool { return v.Status.Phase != corev1.VolumeBound })
	b := &volumeBuilder{
		filterBuilder: filters,
		cluster:       cluster,
		claims:        lo.KeyBy(cluster.PVCs, func(c *corev1.PersistentVolumeClaim) string { return c.Namespace + "/" + c.Name }),
		volumes:       lo.KeyBy(cluster.PVs, (*corev1.PersistentVolume).GetName),
		classes:       lo.KeyBy(cluster.StorageClasses, (*storagev1.StorageClass).GetName),
		csiNodes:      lo.KeyBy(cluster.CSINodes, (*storagev1.CSINode).GetName),
		attachments:   lo.GroupBy(cluster.VolumeAttachments, func(a *storagev1.VolumeAttachment) string { return a.Spec.NodeName }),
		unbound:       lo.GroupBy(kube.SortedByName(unbound), volumehelper.GetPersistentVolumeClass),
		users:         map[string]int{},
	}
	for _, pod := range pods {
		for _, claim := range ClaimsOf(pod) {
			b.users[claim]++
		}
		for _, d := range disksOf(pod) {
			b.users[d.name]++
		}
	}
	return b
}

// ClaimsOf returns each claim that a pod mounts, once.
func ClaimsOf(pod *corev1.Pod) []string {
	var claims []string
	for i := range pod.Spec.Volumes {
		var name string
		switch volume := &pod.Spec.Volumes[i]; {
		case volume.PersistentVolumeClaim != nil:
			name = volume.PersistentVolumeClaim.ClaimName
		case volume.Ephemeral != nil:
			name = ephemeral.VolumeClaimName(pod, volume)
		default:
			continue
		}
		if claim := pod.Namespace + "/" + name; !slices.Contains(claims, claim) {
			claims = append(claims, claim)
		}
	}
	return claims
}

// volumeNeeds is what a pod's volumes ask of its node.
type volumeNeeds struct {
	predicates  []*Predicate
	attachments []attachment
	// exclusiveClaims and zonalClaims hold only claims that several pods mount.
	exclusiveClaims, zonalClaims []string
	disks                        []disk
	// waiting holds the claims that may yet take any free volume.
	waiting []waitingClaim
	// problem is a sentence on why no node fits, or empty.
	problem string
}

type attachment struct {
	driver string
	// sharedClaim is set if other pods mount the volume too.
	sharedClaim string
}

func (id identity) volumes(needs *volumeNeeds) identity {
	id = id.text(needs.problem).number(int64(len(needs.attachments)))
	for _, volume := range needs.attachments {
		id = id.text(volume.driver).text(volume.sharedClaim)
	}
	id = id.number(int64(len(needs.disks)))
	for _, d := range needs.disks {
		id = id.text(d.name).flag(d.readOnly)
	}
	return id.text(strings.Join(needs.exclusiveClaims, " ")).text(strings.Join(needs.zonalClaims, " "))
}

func (b *volumeBuilder) volumeNeeds(pod *corev1.Pod) volumeNeeds {
	// A disk that no other pod names would make a class of its pod for nothing.
	needs := volumeNeeds{disks: slices.DeleteFunc(disksOf(pod), func(d disk) bool { return b.users[d.name] < 2 })}
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		if source := volume.AWSElasticBlockStore; source != nil {
			name := ebsDisk(source)
			needs.attach(ebsDriver, name, b.users[name] > 1)
		}
		if volume.Ephemeral == nil {
			continue
		}
		name := pod.Namespace + "/" + ephemeral.VolumeClaimName(pod, volume)
		if claim := b.claims[name]; claim != nil && pod.UID != "" && ephemeral.VolumeIsForPod(pod, claim) != nil {
			needs.problem = fmt.Sprintf("PersistentVolumeClaim %s was not created for this pod; delete it or rename the ephemeral volume", name)
		}
	}
	for _, name := range ClaimsOf(pod) {
		if problem := b.addClaim(&needs, name); problem != "" && needs.problem == "" {
			needs.problem = fmt.Sprintf("PersistentVolumeClaim %s %s", name, problem)
		}
	}
	if len(needs.waiting) > 1 {
		needs.predicates = append(needs.predicates, b.allClaimsPredicate(needs.waiting))
	}
	return needs
}

// attach takes one of a driver's slots for a claim or disk.
func (n *volumeNeeds) attach(driver, name string, shared bool) {
	volume := attachment{driver, lo.Ternary(shared, name, "")}
	if driver != "" && (!shared || !slices.Contains(n.attachments, volume)) {
		n.attachments = append(n.attachments, volume)
	}
}

// addClaim adds what one claim needs, or says why no node can serve it. A pod that has
// a node holds its slot there even then.
func (b *volumeBuilder) addClaim(needs *volumeNeeds, name string) (problem string) {
	claim := b.claims[name]
	if claim == nil {
		return "does not exist; create it or correct the pod's claimName"
	}
	className := volumehelper.GetPersistentVolumeClaimClass(claim)
	class, volume := b.classes[className], b.volumes[claim.Spec.VolumeName]
	var driver string
	if volume != nil {
		driver = driverOfVolume(volume)
	} else if class != nil {
		driver = driverOfProvisioner(class.Provisioner)
	}
	shared := b.users[name] > 1
	needs.attach(driver, name, shared)
	if shared && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
		needs.exclusiveClaims = append(needs.exclusiveClaims, name)
	}

	switch {
	case claim.Status.Phase == corev1.ClaimLost:
		return "has lost its volume; restore the PersistentVolume or recreate the claim"
	case volume != nil:
		needs.predicates = append(needs.predicates, b.boundPredicates(volume)...)
		if !metav1.HasAnnotation(claim.ObjectMeta, volumehelper.AnnBindCompleted) && claim.Status.Phase != corev1.ClaimBound {
			return fmt.Sprintf("is not yet bound to PersistentVolume %s; see the claim's events", volume.Name)
		}
	case claim.Spec.VolumeName != "":
		return fmt.Sprintf("is bound to PersistentVolume %s, which does not exist; restore it or recreate the claim", claim.Spec.VolumeName)
	case className != "" && class == nil:
		return fmt.Sprintf("names StorageClass %s, which does not exist; create it or choose another", className)
	case class == nil || ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer:
		return "is unbound and does not wait for a node, so a new node would not help; see the claim's events"
	default:
		waiting := waitingClaim{claim, class, driver}
		needs.predicates = append(needs.predicates, b.waitingPredicate(waiting))
		if claim.Annotations[volumehelper.AnnSelectedNode] == "" && len(b.unbound[className]) > 0 {
			needs.waiting = append(needs.waiting, waiting)
		}
		if shared && driver == ebsDriver {
			needs.zonalClaims = append(needs.zonalClaims, name)
		}
	}
	if claim.DeletionTimestamp != nil {
		return "is being deleted; recreate it once it is gone"
	}
	return ""
}
