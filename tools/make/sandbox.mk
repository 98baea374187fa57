# Flags for the sandbox binary; `bin/sandbox --help` lists them.
SANDBOX_FLAGS ?=

.PHONY: sandbox-binary
sandbox-binary: build tools
	go build -o bin/sandbox ./test/cmd/sandbox

.PHONY: demo
demo: sandbox-binary ## Provision nodes for examples/ in the sandbox, scale down, and show the saving
	@exec bin/sandbox demo $(SANDBOX_FLAGS)

.PHONY: sandbox
sandbox: sandbox-binary ## Keep a sandbox up until Ctrl-C, and print its kubeconfig
	@exec bin/sandbox up $(SANDBOX_FLAGS)

.PHONY: sandbox-run
sandbox-run: sandbox-binary ## Run WORKLOAD=file in the sandbox, and compare its cost with the plan's
	@exec bin/sandbox run $(SANDBOX_FLAGS) -- "$${WORKLOAD:?name a manifest file or directory, as in make sandbox-run WORKLOAD=examples}"

.PHONY: sandbox-settle
sandbox-settle: sandbox-binary ## Run WORKLOAD=file in the sandbox, halve it, and check the consolidation
	@exec bin/sandbox settle $(SANDBOX_FLAGS) -- "$${WORKLOAD:?name a manifest file or directory, as in make sandbox-settle WORKLOAD=examples}"

.PHONY: sandbox-play
sandbox-play: sandbox-binary ## Play TIMELINE=file in the sandbox, record it, and compare it with its replay
	@exec bin/sandbox play $(SANDBOX_FLAGS) -- "$${TIMELINE:?name a timeline, as in make sandbox-play TIMELINE=rush.jsonl}"
