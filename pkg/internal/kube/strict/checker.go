package strict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// Checker keeps the first fault that a series of checks on fields finds.
type Checker struct{ Err error }

// Require records a fault unless ok. The message should start with the field's path.
func (c *Checker) Require(ok bool, format string, args ...any) {
	if !ok && c.Err == nil {
		c.Err = fmt.Errorf(format, args...)
	}
}

// OneOf requires a value among those allowed, where "" makes it optional.
func OneOf[T ~string](c *Checker, path string, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		names := lo.FilterMap(allowed, func(name T, _ int) (string, bool) { return string(name), name != "" })
		c.Require(false, "%s is %q, but must be one of %s", path, value, strings.Join(names, ", "))
	}
}
