package manifests

import (
	"errors"
	"fmt"

	"github.com/samber/lo"
)

// report gathers what is wrong with an input.
type report struct {
	errs     []error
	warnings []warning
}

type warning struct{ subject, text string }

func (r *report) fail(subject string, err error) {
	r.errs = append(r.errs, fmt.Errorf("%s: %w", subject, err))
}

func (r *report) warn(subject, text string) {
	r.warnings = append(r.warnings, warning{subject, text})
}

func (r *report) err() error {
	const shown = 20
	if len(r.errs) > shown {
		return errors.Join(append(r.errs[:shown:shown], fmt.Errorf("and %d more faults", len(r.errs)-shown))...)
	}
	return errors.Join(r.errs...)
}

// sentences reports the same remark on many objects once.
func (r *report) sentences() []string {
	return lo.Map(lo.PartitionBy(r.warnings, func(w warning) string { return w.text }), func(same []warning, _ int) string {
		if len(same) > 1 {
			return fmt.Sprintf("%s and %d more: %s", same[0].subject, len(same)-1, same[0].text)
		}
		return same[0].subject + ": " + same[0].text
	})
}
