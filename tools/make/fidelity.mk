# The seed of the first cluster. Each further cluster takes the next number.
FIDELITY_SEED ?= 1

.PHONY: fidelity
fidelity: tools ## Compare the simulator and its plans with a running kube-scheduler
	go test -count=1 -v -timeout 60m ./pkg/internal/scheduling/fidelity -full -seed $(FIDELITY_SEED)
