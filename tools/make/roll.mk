ROLL_NODES ?= 30
# Further flags; `bin/roll --help` lists them.
ROLL_FLAGS ?=

.PHONY: roll-binary
roll-binary: tools
	go build -o bin/roll ./test/roll

.PHONY: roll
roll: build roll-binary ## Drift a pool of ROLL_NODES nodes with slow pods, and fail if a workload notices
	@exec bin/roll --nodes $(ROLL_NODES) $(ROLL_FLAGS)

# The upgrade test names the release's commit, and builds it in the same directory.
.PHONY: roll-released
roll-released: roll-binary ## Run the roll with the last release's controller and chart
	rm -rf bin/released && mkdir -p bin/released
	git archive -o bin/released/source.tar "$$(sed -n 's/^const releasedCommit = "\(.*\)"$$/\1/p' test/e2e/upgrade_test.go)"
	tar -x -f bin/released/source.tar -C bin/released
	go -C bin/released build -buildvcs=false -o stowage ./cmd/stowage
	@exec bin/roll --binary bin/released/stowage --chart bin/released/charts/stowage --nodes $(ROLL_NODES) $(ROLL_FLAGS)
