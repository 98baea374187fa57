package plantest

import (
	"os"
	"strconv"
)

// Seeds returns the number of random inputs for a property. STOWAGE_SEEDS raises it.
func Seeds(usual int) int {
	more, _ := strconv.Atoi(os.Getenv("STOWAGE_SEEDS"))
	return max(usual, more)
}
