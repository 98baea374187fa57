// Package account_test takes the provider through a node's life in an account that
// it knows only by the SDK's settings: a real one, moto's, or the simulated one.
package account_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// target is "aws" or "moto" under their make targets. Nothing else reaches beyond
// the simulated AWS.
var target = os.Getenv("STOWAGE_TEST_ACCOUNT")

func TestAccount(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyPollingInterval(time.Second)
	suite, reporter := GinkgoConfiguration()
	if suite.LabelFilter != "" {
		suite.LabelFilter = "(" + suite.LabelFilter + ") && "
	}
	suite.LabelFilter += lo.CoalesceOrEmpty(target, "simulated")
	suite.GracePeriod = patience // This is how long each cleanup gets after Ctrl-C.
	RunSpecs(t, "account", Label("server"), suite, reporter)
}

// loopbackSettings point the SDK at a local server, and away from the user's account.
func loopbackSettings(url string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + url, "AWS_REGION=us-west-2", "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

func useLoopback(url string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			GinkgoT().Setenv(name, "")
		}
	}
	for _, setting := range loopbackSettings(url) {
		name, value, _ := strings.Cut(setting, "=")
		GinkgoT().Setenv(name, value)
	}
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

func sdkConfig(ctx context.Context) sdk.Config { return must(config.LoadDefaultConfig(ctx)) }

// newClass returns a class with a name of its own, which selects by the discovery tag.
func newClass(cluster, role string, image awsv1.AMISelectorTerm) *awsv1.EC2NodeClass {
	discovery := map[string]string{"karpenter.sh/discovery": cluster}
	return &awsv1.EC2NodeClass{
		ObjectMeta: metav1.ObjectMeta{Name: "stowage-smoke-" + rand.String(8), UID: uuid.NewUUID(), Generation: 1},
		Spec: awsv1.EC2NodeClassSpec{
			Role: role, AMISelectorTerms: []awsv1.AMISelectorTerm{image},
			SubnetSelectorTerms:        []awsv1.SubnetSelectorTerm{{Tags: discovery}},
			SecurityGroupSelectorTerms: []awsv1.SecurityGroupSelectorTerm{{Tags: discovery}},
		},
	}
}

// resolve repeats, since IAM and EC2 take time to agree on a new instance profile.
func resolve(ctx context.Context, provider *aws.Provider, class *awsv1.EC2NodeClass, patience time.Duration) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		g.Expect(provider.ResolveClass(ctx, class)).To(Succeed())
		g.Expect(meta.FindStatusCondition(class.Status.Conditions, awsv1.ConditionValidationSucceeded)).NotTo(BeNil())
		g.Expect(class.Status.Conditions).To(HaveEach(HaveField("Status", metav1.ConditionTrue)))
	}).WithTimeout(patience).Should(Succeed())
}

func newRequest(class *awsv1.EC2NodeClass, offerings ...plan.Offering) cloud.LaunchRequest {
	claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{
		Name: class.Name + "-" + rand.String(5), UID: uuid.NewUUID(), Labels: map[string]string{karpv1.NodePoolLabelKey: class.Name},
	}}
	return cloud.LaunchRequest{Claim: claim, Class: class, Offerings: offerings, Token: string(uuid.NewUUID())}
}
