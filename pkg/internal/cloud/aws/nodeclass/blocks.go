package nodeclass

import (
	"strings"
	"time"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
)

// CapacityBlock is the type of a reservation whose instances EC2 ends along with it.
const CapacityBlock = "capacity-block"

// drainAllowance is the time that a block's nodes have to drain.
const drainAllowance = 10 * time.Minute

// BlockClosing reports whether a reservation is a capacity block whose nodes must
// leave. EC2 starts to terminate them 30 minutes before its end, or 60 for UltraServers.
func BlockClosing(r awsv1.CapacityReservation, now time.Time) bool {
	if r.ReservationType != CapacityBlock || r.EndTime == nil {
		return false
	}
	lead := 30 * time.Minute
	if family, _, _ := strings.Cut(r.InstanceType, "."); strings.Contains(family, "-gb") || strings.HasPrefix(family, "trn") && strings.HasSuffix(family, "u") {
		lead = time.Hour
	}
	return !now.Before(r.EndTime.Add(-lead - drainAllowance))
}
