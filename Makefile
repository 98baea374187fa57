export AWS_EC2_METADATA_DISABLED := true

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := -X github.com/stowage-sh/stowage/pkg/internal/kube/version.Version=$(VERSION)

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST) | sort

.PHONY: build
build: ## Build bin/stowage
	go build -ldflags '$(LDFLAGS)' -o bin/stowage ./cmd/stowage

# The end-to-end suite mostly waits for nodes that boot by the clock, so the others run
# beside it and give way to it.
.PHONY: test test-short-e2e test-suites
test: build tools ## Run the unit, API server and end-to-end suites
	$(MAKE) --no-print-directory --jobs 2 --keep-going test-short-e2e test-suites

test-suites:
	nice go test -race -p 3 -timeout 20m $$(go list ./... | grep -v /test/e2e)

test-short-e2e:
	STOWAGE_BINARY=$(CURDIR)/bin/stowage go test -race -count=1 -timeout 20m ./test/e2e/... -ginkgo.label-filter '!long && !upgrade'

# Go caches no result of a run with Ginkgo's flags, so only the packages that need the filter get it.
tests-matching = $(sort $(dir $(shell grep -rlE --include='*_test.go' '$(1)' ./apis ./cmd ./pkg ./test)))
SERVER_SUITES = $(call tests-matching,RunSpecs.*"server")
MIXED_SUITES = $(filter-out $(SERVER_SUITES),$(call tests-matching,"server"))
PLAIN_SUITES = $(filter-out $(SERVER_SUITES) $(MIXED_SUITES),$(call tests-matching,^func [TFE]))

.PHONY: test-unit
test-unit: ## Run the specs that need no server or other program
	@status=0; go test -vet=off $(PLAIN_SUITES) || status=1; \
	go test -vet=off $(MIXED_SUITES) -ginkgo.label-filter '!server' || status=1; \
	exit $$status

.PHONY: test-replay
test-replay: ## Fail if the replay of examples/timeline.jsonl costs or evicts more than it has
	go test ./pkg/cli -ginkgo.label-filter replay

.PHONY: e2e
e2e: build tools ## Run the long end-to-end specs
	STOWAGE_BINARY=$(CURDIR)/bin/stowage go test -race -count=1 -timeout 60m ./test/e2e/... -ginkgo.label-filter long

.PHONY: test-upgrade
test-upgrade: build tools ## Replace the last release's controller with this one while it is at work
	STOWAGE_BINARY=$(CURDIR)/bin/stowage go test -count=1 -timeout 60m -v ./test/e2e -ginkgo.label-filter upgrade -ginkgo.v -ginkgo.silence-skips

# A cache shared with another checkout reports that one's paths, which no exclusion matches.
.PHONY: lint
lint: export GOLANGCI_LINT_CACHE = $(TOOLS_DIR)/lint-cache
lint: lint-tools deadcode ## Run golangci-lint, go vet and deadcode
	go vet ./...
	golangci-lint run ./...
	go -C tools/catalog vet ./...
	cd tools/catalog && golangci-lint run ./...

# Everything in apis/ is API, and tools/api names the rest of it. deadcode exits with 0 whatever it finds.
.PHONY: deadcode
deadcode: ## Fail on a product function that no binary and no part of the Go API reaches
	@found=$$($(PINNED_TOOL) deadcode -filter '^github.com/stowage-sh/stowage/(cmd|pkg)/' ./cmd/... ./tools/...) && \
		{ [ -z "$$found" ] || { printf '%s\n' "$$found" "Delete these, or move them to a test file. New Go API belongs in tools/api." >&2; exit 1; }; }

.PHONY: verify
verify: verify-generated verify-catalog ## Fail if a generated file or go.mod is stale
	go mod tidy -diff

.PHONY: bench
bench: ## Run the planner's benchmarks
	go test -run '^$$' -bench . -benchtime 3x ./pkg/internal/planner/... ./pkg/internal/cluster/manifests

include tools/make/*.mk
