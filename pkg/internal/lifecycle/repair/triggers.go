package repair

import (
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Trigger is a node condition that calls for a repair once it has lasted.
type Trigger struct {
	Type   corev1.NodeConditionType
	Status corev1.ConditionStatus
	After  time.Duration
}

func (t Trigger) String() string { return fmt.Sprintf("%s=%s:%s", t.Type, t.Status, t.After) }

// defaults are the kubelet's condition and those of the EKS node monitoring agent.
var defaults = Triggers{
	{corev1.NodeReady, corev1.ConditionFalse, 30 * time.Minute},
	{corev1.NodeReady, corev1.ConditionUnknown, 30 * time.Minute},
	{"StorageReady", corev1.ConditionFalse, 30 * time.Minute},
	{"NetworkingReady", corev1.ConditionFalse, 30 * time.Minute},
	{"KernelReady", corev1.ConditionFalse, 30 * time.Minute},
	{"ContainerRuntimeReady", corev1.ConditionFalse, 30 * time.Minute},
	{"AcceleratedHardwareReady", corev1.ConditionFalse, 10 * time.Minute},
}

// Triggers is a flag of the form "KernelDeadlock=True:10m,Ready=Unknown:1h". They
// add to the default triggers, or change their durations.
type Triggers []Trigger

// Set replaces the triggers. After an error, they are unchanged.
func (ts *Triggers) Set(text string) error {
	var parsed Triggers
	for entry := range strings.SplitSeq(text, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		trigger, err := parseTrigger(entry)
		if err != nil {
			return err
		}
		if _, repeated := parsed.find(trigger.Type, trigger.Status); repeated {
			return fmt.Errorf("%s=%s is listed twice; keep one", trigger.Type, trigger.Status)
		}
		parsed = append(parsed, trigger)
	}
	*ts = parsed
	return nil
}

func parseTrigger(entry string) (Trigger, error) {
	name, rest, _ := strings.Cut(entry, "=")
	written, wait, _ := strings.Cut(rest, ":")
	// YAML turns an unquoted True into true.
	status, known := lo.Find([]corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown},
		func(status corev1.ConditionStatus) bool { return strings.EqualFold(string(status), written) })
	after, err := time.ParseDuration(wait)
	if len(validation.IsQualifiedName(name)) > 0 || !known || err != nil || after <= 0 {
		return Trigger{}, fmt.Errorf("%q must be a condition, its status and a duration above 0, such as KernelDeadlock=True:10m", entry)
	}
	trigger := Trigger{Type: corev1.NodeConditionType(name), Status: status, After: after}
	if _, healthIsTrue := defaults.find(trigger.Type, corev1.ConditionFalse); healthIsTrue && status == corev1.ConditionTrue {
		return Trigger{}, fmt.Errorf("%q describes a healthy node; write %s=False", entry, name)
	}
	return trigger, nil
}

func (ts *Triggers) String() string {
	return strings.Join(lo.Map(*ts, func(t Trigger, _ int) string { return t.String() }), ",")
}

// Type names the flag's value in the help.
func (*Triggers) Type() string { return "conditions" }

// Added returns the triggers that do more than change a default's duration.
func (ts *Triggers) Added() Triggers {
	return lo.Reject(*ts, func(t Trigger, _ int) bool {
		_, isDefault := defaults.find(t.Type, t.Status)
		return isDefault
	})
}

func (ts *Triggers) find(kind corev1.NodeConditionType, status corev1.ConditionStatus) (Trigger, bool) {
	return lo.Find(*ts, func(t Trigger) bool { return t.Type == kind && t.Status == status })
}
