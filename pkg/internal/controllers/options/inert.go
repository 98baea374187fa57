package options

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// inertMark is the annotation of a flag that has no effect.
const inertMark = "stowage.sh/inert"

// registerInert defines the settings that Karpenter has and Stowage has no use for,
// so that a configuration written for Karpenter needs no edit.
func (o *Options) registerInert(flags *pflag.FlagSet) {
	inert := pflag.NewFlagSet("", pflag.ContinueOnError)
	inert.Bool("eks-control-plane", false, "what is not given of the cluster's details is always read from EKS")
	inert.Bool("ignore-dra-requests", true, "no node is launched for a pod with resource claims")
	inert.Bool("disable-controller-warmup", true, "a standby always keeps its caches full")
	inert.Duration("ami-refresh-interval", time.Minute, "images are looked up every minute")
	inert.Duration("subnet-refresh-interval", time.Minute, "subnets are looked up every minute")
	inert.Int64("cpu-requests", 1000, "planning does not depend on the container's CPU request")
	inert.String("karpenter-service", "", "there is no webhook to serve")
	inert.String("scheduler-config", "", "only a pod's own spread constraints are planned for")
	inert.VisitAll(func(f *pflag.Flag) {
		f.Annotations, f.Usage = map[string][]string{inertMark: {f.Usage}}, "no effect: "+f.Usage
		flags.AddFlag(f)
	})
	flags.Var(&o.awsGates, "aws-feature-gates", "no effect: Stowage has none of these gates")
}

// Ignored returns a sentence for each setting that differs from its default, and
// each feature gate that is on, to no effect. flags are those given to Register.
func (o *Options) Ignored(flags *pflag.FlagSet) (sentences []string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if why := f.Annotations[inertMark]; len(why) > 0 && f.Value.String() != f.DefValue {
			sentences = append(sentences, fmt.Sprintf("%s has no effect: %s", variable(f.Name), why[0]))
		}
	})
	for _, name := range slices.Concat(o.FeatureGates.unknown, o.awsGates) {
		sentences = append(sentences, fmt.Sprintf("The feature gate %s has no effect: Stowage does not have that feature", name))
	}
	return sentences
}

// unknownGates is a flag like FeatureGates that only notes which gates are on.
type unknownGates []string

func (u *unknownGates) Set(text string) error {
	var gates FeatureGates
	err := gates.Set(text)
	*u = gates.unknown
	return err
}

func (u *unknownGates) String() string { return strings.Join(*u, ",") }

func (*unknownGates) Type() string { return "gates" }
