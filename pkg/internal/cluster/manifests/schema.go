package manifests

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/runtime"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	openapi "k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/charts"
)

var poolSchema = sync.OnceValue(func() spec.Schema {
	var crd struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema spec.Schema }
			}
		}
	}
	lo.Must0(yaml.Unmarshal(charts.NodePoolCRD, &crd))
	return crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
})

// checkSchema returns one line that names each field of a pool that its CRD's schema refuses.
func checkSchema(pool *karpv1.NodePool) error {
	own := pool.Spec
	// A file may leave the requirements out, and Go would write that as null.
	own.Template.Spec.Requirements = append([]karpv1.Requirement{}, own.Template.Spec.Requirements...)
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&own)
	if err != nil {
		return err
	}
	found := openapi.NewSchemaValidator(new(poolSchema()), nil, "spec", strfmt.Default).Validate(object).Errors
	if len(found) == 0 {
		return nil
	}
	return errors.New(strings.Join(slices.Sorted(slices.Values(lo.Map(found, describeFault))), ". "))
}

// describeFault adds the value to the library's sentence, which names the field and the rule.
func describeFault(err error, _ int) string {
	fault, typed := errors.AsType[*openapierrors.Validation](err)
	if !typed {
		return err.Error()
	}
	_, rule, _ := strings.Cut(fault.Error(), " in body ")
	if fault.Value == nil {
		return fault.Name + " " + rule
	}
	return fmt.Sprintf("%s is %#v, but %s", fault.Name, fault.Value, rule)
}
