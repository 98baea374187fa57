package ec2data

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"

	"github.com/samber/lo"
)

// data is made of sections: a blank line, a name in brackets, then rows of
// comma-separated fields. It is generated and the tests decode all of it, so a
// malformed field is a bug and panics.
//
//go:embed ec2.txt
var data string

var sections = sync.OnceValue(func() map[string]string {
	byName := map[string]string{}
	// A checkout may have turned the line endings into CRLF.
	for text := range strings.SplitSeq(strings.ReplaceAll(data, "\r", ""), "\n\n[") {
		if name, body, ok := strings.Cut(text, "]\n"); ok {
			byName[name] = body
		}
	}
	return byName
})

func rows(text string) [][]string {
	var all [][]string
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "#") {
			all = append(all, strings.Split(strings.TrimSuffix(line, "\n"), ","))
		}
	}
	return all
}

var types = sync.OnceValue(func() []*Type {
	var all []*Type
	for _, f := range rows(sections()["types"]) {
		t := &Type{
			Name: f[0], Architecture: f[1], VCPUs: integer(f[2]), MemoryMiB: integer(f[3]),
			CPUManufacturer: f[4], ClockMHz: integer(f[5]), Hypervisor: f[6],
			NetworkMbps: integer(f[7]), EBSMbps: integer(f[8]), EncryptionInTransit: f[9] == "true",
			ENIs: integer(f[10]), IPv4PerENI: integer(f[11]), EFAs: integer(f[12]),
			InstanceStoreGB: integer(f[13]), NVMe: f[14] == "true",
		}
		device := Device{Manufacturer: f[15], Name: f[16], Count: integer(f[17]), MemoryMiB: integer(f[18]), Cores: integer(f[19])}
		if device.Cores > 0 {
			t.Neuron = device
		} else if device.Count > 0 {
			t.GPUs = []Device{device}
		}
		all = append(all, t)
	}
	return all
})

var branchInterfaces = sync.OnceValue(func() map[string]int {
	return lo.SliceToMap(rows(sections()["branch-interfaces"]), func(f []string) (string, int) { return f[0], integer(f[1]) })
})

var regions = sync.OnceValue(func() map[string]func() *Region {
	decoders := map[string]func() *Region{}
	for title, body := range sections() {
		if name, ok := strings.CutPrefix(title, "region "); ok {
			decoders[name] = sync.OnceValue(func() *Region { return decodeRegion(name, rows(body)) })
		}
	}
	return decoders
})

// decodeRegion reads a row of zones (letter:ID), then a row for each type: name,
// on-demand price, spot price and zone letters.
func decodeRegion(name string, rows [][]string) *Region {
	region := &Region{Name: name, Offers: make(map[string]Offer, len(rows))}
	for _, zone := range rows[0] {
		letter, id, _ := strings.Cut(zone, ":")
		region.Zones = append(region.Zones, Zone{Name: name + letter, ID: id})
	}
	for _, f := range rows[1:] {
		offer := Offer{OnDemand: lo.Must(strconv.ParseFloat(f[1], 64)), Spot: lo.Must(strconv.ParseFloat(f[2], 64))}
		for _, zone := range region.Zones {
			if strings.Contains(f[3], zone.Name[len(name):]) {
				offer.Zones = append(offer.Zones, zone)
			}
		}
		region.Offers[f[0]] = offer
	}
	return region
}

func integer(field string) int { return lo.Must(strconv.Atoi(field)) }
