package chart_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("the schema", func() {
	DescribeTable("refuses an unknown key by name",
		func(ctx context.Context, path, value, key string) {
			Expect(run(ctx, "helm", "template", "stowage", path, "--set", value)).Error().To(MatchError(ContainSubstring("'" + key + "' not allowed")))
		},
		Entry(nil, chart, "settings.clusterName=demo,settings.shadowmode=true", "shadowmode"),
		Entry(nil, chart, "settings.clusterName=demo,settings.pauseDisruptions=true", "pauseDisruptions"),
		Entry(nil, chart, "settings.clusterName=demo,shadowMode=true", "shadowMode"),
		Entry(nil, chart, "settings.clusterName=demo,settings.featureGates.noderepair=true", "noderepair"),
		Entry(nil, chart, "settings.clusterName=demo,controller.image.tags=v1", "tags"),
		Entry(nil, crdChart, "additionalAnnotation.owner=platform", "additionalAnnotation"),
	)

	DescribeTable("admits",
		func(ctx context.Context, path, values string) {
			Expect(run(ctx, "helm", "template", "stowage", path, "--set", values)).To(ContainSubstring("kind:"))
		},
		Entry("what only older releases of Karpenter read", chart, "settings.clusterName=demo,logEncoding=json,logConfig.enabled=false,"+
			"webhook.metrics.port=8001,postInstallHook.image.tag=1.30,settings.assumeRoleARN=role,settings.featureGates.drift=true"),
		Entry("what only newer ones read", chart, "settings.clusterName=demo,settings.enableDRA=true,settings.legacyNodeRepair=true,"+
			"settings.featureGates.podDeletionCostManagement=true,settings.featureGates.terminateFirstDrift=true,settings.awsFeatureGates.nodeClassCEL=true"),
		Entry("any key where the keys are the user's or Kubernetes'", chart, "settings.clusterName=demo,podLabels.tier=system,"+
			"nodeSelector.role=system,podSecurityContext.runAsUser=1,strategy.type=Recreate,controller.resources.limits.cpu=1"),
		Entry("what a parent chart passes down", chart, "settings.clusterName=demo,global.team=platform,enabled=true"),
		Entry("the same and Karpenter's values in the CRD chart", crdChart, "global.team=platform,enabled=true,webhook.enabled=true,additionalAnnotations.owner=platform"),
	)
})
