CONTROLLER_GEN = $(PINNED_TOOL) controller-gen
API_PACKAGES := apis/karpenter/v1 apis/karpenter/v1alpha1 apis/aws/v1 apis/autoscaling/v1beta1
CRD_DIR := charts/stowage/crds

# generate-into writes every generated file under the root directory $(1).
define generate-into
$(CONTROLLER_GEN) crd $(API_PACKAGES:%=paths=./%) paths=./apis/autoscaling/internal/v1alpha1 output:crd:dir=$(1)/$(CRD_DIR) \
$(foreach package,$(API_PACKAGES),&& $(CONTROLLER_GEN) object paths=./$(package) output:object:dir=$(1)/$(package))
endef

.PHONY: generate
generate: ## Regenerate the CRDs and deep-copy methods from apis/, then the references
	$(call generate-into,.)
	$(MAKE) generate-docs

.PHONY: generate-docs
generate-docs: ## Regenerate docs/reference and the chart's schema
	go run ./tools/docs

verify: verify-docs

.PHONY: verify-docs
verify-docs: ## Fail if docs/reference or the chart's schema is stale
	go run ./tools/docs -verify

.PHONY: verify-generated
verify-generated: ## Fail if the CRDs or deep-copy methods are stale
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(call generate-into,$$fresh) && { \
		diff -ru $(CRD_DIR) $$fresh/$(CRD_DIR) \
		$(foreach file,$(API_PACKAGES:%=%/zz_generated.deepcopy.go),&& diff -u $(file) $$fresh/$(file)) \
		|| { echo "Generated files are stale: run 'make generate'." >&2; exit 1; }; }
