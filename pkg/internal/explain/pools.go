package explain

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// Idle says why a pool can launch nothing, or returns "" if it can.
func Idle(source *supply.NodePool) string {
	if source.Problem == "" {
		return ""
	}
	return Shorten(fmt.Sprintf("NodePool %q %s; %s", source.Name, source.Problem, idleFix(source)))
}

func idleFix(source *supply.NodePool) string {
	const general = "fix that pool or add another"
	if source.Static && source.Problem == source.Unusable {
		return "raise its replicas or add another pool"
	} else if source.Unusable != "" && !source.Static {
		return general
	}
	all, cuts := supply.Narrowing(source.Pool)
	at := slices.IndexFunc(cuts, func(cut supply.Cut) bool { return cut.Left.Types == 0 })
	if at < 0 || all.Types == 0 || !strings.Contains(source.Problem, cuts[at].Requirement.Key) {
		return general
	}
	switch cut, unknown := cuts[at], unknownValues(cuts[at]); {
	case len(cut.Known) == 0:
		return "no instance type has that label, so correct or remove the requirement"
	case len(unknown) > 0 && len(unknown) == len(cut.Requirement.Values):
		return valueFix(cut, unknown[0])
	case slices.ContainsFunc(cut.Known, func(value string) bool { return requirements.Allows(cut.Requirement, value, true) }):
		return "its other requirements rule out every type that meets it, so widen one of them"
	default:
		return "widen that requirement"
	}
}

// unknownValues returns the values that a requirement allows and nothing on offer has.
func unknownValues(cut supply.Cut) []string {
	if cut.Requirement.Operator != corev1.NodeSelectorOpIn {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(cut.Requirement.Values), func(value string) bool { return slices.Contains(cut.Known, value) })
}

func valueFix(cut supply.Cut, value string) string {
	// Zones are all a letter apart, so the nearest would be a guess.
	if near := Near(value, cut.Known); near != "" && !cut.OfOffering {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return "its EC2NodeClass offers " + list(cut.Known)
}

// PoolWarnings names the values of a pool's requirements that allow nothing, where
// other values keep the pool in use.
func PoolWarnings(pool string, cuts []supply.Cut) []string {
	var warnings []string
	for _, cut := range cuts {
		// A reserved capacity type is rightly allowed before there is a reservation.
		unknown := slices.DeleteFunc(unknownValues(cut), func(value string) bool { return value == catalog.Reserved })
		if len(unknown) > 0 && cut.Left.Types > 0 {
			warnings = append(warnings, Shorten(fmt.Sprintf("NodePool %q allows %s for %s, which nothing on offer has; %s",
				pool, list(unknown), cut.Requirement.Key, valueFix(cut, unknown[0]))))
		}
	}
	return warnings
}
