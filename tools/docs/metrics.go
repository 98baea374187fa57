package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
)

type metric struct {
	name, kind, help string
	// labels is empty if the code computes them. The metric's note then names them.
	labels []string
}

// readMetrics finds the declarations in the packages' source, since a registry
// tells nothing of a metric that has no series yet.
func readMetrics(dirs ...string) ([]metric, error) {
	var metrics []metric
	for _, dir := range dirs {
		paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
		if err != nil || len(paths) == 0 {
			return nil, fmt.Errorf("%s holds no Go file", dir)
		}
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				return nil, err
			}
			for node := range ast.Preorder(file) {
				if m, ok := declared(node); ok {
					metrics = append(metrics, m)
				}
			}
		}
	}
	slices.SortFunc(metrics, func(a, b metric) int { return cmp.Compare(a.name, b.name) })
	return metrics, nil
}

// declared reads a call such as counter("name", "help", "label").
func declared(node ast.Node) (metric, bool) {
	call, ok := node.(*ast.CallExpr)
	if !ok {
		return metric{}, false
	}
	function, ok := call.Fun.(*ast.Ident)
	texts := lo.FilterMap(call.Args, func(argument ast.Expr, _ int) (string, bool) { return text(argument) })
	if !ok || len(texts) < 2 {
		return metric{}, false
	}
	m := metric{name: texts[0], kind: function.Name, help: texts[1], labels: texts[2:]}
	if m.kind == "describe" || m.kind == "gaugeFunc" {
		m.kind = "gauge"
	}
	return m, slices.Contains([]string{"counter", "gauge", "histogram", "summary"}, m.kind)
}

// text reads a string literal, or the name of a metric that each kind has, which is prefix+"...".
func text(expression ast.Expr) (string, bool) {
	switch e := expression.(type) {
	case *ast.BasicLit:
		unquoted, err := strconv.Unquote(e.Value)
		return unquoted, err == nil
	case *ast.BinaryExpr:
		suffix, ok := text(e.Y)
		return "operator_<kind>" + suffix, ok && types.ExprString(e.X) == "prefix"
	default:
		return "", false
	}
}

func metricsPage(metrics []metric, remarks notes) string {
	p := newPage("Metrics", "pkg/internal/telemetry/metrics and pkg/internal/controllers/clustermetrics",
		"The leader serves these at `/metrics`, beside controller-runtime's own. A metric with labels appears with its first series. The chart\n"+
			"has [alerts and a dashboard](../operating.md#monitoring).")
	for _, family := range []struct{ prefix, title string }{
		{"stowage_", "Stowage's own"}, {"karpenter_", "With Karpenter's names and meaning"},
		{"operator_", "For each of the kinds nodeclaim, node, nodepool and ec2nodeclass"}, {"descheduler_", "With the descheduler's names"},
		{"", "Others"},
	} {
		p.heading(family.title)
		p.table("Metric", "Type", "Labels", "Meaning")
		members, others := lo.FilterReject(metrics, func(m metric, _ int) bool { return strings.HasPrefix(m.name, family.prefix) })
		for _, m := range members {
			p.row(code(m.name), m.kind, code(m.labels...), sentences(plain(m.help), remarks.take(m.name)))
		}
		metrics = others
	}
	return p.String()
}
