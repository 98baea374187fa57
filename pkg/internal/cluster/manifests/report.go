package manifests

import (
	"errors"
	"fmt"
)

// report gathers what is wrong with an input.
type report struct {
	errs     []error
	warnings []*warning
	byText   map[string]*warning
}

// warning is one remark, and the first of the objects that it applies to.
type warning struct {
	subject, text string
	others        int
}

func (r *report) fail(subject string, err error) {
	r.errs = append(r.errs, fmt.Errorf("%s: %w", subject, err))
}

// warn records a remark. The same remark on many objects is reported once.
func (r *report) warn(subject, text string) {
	if earlier := r.byText[text]; earlier != nil {
		earlier.others++
		return
	}
	if r.byText == nil {
		r.byText = map[string]*warning{}
	}
	r.byText[text] = &warning{subject: subject, text: text}
	r.warnings = append(r.warnings, r.byText[text])
}

func (r *report) err() error {
	const shown = 20
	if len(r.errs) > shown {
		return errors.Join(append(r.errs[:shown:shown], fmt.Errorf("and %d more faults", len(r.errs)-shown))...)
	}
	return errors.Join(r.errs...)
}

func (r *report) sentences() []string {
	sentences := make([]string, len(r.warnings))
	for i, w := range r.warnings {
		if w.others > 0 {
			sentences[i] = fmt.Sprintf("%s and %d more: %s", w.subject, w.others, w.text)
		} else {
			sentences[i] = w.subject + ": " + w.text
		}
	}
	return sentences
}
