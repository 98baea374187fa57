// Docs generates the references in docs/reference and the chart's schema from the
// code. Run it from the repository's root.
package main

import (
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sigs.k8s.io/yaml"
)

const chartDir = "charts/stowage"

//go:embed notes.yaml
var notesFile []byte

func main() {
	verify := flag.Bool("verify", false, "write nothing, and fail if a file is stale")
	flag.Parse()
	if err := run(*verify); err != nil {
		fmt.Fprintln(os.Stderr, "docs:", err)
		os.Exit(1)
	}
}

func run(verify bool) error {
	files, err := generate()
	if err != nil {
		return err
	}
	var errs []error
	for _, path := range slices.Sorted(maps.Keys(files)) {
		switch old, _ := os.ReadFile(path); { // A missing file is a stale one.
		case string(old) == files[path]:
		case verify:
			errs = append(errs, fmt.Errorf("%s is stale: run 'make generate-docs'", path))
		default:
			errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(files[path]), 0o600))
		}
	}
	return errors.Join(errs...)
}

// generate returns the content of each file by its path.
func generate() (map[string]string, error) {
	var remarks notes
	if err := yaml.UnmarshalStrict(notesFile, &remarks); err != nil {
		return nil, fmt.Errorf("notes.yaml: %w", err)
	}
	values, err := readValues(filepath.Join(chartDir, "values.yaml"))
	if err != nil {
		return nil, err
	}
	settings, err := readSettings(values)
	if err != nil {
		return nil, err
	}
	metrics, err := readMetrics("pkg/internal/telemetry/metrics", "pkg/internal/controllers/clustermetrics")
	if err != nil {
		return nil, err
	}
	kinds, err := readKinds(filepath.Join(chartDir, "crds"))
	if err != nil {
		return nil, err
	}
	schema, schemaErr := indented(values.schema())
	known, knownErr := indented(values.known())
	files := map[string]string{
		"docs/reference/settings.md":          settingsPage(settings, remarks),
		"docs/reference/metrics.md":           metricsPage(metrics, remarks),
		"docs/reference/api.md":               apiPage(kinds),
		"docs/reference/values.md":            valuesPage(values),
		chartDir + "/values.schema.json":      schema,
		chartDir + "/files/known-values.json": known,
	}
	for name := range remarks {
		return nil, fmt.Errorf("tools/docs/notes.yaml has a note on %s, which is no setting or metric", name)
	}
	return files, errors.Join(schemaErr, knownErr)
}

// notes hold what the manual adds to the code's own words, by variable or metric.
type notes map[string]string

// take returns a note and forgets it, so that those of nothing are left over.
func (n notes) take(name string) string {
	defer delete(n, name)
	return n[name]
}
