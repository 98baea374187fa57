package manifests

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
	"github.com/stowage-sh/stowage/pkg/internal/model/validation"
)

// KubeletConversionAnnotation is where Karpenter 1.0 kept the kubelet settings
// of a pool that it converted from v1beta1.
const KubeletConversionAnnotation = "compatibility.karpenter.sh/v1beta1-kubelet-conversion"

const defaultExpireAfter = "720h"

var (
	durationOrNever = regexp.MustCompile(`^(([0-9]+[smh])+|Never)$`)
	budgetNodes     = regexp.MustCompile(`^([0-9]+|(100|[0-9]{1,2})%)$`)
)

func (b *builder) addPool(pool *karpv1.NodePool, kubelet *awsv1.KubeletConfiguration) {
	if parked := pool.Annotations[KubeletConversionAnnotation]; parked != "" && kubelet == nil {
		if err := json.Unmarshal([]byte(parked), &kubelet); err != nil {
			b.fail(b.about(pool), fmt.Errorf("the annotation %s must hold kubelet settings as JSON: %w", KubeletConversionAnnotation, err))
		}
	}
	b.poolKubelets[pool] = kubelet
	b.cluster.NodePools = append(b.cluster.NodePools, pool)
}

// completePools defaults the pools, marks those that can launch nothing, and
// returns the classes of the others. A pool's status plays no part.
func (b *builder) completePools() []*awsv1.EC2NodeClass {
	for _, claim := range b.cluster.NodeClaims {
		claim.Spec.ExpireAfter = cmp.Or(claim.Spec.ExpireAfter, defaultExpireAfter)
	}
	classes := lo.KeyBy(b.classes, (*awsv1.EC2NodeClass).GetName)
	var usable []*karpv1.NodePool
	for _, pool := range sortedByName(b.cluster.NodePools) {
		defaultPool(pool)
		if why := b.whyUnusable(pool, classes); why != "" {
			b.cluster.UnusablePools[pool.Name] = why
			continue
		}
		if name := className(pool); classes[name] == nil {
			b.warn(b.about(pool), fmt.Sprintf("EC2NodeClass %q is not in the input, so AL2023 with default settings is assumed", name))
			classes[name] = defaultClass(name)
		}
		usable = append(usable, pool)
	}
	for name, pools := range lo.GroupBy(usable, className) {
		b.moveKubelets(pools, classes[name], classes)
	}
	used := lo.Uniq(lo.Map(usable, func(pool *karpv1.NodePool, _ int) *awsv1.EC2NodeClass { return classes[className(pool)] }))
	for _, class := range used {
		defaultMetadataOptions(class)
	}
	return sortedByName(used)
}

func className(pool *karpv1.NodePool) string { return pool.Spec.Template.Spec.NodeClassRef.Name }

// whyUnusable returns a phrase that completes `NodePool "x" ...`, or "" for a pool
// that can launch nodes. The details go into a warning.
func (b *builder) whyUnusable(pool *karpv1.NodePool, classes map[string]*awsv1.EC2NodeClass) string {
	if err := cmp.Or(checkPool(pool), validation.NodePool(b.cluster.Cloud, pool), b.checkKubelet(pool)); err != nil {
		b.warn(b.about(pool), "is invalid and launches nothing: "+err.Error())
		return "is invalid"
	}
	if ref := pool.Spec.Template.Spec.NodeClassRef; ref.Group != awsv1.Group || ref.Kind != awsv1.EC2NodeClassKind {
		b.warn(b.about(pool), fmt.Sprintf("launches nothing, because spec.template.spec.nodeClassRef names %s of %s and not %s of %s",
			ref.Kind, ref.Group, awsv1.EC2NodeClassKind, awsv1.Group))
		return "does not refer to an EC2NodeClass"
	}
	if fault := b.liveFault(classes[className(pool)]); fault != "" {
		why := fmt.Sprintf("refers to EC2NodeClass %q, which %s", className(pool), fault)
		b.warn(b.about(pool), "launches nothing, because it "+why)
		return why
	}
	if class := classes[className(pool)]; class != nil {
		if err := nodeclass.Validate(class); err != nil {
			b.warn(b.about(class), fmt.Sprintf("is invalid, so NodePool %q launches nothing: %v", pool.Name, err))
			return fmt.Sprintf("refers to EC2NodeClass %q, which is invalid", class.Name)
		}
	}
	return ""
}

// checkPool makes the checks that in a cluster the CRD makes before
// validation.NodePool sees the pool.
func checkPool(pool *karpv1.NodePool) error {
	var c checker
	spec, node := &pool.Spec, &pool.Spec.Template.Spec
	c.Require(!slices.Contains([]string{node.NodeClassRef.Group, node.NodeClassRef.Kind, node.NodeClassRef.Name}, ""),
		"spec.template.spec.nodeClassRef needs a group, a kind and a name")
	for i, requirement := range node.Requirements {
		minValues := lo.FromPtrOr(requirement.MinValues, 1)
		c.Require(minValues >= 1 && minValues <= 50, "spec.template.spec.requirements[%d].minValues must be from 1 to 50", i)
	}
	weight := lo.FromPtrOr(spec.Weight, 1)
	c.Require(weight >= 1 && weight <= 100, "spec.weight must be from 1 to 100")
	c.Require(lo.FromPtr(spec.Replicas) >= 0, "spec.replicas is negative")
	c.Require(spec.Replicas == nil || spec.Weight == nil, "spec.weight cannot be set together with spec.replicas")
	c.amounts(spec.Limits, "spec.limits")

	const duration = "%s is %q, but must be Never or a duration in h, m and s such as 1h30m"
	c.Require(durationOrNever.MatchString(string(node.ExpireAfter)), duration, "expireAfter", node.ExpireAfter)
	c.Require(durationOrNever.MatchString(string(spec.Disruption.ConsolidateAfter)), duration, "spec.disruption.consolidateAfter", spec.Disruption.ConsolidateAfter)
	strict.OneOf(&c.Checker, "spec.disruption.consolidationPolicy", spec.Disruption.ConsolidationPolicy,
		karpv1.ConsolidationPolicyWhenEmpty, karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized, karpv1.ConsolidationPolicyBalanced)
	for i, budget := range spec.Disruption.Budgets {
		c.Require(budgetNodes.MatchString(budget.Nodes), "spec.disruption.budgets[%d].nodes must be a count, or a percentage up to 100%%", i)
		c.Require((budget.Schedule == "") == (budget.Duration == ""), "spec.disruption.budgets[%d] needs both schedule and duration, or neither", i)
	}
	return c.Err
}

func (b *builder) checkKubelet(pool *karpv1.NodePool) error {
	class := defaultClass("")
	class.Spec.Kubelet = b.poolKubelets[pool]
	return nodeclass.Validate(class)
}

// moveKubelets puts the kubelet settings of a class's pools into the class, or
// into copies of it if the pools differ.
func (b *builder) moveKubelets(pools []*karpv1.NodePool, class *awsv1.EC2NodeClass, classes map[string]*awsv1.EC2NodeClass) {
	own := class.Spec.Kubelet
	wanted := func(pool *karpv1.NodePool) *awsv1.KubeletConfiguration { return cmp.Or(b.poolKubelets[pool], own) }
	suits := func(pool *karpv1.NodePool) bool { return equality.Semantic.DeepEqual(wanted(pool), class.Spec.Kubelet) }
	if !slices.ContainsFunc(pools, suits) {
		class.Spec.Kubelet = wanted(pools[0])
	}
	for _, pool := range pools {
		if suits(pool) {
			continue
		}
		split := class.DeepCopy()
		split.Spec.Kubelet = wanted(pool)
		// A valid pool's name has no slash, and neither has a real class's.
		split.Name += "/" + pool.Name
		classes[split.Name] = split
		pool.Spec.Template.Spec.NodeClassRef.Name = split.Name
	}
}

func defaultClass(name string) *awsv1.EC2NodeClass {
	return &awsv1.EC2NodeClass{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       awsv1.EC2NodeClassSpec{AMISelectorTerms: []awsv1.AMISelectorTerm{{Alias: "al2023@latest"}}},
	}
}

// defaultPool applies the defaults of the CRD.
func defaultPool(pool *karpv1.NodePool) {
	node, disruption := &pool.Spec.Template.Spec, &pool.Spec.Disruption
	node.ExpireAfter = cmp.Or(node.ExpireAfter, defaultExpireAfter)
	disruption.ConsolidateAfter = cmp.Or(disruption.ConsolidateAfter, "0s")
	disruption.ConsolidationPolicy = cmp.Or(disruption.ConsolidationPolicy, karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized)
	if disruption.Budgets == nil {
		disruption.Budgets = []karpv1.Budget{{}}
	}
	for i := range disruption.Budgets {
		disruption.Budgets[i].Nodes = cmp.Or(disruption.Budgets[i].Nodes, "10%")
	}
}

// defaultMetadataOptions applies the defaults of the CRD.
func defaultMetadataOptions(class *awsv1.EC2NodeClass) {
	given := lo.FromPtr(class.Spec.MetadataOptions)
	class.Spec.MetadataOptions = &awsv1.MetadataOptions{
		HTTPEndpoint:            cmp.Or(given.HTTPEndpoint, "enabled"),
		HTTPProtocolIPv6:        cmp.Or(given.HTTPProtocolIPv6, "disabled"),
		HTTPPutResponseHopLimit: cmp.Or(given.HTTPPutResponseHopLimit, new(int64(1))),
		HTTPTokens:              cmp.Or(given.HTTPTokens, "required"),
	}
}
