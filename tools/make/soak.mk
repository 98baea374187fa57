SOAK_LENGTH ?= 30m
SOAK_SETTLE ?= 20m
SOAK_SEED ?= 1
SOAK_GUARDS ?= budget do-not-disrupt availability surge unfinished instance-end

.PHONY: soak-binary
soak-binary: tools
	go build -o bin/soak ./test/soak

.PHONY: soak
soak: build soak-binary ## Inject faults under churn for SOAK_LENGTH, and fail on any broken promise
	@exec bin/soak --length $(SOAK_LENGTH) --settle $(SOAK_SETTLE) --seed $(SOAK_SEED)

.PHONY: soak-guards
soak-guards: soak-binary ## Remove each of SOAK_GUARDS from the controller, and fail unless the soak notices
	@for guard in $(SOAK_GUARDS); do bin/soak --without $$guard --length 10m --settle 30s --seed $(SOAK_SEED) || exit; done
