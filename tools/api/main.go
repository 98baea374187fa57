// Command api names each function of the documented Go API, so that `make deadcode`
// counts what they reach as used even if no command calls them.
package main

import (
	"fmt"
	"reflect"
	"runtime"

	"github.com/stowage-sh/stowage/pkg/operator"
	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/pkg/simulator"
)

func main() {
	for _, function := range []any{operator.New, (*operator.Operator).Run, plan.New, simulator.Plan} {
		fmt.Println(runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name())
	}
}
