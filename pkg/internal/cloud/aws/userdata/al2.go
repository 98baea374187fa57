package userdata

import (
	"fmt"
	"strings"
)

// renderAL2 runs the image's bootstrap script after the user's parts, so that those
// can prepare the machine.
func renderAL2(b bootstrap) (string, error) {
	parts, err := splitParts(b.class.Spec.UserData, scriptType)
	if err != nil {
		return "", err
	}
	dns, err := b.dnsServer()
	if err != nil {
		return "", err
	}
	var script strings.Builder
	script.WriteString("#!/bin/bash\n/etc/eks/bootstrap.sh " + shellQuote(b.cluster.Name))
	option := func(name, value string) { fmt.Fprintf(&script, " \\\n  --%s %s", name, shellQuote(value)) }
	option("apiserver-endpoint", b.cluster.Endpoint)
	option("b64-cluster-ca", b.cluster.CABundle)
	option("dns-cluster-ip", dns)
	if b.cluster.IPv6() {
		option("ip-family", "ipv6")
		option("service-ipv6-cidr", b.cluster.ServiceCIDR)
	}
	if b.raid0() {
		option("local-disks", "raid0")
	}
	option("use-max-pods", "false")
	option("kubelet-extra-args", b.withDefaultThresholds(al2Thresholds).kubeletFlags())
	return joinParts(append(parts, newPart(scriptType, script.String()+"\n"))), nil
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
