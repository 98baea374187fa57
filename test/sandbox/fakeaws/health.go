package fakeaws

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
)

// healthState is what status checks and the Application Recovery Controller report.
// Its zero value is ready for use.
type healthState struct {
	impairments []*impairment
	events      []*scheduledEvent
	shifts      []*ZonalShift
}

// Check is one of EC2's status checks.
type Check string

// The checks, as DescribeInstanceStatus's filters name them.
const (
	InstanceCheck Check = "instance-status"
	SystemCheck   Check = "system-status"
	VolumeCheck   Check = "attached-ebs-status"
)

type impairment struct {
	instanceID string
	check      Check
	since      time.Time
}

type scheduledEvent struct {
	instanceID  string
	Code        string    `xml:"code"`
	Description string    `xml:"description"`
	NotBefore   time.Time `xml:"notBefore"`
}

// Impair makes a status check of an instance fail, as it has for that long.
func (c *Cloud) Impair(instanceID string, check Check, age time.Duration) (undo func()) {
	return inject(c, &c.health.impairments, &impairment{instanceID, check, c.now().Add(-age)})
}

// ScheduleEvent lists maintenance, such as "instance-retirement", for an instance, in two weeks.
// EC2 starts the description of a past event with "[Completed]" or "[Canceled]".
func (c *Cloud) ScheduleEvent(instanceID, code, description string) (undo func()) {
	return inject(c, &c.health.events, &scheduledEvent{instanceID, code, description, c.now().Add(14 * 24 * time.Hour)})
}

type checkXML struct {
	Status string `xml:"status"`
	Name   string `xml:"details>item>name"`
	Result string `xml:"details>item>status"`
	Since  string `xml:"details>item>impairedSince,omitempty"`
}

type statusXML struct {
	ID       string            `xml:"instanceId"`
	Zone     string            `xml:"availabilityZone"`
	State    stateXML          `xml:"instanceState"`
	Instance checkXML          `xml:"instanceStatus"`
	System   checkXML          `xml:"systemStatus"`
	Volumes  checkXML          `xml:"attachedEbsStatus"`
	Events   []*scheduledEvent `xml:"eventsSet>item"`
}

func (c *Cloud) checkOf(instanceID string, check Check) checkXML {
	for _, i := range c.health.impairments {
		if i.instanceID == instanceID && i.check == check {
			return checkXML{"impaired", "reachability", "failed", timestamp(i.since)}
		}
	}
	return checkXML{Status: "ok", Name: "reachability", Result: "passed"}
}

var statusFilters = filterSet[statusXML]{fields: map[string]func(statusXML) []string{
	"instance-status.status":     func(s statusXML) []string { return one(s.Instance.Status) },
	"system-status.status":       func(s statusXML) []string { return one(s.System.Status) },
	"attached-ebs-status.status": func(s statusXML) []string { return one(s.Volumes.Status) },
	"event.code": func(s statusXML) []string {
		return lo.Map(s.Events, func(e *scheduledEvent, _ int) string { return e.Code })
	},
}}

func (c *Cloud) describeInstanceStatus(req request) (any, error) {
	instances, err := pick(c.visibleInstances(), req.query.list("InstanceId"), instanceID, "InvalidInstanceID.NotFound")
	if err != nil {
		return nil, err
	}
	var statuses []statusXML
	for _, i := range instances {
		if state := i.stateAt(c.now()); state == Running || req.query.flag("IncludeAllInstances") {
			statuses = append(statuses, statusXML{
				i.ID, i.Zone, state.xml(), c.checkOf(i.ID, InstanceCheck), c.checkOf(i.ID, SystemCheck), c.checkOf(i.ID, VolumeCheck),
				slices.DeleteFunc(slices.Clone(c.health.events), func(e *scheduledEvent) bool { return e.instanceID != i.ID }),
			})
		}
	}
	var result struct {
		Items []statusXML `xml:"instanceStatusSet>item"`
		Next  string      `xml:"nextToken,omitempty"`
	}
	result.Items, result.Next, err = describe(c, req.query, statuses, statusFilters, func(s statusXML) string { return s.ID }, pageSizes{5, 1000})
	return result, err
}

// ZonalShift moves the cluster's traffic away from a zone.
type ZonalShift struct {
	// Zone is a name, such as "us-west-2a".
	Zone string
	// Expires is zero for an autoshift, which AWS starts and ends.
	Expires time.Time
	// Overridden is set if another shift takes precedence.
	Overridden bool
}

// ShiftAway starts a zonal shift. Unlike EKS, it cordons no node.
func (c *Cloud) ShiftAway(shift ZonalShift) (undo func()) {
	return inject(c, &c.health.shifts, &shift)
}

func (c *Cloud) getManagedResource(req request) (any, error) {
	if req.path != regionalARN("eks", "cluster/"+c.options.ClusterName) {
		return nil, errorf("ResourceNotFoundException", "%s is not a managed resource.", req.path).withStatus(http.StatusNotFound)
	}
	manual, automatic := []any{}, []any{}
	for _, shift := range c.health.shifts {
		item := map[string]any{"awayFrom": zoneID(shift.Zone), "appliedStatus": lo.Ternary(shift.Overridden, "NOT_APPLIED", "APPLIED")}
		if shift.Expires.IsZero() {
			automatic = append(automatic, item)
		} else if c.now().Before(shift.Expires) {
			item["expiryTime"] = shift.Expires.Unix()
			manual = append(manual, item)
		}
	}
	return map[string]any{"arn": req.path, "zonalShifts": manual, "autoshifts": automatic}, nil
}

// shiftREST names the action by method and path.
type shiftREST struct{ awsJSON }

func (shiftREST) decode(r *http.Request, _ []byte) (request, error) {
	if arn, found := strings.CutPrefix(r.URL.Path, "/managedresources/"); found && r.Method == http.MethodGet {
		return request{action: "GetManagedResource", path: arn}, nil
	}
	return request{action: r.Method + " " + r.URL.Path}, nil
}
