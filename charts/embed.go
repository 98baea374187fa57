// Package charts holds the Helm charts. It is a Go package only so that the commands can
// check manifests against the very CRD that is shipped.
package charts

import _ "embed"

// NodePoolCRD is the CustomResourceDefinition of NodePools, as YAML.
//
//go:embed stowage/crds/karpenter.sh_nodepools.yaml
var NodePoolCRD []byte
