CATALOG_FILE := $(CURDIR)/pkg/ec2data/ec2.txt

.PHONY: catalog
catalog: ## Regenerate the built-in EC2 catalog
	go -C tools/catalog run . -o "$(CATALOG_FILE)"

.PHONY: verify-catalog
verify-catalog: ## Fail if the built-in EC2 catalog is stale
	go -C tools/catalog run . -verify -o "$(CATALOG_FILE)"
