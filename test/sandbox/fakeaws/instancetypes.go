package fakeaws

import (
	"strconv"

	"github.com/stowage-sh/stowage/pkg/ec2data"
)

type instanceTypeXML struct {
	Name           string   `xml:"instanceType"`
	BareMetal      bool     `xml:"bareMetal"`
	Hypervisor     string   `xml:"hypervisor,omitempty"`
	UsageClasses   []string `xml:"supportedUsageClasses>item"`
	Virtualization string   `xml:"supportedVirtualizationTypes>item"`
	Architecture   string   `xml:"processorInfo>supportedArchitectures>item"`
	Manufacturer   string   `xml:"processorInfo>manufacturer,omitempty"`
	ClockGHz       float64  `xml:"processorInfo>sustainedClockSpeedInGhz,omitempty"`
	Features       []string `xml:"processorInfo>supportedFeatures>item"`
	VCPUs          int      `xml:"vCpuInfo>defaultVCpus"`
	MemoryMiB      int      `xml:"memoryInfo>sizeInMiB"`

	Network  networkXML `xml:"networkInfo"`
	EBS      ebsXML     `xml:"ebsInfo"`
	HasStore bool       `xml:"instanceStorageSupported"`
	Store    *storeXML  `xml:"instanceStorageInfo"`
	GPUs     *gpusXML   `xml:"gpuInfo"`
	Neuron   *neuronXML `xml:"neuronInfo"`
}

type networkXML struct {
	ENIs                int       `xml:"maximumNetworkInterfaces"`
	IPv4PerENI          int       `xml:"ipv4AddressesPerInterface"`
	EncryptionInTransit bool      `xml:"encryptionInTransitSupported"`
	DefaultCard         int       `xml:"defaultNetworkCardIndex"`
	Cards               []cardXML `xml:"networkCards>item"`
	HasEFA              bool      `xml:"efaSupported"`
	EFAs                *int      `xml:"efaInfo>maximumEfaInterfaces"`
}

type cardXML struct {
	Index int     `xml:"networkCardIndex"`
	ENIs  int     `xml:"maximumNetworkInterfaces"`
	Gbps  float64 `xml:"baselineBandwidthInGbps,omitempty"`
}

type ebsXML struct {
	Optimized string `xml:"ebsOptimizedSupport"`
	Mbps      *int   `xml:"ebsOptimizedInfo>maximumBandwidthInMbps"`
}

type storeXML struct {
	TotalGB int    `xml:"totalSizeInGB"`
	NVMe    string `xml:"nvmeSupport"`
}

type gpusXML struct {
	Models []gpuXML `xml:"gpus>item"`
}

type gpuXML struct {
	Name         string `xml:"name"`
	Manufacturer string `xml:"manufacturer"`
	Count        int    `xml:"count"`
	MemoryMiB    int    `xml:"memoryInfo>sizeInMiB"`
}

type neuronXML struct {
	Name      string `xml:"neuronDevices>item>name"`
	Count     int    `xml:"neuronDevices>item>count"`
	Cores     int    `xml:"neuronDevices>item>coreInfo>count"`
	MemoryMiB int    `xml:"neuronDevices>item>memoryInfo>sizeInMiB"`
}

func (m *market) typeXML(t *ec2data.Type) instanceTypeXML {
	out := instanceTypeXML{
		Name: t.Name, BareMetal: t.BareMetal(), Hypervisor: t.Hypervisor, UsageClasses: []string{OnDemand}, Virtualization: "hvm",
		Architecture: t.Architecture, Manufacturer: t.CPUManufacturer, ClockGHz: float64(t.ClockMHz) / 1000,
		VCPUs: t.VCPUs, MemoryMiB: t.MemoryMiB,
		Network: networkXML{ENIs: t.ENIs * t.Cards(), IPv4PerENI: t.IPv4PerENI, EncryptionInTransit: t.EncryptionInTransit},
		EBS:     ebsXML{Optimized: "unsupported"},
	}
	for index := range t.Cards() {
		out.Network.Cards = append(out.Network.Cards, cardXML{index, t.ENIs, float64(t.NetworkMbps) / 1000 / float64(t.Cards())})
	}
	if t.NestedVirtualization {
		out.Features = one("nested-virtualization")
	}
	if m.offers[t.Name].Spot > 0 {
		out.UsageClasses = append(out.UsageClasses, Spot)
	}
	if t.EFAs > 0 {
		out.Network.HasEFA, out.Network.EFAs = true, &t.EFAs
	}
	if t.EBSMbps > 0 {
		out.EBS = ebsXML{"default", &t.EBSMbps}
	}
	if t.InstanceStoreGB > 0 {
		out.HasStore, out.Store = true, &storeXML{t.InstanceStoreGB, "unsupported"}
		if t.NVMe {
			out.Store.NVMe = "required"
		}
	}
	if len(t.GPUs) > 0 {
		out.GPUs = &gpusXML{}
		for _, gpu := range t.GPUs {
			out.GPUs.Models = append(out.GPUs.Models, gpuXML{gpu.Name, gpu.Manufacturer, gpu.Count, gpu.MemoryMiB})
		}
	}
	if device := t.Neuron; device.Count > 0 {
		out.Neuron = &neuronXML{device.Name, device.Count, device.Cores, device.MemoryMiB}
	}
	return out
}

func typeName(t *ec2data.Type) string { return t.Name }

var typeFilters = filterSet[*ec2data.Type]{fields: map[string]func(*ec2data.Type) []string{
	"instance-type":                         func(t *ec2data.Type) []string { return one(t.Name) },
	"bare-metal":                            func(t *ec2data.Type) []string { return one(strconv.FormatBool(t.BareMetal())) },
	"hypervisor":                            func(t *ec2data.Type) []string { return one(t.Hypervisor) },
	"processor-info.supported-architecture": func(t *ec2data.Type) []string { return one(t.Architecture) },
	"supported-virtualization-type":         func(*ec2data.Type) []string { return one("hvm") },
}}

func (c *Cloud) describeInstanceTypes(req request) (any, error) {
	types, err := pick(c.market.types, req.query.list("InstanceType"), typeName, "InvalidInstanceType")
	if err != nil {
		return nil, err
	}
	var result struct {
		Items []instanceTypeXML `xml:"instanceTypeSet>item"`
		Next  string            `xml:"nextToken,omitempty"`
	}
	types, result.Next, err = describe(c, req.query, types, typeFilters, typeName, pageSizes{5, 100})
	for _, t := range types {
		result.Items = append(result.Items, c.market.typeXML(t))
	}
	return result, err
}
