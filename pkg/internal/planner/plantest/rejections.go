package plantest

import (
	"fmt"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Naming gives the name that stands for a short one.
type Naming func(short string) string

// Short keeps names as they are.
func Short(name string) string { return name }

// Long makes a name as long as a label value may be.
func Long(name string) string { return name + strings.Repeat(name[:1], 63-len(name)) }

// Rejection is a cluster in which some pod has no place.
type Rejection struct {
	Name    string
	Cluster func(Naming) *model.Cluster
}

// Rejections returns a cluster for each way in which a pod can be refused.
func Rejections() []Rejection {
	type cluster = *model.Cluster
	const noSchedule = corev1.TaintEffectNoSchedule
	general := func(n Naming, options ...PoolOption) *karpv1.NodePool { return Pool(n("general"), options...) }
	data := func(n Naming) *karpv1.NodePool { return Pool(n("data"), Tainted(n("data"), noSchedule)) }
	onlyA := func(n Naming) *karpv1.NodePool { return general(n, Allowing(Zone, A)) }
	web := func(options ...PodOption) func(Naming) cluster {
		return func(n Naming) cluster { return Cluster(general(n), Pod(n("web"), options...)) }
	}
	pool := func(options ...PoolOption) func(Naming) cluster {
		return func(n Naming) cluster { return Cluster(general(n, options...), Pod(n("web"))) }
	}
	return []Rejection{
		{"no pool", func(n Naming) cluster { return Cluster(Pod(n("web"))) }},
		{"a pool with a misspelt family", func(n Naming) cluster {
			return Cluster(general(n), Pool(n("typo"), Allowing(awsv1.InstanceFamilyLabelKey, "m55")), Pod(n("web"), Selecting("pool", n("typo"))))
		}},
		{"a pool with a misspelt zone", pool(Allowing(Zone, "us-west2a"))},
		{"a pool whose requirements exclude each other", pool(Allowing(corev1.LabelArchStable, "arm64"))},
		{"a pool whose class is not ready", func(n Naming) cluster {
			c := web()(n)
			c.InstanceTypes = nil
			return c
		}},
		{"a DaemonSet that fits no type", func(n Naming) cluster {
			return Cluster(general(n), DaemonSet("agent"), DaemonSet(n("mounter"), Size("0", "0", "example.com/fuse", "1")), Pod(n("web")))
		}},
		{"a label that no pool sets", func(n Naming) cluster {
			return Cluster(general(n), data(n), Pod(n("web"), Selecting(n("unit"), n("a"))))
		}},
		{"a misspelt key", func(n Naming) cluster { return Cluster(general(n), Pod(n("web"), Selecting("pools", n("general")))) }},
		{"a key with the wrong prefix", web(Selecting("kubernetes.io/instance-type", "m5.large"))},
		{"a managed node group's key", web(Selecting("eks.amazonaws.com/capacityType", "ON_DEMAND"))},
		{"a label of types that no pool allows", web(Selecting(awsv1.Group+"/instance-gpu-name", "a10g"))},
		{"a misspelt value", func(n Naming) cluster {
			return Cluster(general(n), Pool(n("batch")), Pod(n("web"), Selecting("pool", strings.Replace(n("batch"), "at", "ta", 1))))
		}},
		{"a value that no pool offers", func(n Naming) cluster { return Cluster(onlyA(n), Pod(n("web"), Selecting(Zone, C))) }},
		{"selectors that exclude each other", web(Selecting(corev1.LabelInstanceTypeStable, "m5.large"), Selecting(awsv1.Group+"/instance-cpu", "4"))},
		{"a named host", func(n Naming) cluster { return Cluster(general(n), Pod(n("web"), Selecting(Host, n("gone")))) }},
		{"an empty term", web(Requiring(corev1.NodeSelectorTerm{}))},
		{"the taint of the pool that it selects", func(n Naming) cluster {
			return Cluster(general(n), data(n), Pod(n("web"), Selecting("pool", n("data"))))
		}},
		{"the taint of the only pool with the resource", func(n Naming) cluster {
			return Cluster(general(n), Pool(n("accel"), OfTypes("g5.xlarge"), Tainted(GPU, noSchedule)), Pod(n("web"), Size("1", "1Gi", GPU, "1")))
		}},
		{"too much CPU", func(n Naming) cluster {
			return Cluster(general(n), data(n), DaemonSet("agent"), Pod(n("web"), Size("20", "1Gi")))
		}},
		{"too much disk", web(Size("1", "1Gi", "ephemeral-storage", "100Gi"))},
		{"a resource that no type has", web(Size("1", "1Gi", GPU, "1"))},
		{"too many volumes", func(n Naming) cluster {
			names := lo.Times(30, func(i int) string { return fmt.Sprint(n("data"), i) })
			return Cluster(general(n), StorageClass(), lo.Map(names, func(name string, _ int) any { return Claim(name) }), Pod(n("web"), Mounting(names...)))
		}},
		{"a limit", func(n Naming) cluster {
			return Cluster(general(n, Limits("cpu", "3")), Replicas(n("web"), 2, Size("1500m", "1Gi")))
		}},
		{"minValues", func(n Naming) cluster {
			two := karpv1.Requirement{Key: corev1.LabelInstanceTypeStable, Operator: "In", Values: []string{"m5.large", "m5.xlarge"}, MinValues: new(2)}
			return Cluster(general(n, Require(two)), Pod(n("web"), Size("3", "1Gi")))
		}},
		{"a zone without capacity", func(n Naming) cluster {
			c := web(Selecting(Zone, B))(n)
			c.InstanceTypes[Class] = EditOfferings(Types(), func(_ string, offering *catalog.Offering) bool {
				offering.Unavailable = lo.Ternary(offering.Zone == B, "no capacity", "")
				return true
			})
			return c
		}},
		{"a full subnet", func(n Naming) cluster {
			c := Cluster(onlyA(n), VPCCNI(), Pod(n("web")))
			AddSubnet(c, "subnet-0123456789abcdef0", A, 7)
			return c
		}},
		{"a DaemonSet's port", func(n Naming) cluster {
			return Cluster(general(n), DaemonSet(n("proxy"), HostPort(80, "", "")), Pod(n("web"), HostPort(80, "", "")))
		}},
		{"a missing claim", func(n Naming) cluster { return web(Mounting(n("data")))(n) }},
		{"a volume in another zone", func(n Naming) cluster {
			return Cluster(onlyA(n), Bound(Volume(n("data"), Term(Zone, "In", B))), Pod(n("web"), Mounting(n("data"))))
		}},
		{"a volume on a host", func(n Naming) cluster {
			return Cluster(general(n), Bound(Volume(n("data"), Term(Host, "In", n("gone")))), Pod(n("web"), Mounting(n("data"))))
		}},
		{"a volume for one pod", func(n Naming) cluster {
			return Cluster(general(n), Bound(Volume(n("data")), corev1.ReadWriteOncePod), Replicas(n("web"), 2, Mounting(n("data"))))
		}},
		{"a spread key that no pool sets", func(n Naming) cluster { return web(Spread(n("rack")))(n) }},
		{"a misspelt spread key", web(Spread("topology.kubernetes.io/zones"))},
		{"too few domains", func(n Naming) cluster { return Cluster(onlyA(n), Replicas(n("web"), 2, Spread(Zone, MinDomains(2)))) }},
		{"a zone that lags", func(n Naming) cluster {
			return Cluster(onlyA(n), Node(n("other"), data(n), "m5.large", B), Replicas(n("web"), 2, Spread(Zone)))
		}},
		{"affinity to nothing", func(n Naming) cluster { return web(Near(n("db"), Zone))(n) }},
		{"affinity to a full host", func(n Naming) cluster {
			return Cluster(general(n), Node("node", general(n), "m5.large", A), Pod(n("db"), On("node")), Pod(n("web"), Size("3", "1Gi"), Near(n("db"), Host)))
		}},
		{"its own anti-affinity", func(n Naming) cluster { return Cluster(onlyA(n), Replicas(n("web"), 2, Avoiding(n("web"), Zone))) }},
		{"another pod's anti-affinity", func(n Naming) cluster {
			return Cluster(onlyA(n), Node("node", onlyA(n), "m5.large", A), Pod(n("db"), On("node"), Avoiding(n("web"), Zone)), Pod(n("web")))
		}},
		{"preemption", func(n Naming) cluster {
			nominated := func(pod *corev1.Pod) { pod.Status.NominatedNodeName = n("node") }
			return Cluster(general(n), Node(n("node"), general(n), "m5.large", A),
				Pod("old", On(n("node")), Size("1500m", "1Gi"), Terminating), Pod(n("web"), Size("1", "1Gi"), nominated))
		}},
		{"resource claims", web(func(pod *corev1.Pod) { pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} })},
	}
}
