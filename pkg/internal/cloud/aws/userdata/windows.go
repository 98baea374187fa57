package userdata

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var (
	wholeBlock = regexp.MustCompile(`(?is)^\s*<powershell>(.*)</powershell>\s*$`)
	blockTag   = regexp.MustCompile(`(?i)</?powershell>`)
	// PowerShell also ends a string at a typographic quote.
	singleQuote = regexp.MustCompile("['\u2018-\u201b]")
)

// renderWindows writes one block, since the launch agent runs no second one.
func renderWindows(b bootstrap) (string, error) {
	if b.cluster.IPv6() {
		return "", errors.New("EKS runs no Windows node in an IPv6 cluster; use a Linux family")
	}
	dns, err := b.dnsServer()
	if err != nil {
		return "", err
	}
	var script strings.Builder
	own := wholeBlock.ReplaceAllString(strings.TrimPrefix(b.class.Spec.UserData, "\ufeff"), "$1")
	if own = strings.TrimSpace(own); own != "" {
		// The empty line ends a last statement that asks to be continued.
		script.WriteString(own + "\n\n")
	}
	script.WriteString(`& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1"`)
	option := func(name, value string) {
		fmt.Fprintf(&script, " -%s '%s'", name, singleQuote.ReplaceAllString(value, "$0$0"))
	}
	option("EKSClusterName", b.cluster.Name)
	option("APIServerEndpoint", b.cluster.Endpoint)
	option("Base64ClusterCA", b.cluster.CABundle)
	option("ServiceCIDR", b.cluster.ServiceCIDR)
	option("DNSClusterIP", dns)
	option("KubeletExtraArgs", b.withDefaultThresholds(windowsThresholds).kubeletFlags())
	if blockTag.MatchString(script.String()) {
		return "", errors.New("a <powershell> tag inside the script would cut it short; give spec.userData as plain PowerShell")
	}
	return "<powershell>\n" + script.String() + "\n</powershell>\n", nil
}
