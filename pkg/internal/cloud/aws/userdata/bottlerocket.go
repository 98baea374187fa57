package userdata

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
)

// maxDepth is far beyond any real setting. Each table is written with its whole
// path, so the output grows with the square of the depth.
const maxDepth = 16

// bindsByDefault is the first release that knows which directories belong on local disks.
var bindsByDefault = version.MajorMinor(1, 46)

// renderBottlerocket lays the generated settings over the user's, key by key. Only
// the taints are replaced whole, since the plan must know every one.
func renderBottlerocket(b bootstrap) (string, error) {
	document := object{}
	if err := toml.Unmarshal([]byte(strings.TrimPrefix(b.class.Spec.UserData, "\ufeff")), &document); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			err = fmt.Errorf("line %d: %w", line, err)
		}
		return "", fmt.Errorf("spec.userData must be TOML for Bottlerocket: %w", err)
	}
	if depthOf(document) > maxDepth {
		return "", fmt.Errorf("spec.userData nests more than %d tables or lists, which no Bottlerocket setting does; check its keys", maxDepth)
	}
	own := tableAt(document, "settings", "kubernetes", "eviction-hard")
	settings := object{"kubernetes": b.withDefaultThresholds(lo.OmitByKeys(bottlerocketThresholds, lo.Keys(own))).kubernetesSettings()}
	if b.raid0() {
		settings["bootstrap-commands"] = object{"000-mount-instance-storage": b.mountCommand()}
	}
	if err := overlay(document, object{"settings": settings}, ""); err != nil {
		return "", err
	}
	text, err := toml.Marshal(document)
	return string(text), err
}

func (b bootstrap) kubernetesSettings() object {
	// This is no object, so overlay does not merge it.
	taints := map[string][]string{}
	for _, taint := range b.node.Taints {
		taints[taint.Key] = append(taints[taint.Key], taint.Value+":"+string(taint.Effect))
	}
	settings := object{
		"cluster-name": b.cluster.Name, "api-server": b.cluster.Endpoint, "cluster-certificate": b.cluster.CABundle,
		"max-pods": b.node.MaxPods, "node-labels": objectOf(b.node.Labels), "node-taints": taints,
	}
	k := b.kubelet
	if len(k.ClusterDNS) == 1 {
		settings["cluster-dns-ip"] = k.ClusterDNS[0]
	} else if len(k.ClusterDNS) > 1 {
		settings["cluster-dns-ip"] = k.ClusterDNS
	}
	for _, table := range b.tables() {
		if len(table.values) > 0 {
			settings[table.name] = objectOf(table.values)
		}
	}
	return lo.Assign(settings, lo.OmitBy(object{
		"eviction-max-pod-grace-period": k.EvictionMaxPodGracePeriod,
		"cpu-cfs-quota-enforced":        k.CPUCFSQuota,
		// Older releases take these percentages only as strings.
		"image-gc-high-threshold-percent": lo.EmptyableToPtr(textOf(k.ImageGCHighThresholdPercent)),
		"image-gc-low-threshold-percent":  lo.EmptyableToPtr(textOf(k.ImageGCLowThresholdPercent)),
	}, func(_ string, setting any) bool { return lo.IsNil(setting) }))
}

// mountCommand names the directories unless the release is known not to need that.
func (b bootstrap) mountCommand() object {
	bind := []string{"apiclient", "ephemeral-storage", "bind"}
	_, release, _ := nodeclass.Alias(b.class)
	if pinned, err := version.ParseGeneric(release); release != "latest" && (err != nil || pinned.LessThan(bindsByDefault)) {
		bind = append(bind, "--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods")
	}
	return object{"commands": [][]string{{"apiclient", "ephemeral-storage", "init"}, bind}, "mode": "always", "essential": true}
}

// tableAt returns nil if the keys lead to no table.
func tableAt(table object, keys ...string) object {
	for _, key := range keys {
		table, _ = table[key].(object)
	}
	return table
}

func depthOf(value any) int {
	switch value := value.(type) {
	case object:
		return depthOf(lo.Values(value))
	case []any:
		return 1 + lo.Max(lo.Map(value, func(child any, _ int) int { return depthOf(child) }))
	default:
		return 0
	}
}

func objectOf(values map[string]string) object {
	return lo.MapValues(values, func(value, _ string) any { return value })
}

// overlay copies generated into own, and merges the tables that both have.
func overlay(own, generated object, path string) error {
	for _, key := range slices.Sorted(maps.Keys(generated)) {
		table, isTable := generated[key].(object)
		if !isTable || own[key] == nil {
			own[key] = generated[key]
			continue
		}
		ownTable, isTable := own[key].(object)
		if !isTable {
			return fmt.Errorf("spec.userData gives %s a single value or a list; make it a table", path+key)
		}
		if err := overlay(ownTable, table, path+key+"."); err != nil {
			return err
		}
	}
	return nil
}
