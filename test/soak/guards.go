package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var errCaught = errors.New("the watcher has caught the missing guard")

// guard is a piece of the product, with the edit that removes it.
type guard struct {
	file, code, without string
	// symptom is in the watcher's complaint.
	symptom string
}

var guards = map[string]guard{
	"budget": {
		file: "pkg/internal/planner/budget/ledger.go",
		code: "max(0, allowed-account.spent)", without: "max(allowed, 1000)",
		symptom: "where its budget allowed",
	},
	"do-not-disrupt": {
		file: "pkg/internal/planner/budget/ledger.go",
		code: `return value == "true"`, without: "return false",
		symptom: "despite karpenter.sh/do-not-disrupt",
	},
	"availability": {
		file: "pkg/internal/planner/budget/workloads.go",
		code: "case r.owed() > 0 && (", without: "case false && (",
		symptom: "unready through evictions",
	},
	"surge": {
		file: "pkg/internal/planner/budget/workloads.go",
		code: "return Verdict{Step: Surge}", without: "return Verdict{}",
		symptom: "lost its last ready endpoint",
	},
	"unfinished": {
		file: "pkg/internal/kube/workload.go",
		code: `safe != "true" && RunsToCompletion(pod)`, without: "false",
		symptom: "before it had finished its Job",
	},
	"instance-end": {
		file: "pkg/internal/controllers/controllers.go",
		code: "e.Cloud.Terminate(ctx, claim.Status.ProviderID)", without: "cloud.ErrNotFound",
		symptom: "was leaked",
	},
}

// removedFrom returns the guard's file, under the repository's root, without the guard.
func (g guard) removedFrom(root string) (string, error) {
	source, err := os.ReadFile(filepath.Join(root, g.file))
	if err == nil && strings.Count(string(source), g.code) != 1 {
		err = fmt.Errorf("%s no longer has %q exactly once; update test/soak/guards.go", g.file, g.code)
	}
	return strings.Replace(string(source), g.code, g.without, 1), err
}

// build compiles a package of the repository at root without the guard, into dir. No
// source file changes.
func (g guard) build(ctx context.Context, root, pkg, dir string) (binary string, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	source, err := g.removedFrom(root)
	if err != nil {
		return "", err
	}
	binary = filepath.Join(dir, "stowage")
	sourcePath, overlayPath := filepath.Join(dir, "unguarded.txt"), filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{g.file: sourcePath}})
	if err := errors.Join(err, os.WriteFile(sourcePath, []byte(source), 0o600), os.WriteFile(overlayPath, overlay, 0o600)); err != nil {
		return "", err
	}
	command := exec.CommandContext(ctx, "go", "build", "-overlay", overlayPath, "-o", binary, pkg)
	command.Dir = root
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s without the guard: %w: %s", pkg, err, output)
	}
	return binary, nil
}

// soakWithout passes only if the watcher notices that a guard is missing.
func soakWithout(ctx context.Context, s settings) (err error) {
	g, known := guards[s.without]
	if !known {
		return fmt.Errorf("--without must be one of %v", slices.Sorted(maps.Keys(guards)))
	}
	if s.binary, err = g.build(ctx, ".", "./cmd/stowage", s.logs); err != nil {
		return err
	}
	defer func() { _ = os.Remove(s.binary) }()
	if err := soak(ctx, s, func(fault error) bool { return strings.Contains(fault.Error(), g.symptom) }); !errors.Is(err, errCaught) {
		return errors.Join(fmt.Errorf("the watcher did not notice that the guard %q was missing", s.without), err)
	}
	say("PASSED: the watcher noticed that the guard %q was missing.", s.without)
	return nil
}
