package options_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"github.com/spf13/pflag"

	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
)

func load(environment map[string]string, args string) (*options.Options, error) {
	var settings options.Options
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	settings.Register(flags)
	Expect(flags.Parse(strings.Fields(args))).To(Succeed())
	if err := options.ApplyEnvironment(flags, func(name string) string { return environment[name] }); err != nil {
		return nil, err
	}
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	return &settings, nil
}

var _ = It("prefers a flag to a variable, and a variable to the default", func() {
	Expect(load(map[string]string{"CLUSTER_NAME": "a", "BATCH_IDLE_DURATION": "3s", "METRICS_PORT": ""}, "--cluster-name b")).To(And(
		HaveField("ClusterName", "b"), HaveField("BatchIdleDuration", 3*time.Second), HaveField("MetricsPort", 8080)))
})

var _ = It("needs the cluster's name", func() {
	Expect(load(nil, "")).Error().To(MatchError(ContainSubstring("--cluster-name (CLUSTER_NAME) must be set")))
})

var _ = DescribeTable("a bad setting is named with its fix",
	func(name, value, fix string) {
		Expect(load(map[string]string{name: value}, "--cluster-name a")).Error().To(MatchError(And(ContainSubstring(name), ContainSubstring(fix))))
	},
	Entry(nil, "BATCH_MAX_DURATION", "10", "like the default, 10s"),
	Entry(nil, "VM_MEMORY_OVERHEAD_PERCENT", "7.5", "such as 0.075"),
	Entry(nil, "PREFERENCE_POLICY", "ignore", "Respect, Ignore"),
	Entry(nil, "CLUSTER_ENDPOINT", "api.example", "https://"),
	Entry(nil, "BIND_ADDRESS", "127.0.0.1:80", "without a port"),
	Entry(nil, "METRICS_PORT", "70000", "65535"),
	Entry(nil, "MIN_SAVING", "-1", "0 or more dollars"),
	Entry(nil, "MIN_SAVING", "NaN", "0 or more dollars"),
	Entry(nil, "MIN_SAVING", "Inf", "0 or more dollars"),
	Entry(nil, "EVICTION_COST", "-1h", "0s or more"),
	Entry(nil, "EXPIRY_GRACE_PERIOD", "-1h", "0s or more"),
	Entry(nil, "DESCHEDULER_POLICY", "/policy-dir/policy.yaml", "name of a ConfigMap"),
	Entry(nil, "DESCHEDULING_INTERVAL", "0s", "such as 5m"),
	Entry(nil, "NODE_REPAIR_CONDITIONS", "KernelDeadlock", "such as KernelDeadlock=True:10m"),
	Entry(nil, "FEATURE_GATES", "SpotToSpotConsolidation", "SpotToSpotConsolidation=false"),
)

var _ = DescribeTable("the planners get their settings",
	func(environment map[string]string, want disrupt.Options) {
		settings, err := load(environment, "--cluster-name a")
		Expect(err).NotTo(HaveOccurred())
		Expect(settings.Disruption()).To(Equal(want))
	},
	Entry("by default", nil, disrupt.Options{
		Options: provision.Options{RolloutWait: 105 * time.Second}, EvictionCost: 42 * time.Minute, MinSaving: 0.01, ExpiryGrace: 72 * time.Hour, ClaimsOnly: true,
	}),
	Entry("from variables", map[string]string{
		"MIN_SAVING": "0", "EVICTION_COST": "0s", "EXPIRY_GRACE_PERIOD": "1h", "PREFERENCE_POLICY": "Ignore", "MIN_VALUES_POLICY": "BestEffort",
		"FEATURE_GATES": "ReservedCapacity=true, SpotToSpotConsolidation = true,NodeRepair=false,",
	}, disrupt.Options{Options: provision.Options{IgnorePreferences: true, BestEffortMinValues: true}, SpotToSpot: true, ExpiryGrace: time.Hour, ClaimsOnly: true}),
)

var _ = DescribeTable("Karpenter's settings are accepted, and those without effect are named",
	func(environment map[string]string, ignored ...string) {
		var settings options.Options
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		settings.Register(flags)
		for name := range environment {
			Expect(flags.Lookup(strings.ToLower(strings.ReplaceAll(name, "_", "-")))).NotTo(BeNil(), name)
		}
		Expect(options.ApplyEnvironment(flags, func(name string) string { return environment[name] })).To(Succeed())
		Expect(settings.Ignored(flags)).To(ConsistOf(lo.Map(ignored, func(name string, _ int) OmegaMatcher { return ContainSubstring(name + " has no effect") })))
	},
	Entry("at Karpenter's defaults", map[string]string{
		"CLUSTER_NAME": "a", "CLUSTER_ENDPOINT": "", "CLUSTER_CA_BUNDLE": "", "INTERRUPTION_QUEUE": "", "LEADER_ELECTION_NAMESPACE": "",
		"KARPENTER_SERVICE": "", "SCHEDULER_CONFIG": "", "ISOLATED_VPC": "false", "EKS_CONTROL_PLANE": "false", "ENABLE_ZONAL_SHIFT": "false",
		"ENABLE_PROFILING": "false", "DISABLE_DRY_RUN": "false", "DISABLE_LEADER_ELECTION": "false", "DISABLE_CLUSTER_STATE_OBSERVABILITY": "false",
		"IGNORE_DRA_REQUESTS": "true", "DISABLE_CONTROLLER_WARMUP": "true", "BATCH_IDLE_DURATION": "1s", "BATCH_MAX_DURATION": "10s",
		"PREFERENCE_POLICY": "Respect", "MIN_VALUES_POLICY": "Strict", "VM_MEMORY_OVERHEAD_PERCENT": "0.075", "RESERVED_ENIS": "0",
		"AMI_REFRESH_INTERVAL": "1m", "SUBNET_REFRESH_INTERVAL": "1m", "METRICS_PORT": "8080", "HEALTH_PROBE_PORT": "8081",
		"KUBE_CLIENT_QPS": "200", "KUBE_CLIENT_BURST": "300", "LOG_LEVEL": "info", "LOG_OUTPUT_PATHS": "stdout", "LOG_ERROR_OUTPUT_PATHS": "stderr",
		"MEMORY_LIMIT": "-1", "CPU_REQUESTS": "1000", "LEADER_ELECTION_NAME": "karpenter-leader-election", "AWS_FEATURE_GATES": "NodeClassCEL=false",
		"FEATURE_GATES": "ReservedCapacity=true,SpotToSpotConsolidation=false,NodeRepair=false,NodeOverlay=false,StaticCapacity=false,CapacityBuffer=false",
	}),
	Entry("when they are changed", map[string]string{
		"IGNORE_DRA_REQUESTS": "false", "AMI_REFRESH_INTERVAL": "1h", "AWS_FEATURE_GATES": "NodeClassCEL=true",
		"FEATURE_GATES": "Novel=true,NodeRepair=true,Novel=true,Other=true,Other=false,NodeOverlay=true,StaticCapacity=true,CapacityBuffer=true",
	}, "IGNORE_DRA_REQUESTS", "AMI_REFRESH_INTERVAL", "NodeClassCEL", "Novel"),
)

func FuzzFeatureGates(f *testing.F) {
	for _, seed := range []string{"", "SpotToSpotConsolidation=true", "Other=true", "SpotToSpotConsolidation=1,=,", " , "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var gates options.FeatureGates
		err := gates.Set(text)
		if gates.SpotToSpotConsolidation && (err != nil || !strings.Contains(text, "SpotToSpotConsolidation")) {
			t.Errorf("%q opened the gate, with the error %v", text, err)
		}
	})
}
