package supply

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

func (s *Supply) addOffers(pool *NodePool, fixed map[string]string, choices []map[string]string, types []rankedType, sales []sale) {
	read := lo.MapToSlice(s.Snapshot.LabelsInUse, func(key string, _ bool) string { return requirements.Normalize(key) })
	slices.Sort(read)

	// Types that agree on every label that pods read share a label set.
	labelSets, labelSetOf := map[string]int{}, make([]int, len(types))
	allocatable := make([]resources.Vector, len(types))
	hardware := make([]catalog.Interfaces, len(types))
	var labelSet []byte
	for k, kind := range types {
		labelSet = labelSet[:0]
		for _, key := range read {
			if value, has := kind.Labels[key]; has {
				labelSet = append(append(labelSet, '='), value...)
			}
			labelSet = append(labelSet, 0)
		}
		if len(kind.Chosen) > 0 {
			labelSet = fmt.Append(labelSet, kind.Chosen, kind.unusual)
		}
		if len(pool.Subnets) > 0 {
			hardware[k] = s.Snapshot.Cloud.Interfaces(kind.Name)
		}
		if _, known := labelSets[string(labelSet)]; !known {
			labelSets[string(labelSet)] = len(labelSets)
		}
		labelSetOf[k], allocatable[k] = labelSets[string(labelSet)], s.Snapshot.Allocatable(kind.Name, kind.Allocatable)
	}

	type identity struct {
		labelSet, choice                int
		zone, capacityType, reservation string
	}
	templates, choiceIDs := map[identity]*Template{}, map[string]int{}
	offers := make([]Offer, 0, len(sales)*len(choices))
	rooms := make(resources.Vector, 0, cap(offers)*len(s.Snapshot.Schema))
	for _, sale := range sales {
		kind, whole := types[sale.kind], allocatable[sale.kind]
		sold := kind.WithOverlays(sale.Offering)
		if sold != kind.InstanceType {
			whole = s.Snapshot.Allocatable(sold.Name, sold.Allocatable)
		}
		for choice, chosen := range choices {
			id := identity{labelSetOf[sale.kind], choice, sale.Zone, sale.CapacityType, sale.Reservation.ID}
			template := templates[id]
			if template == nil {
				labels := sale.Labels(s.Snapshot.Cloud)
				for _, key := range read {
					if value, has := kind.Labels[key]; has {
						labels[key] = value
					}
				}
				maps.Copy(labels, fixed)
				maps.Copy(labels, chosen)
				template = s.addTemplate(pool, labels)
				template.Chosen = lo.Assign(chosen, kind.Chosen, sale.Reservation.Labels(s.Snapshot.Cloud))
				name := fmt.Sprint(template.Chosen)
				choiceIDs[name] = lo.ValueOr(choiceIDs, name, len(choiceIDs))
				template.Choice, template.unusual, templates[id] = choiceIDs[name], kind.unusual, template
				template.Reservation = s.Snapshot.CapacityReservation(sale.Reservation)
			}
			if short := template.overhead.Short(whole); short >= 0 {
				if len(template.Offers) == 0 {
					template.DaemonProblem = s.daemonProblem(template, short)
				}
				continue
			}
			rooms = append(rooms, whole...)
			room := slices.Clip(rooms[len(rooms)-len(template.overhead):])
			room.Sub(template.overhead)
			offers = append(offers, Offer{Offering: sale.Offering, Type: sold, Template: template, Room: room, Specialized: kind.specialized, hardware: hardware[sale.kind]})
			offer := &offers[len(offers)-1]
			template.Offers, pool.Offers = append(template.Offers, offer), append(pool.Offers, offer)
		}
	}
}

// daemonProblem blames the DaemonSet that asks for most of a resource that is short.
func (s *Supply) daemonProblem(template *Template, short int) string {
	set := slices.MaxFunc(template.Daemons, func(a, b *model.Pod) int { return cmp.Compare(a.Class.Requests[short], b.Class.Requests[short]) })
	return fmt.Sprintf("has no instance type with enough %s for DaemonSet %s", s.Snapshot.Schema[short], set.Name)
}

func (s *Supply) addTemplate(pool *NodePool, labels map[string]string) *Template {
	requirements.AddAliases(labels)
	node := s.Snapshot.NewNode(newHost, labels, pool.Object.Spec.Template.Spec.Taints)
	node.Pool = pool.Pool
	template := &Template{
		ID: len(s.Templates), NodePool: pool, Node: node, CapacityType: labels[karpv1.CapacityTypeLabelKey],
		Daemons: s.Snapshot.DaemonSetsOn(node), overhead: make(resources.Vector, len(s.Snapshot.Schema)), Subnets: pool.Subnets[node.Zone()],
	}
	for _, set := range template.Daemons {
		template.addressed += set.Class.Addresses()
		template.overhead.Add(set.Class.Requests)
		if len(set.Class.Counters) > 0 {
			template.countedDaemons = append(template.countedDaemons, set)
		}
	}
	s.Templates = append(s.Templates, template)
	return template
}
