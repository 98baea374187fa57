# `make tools` gathers every program in one directory, because envtest looks in
# only one. A caller's own KUBEBUILDER_ASSETS moves onto PATH, where the script
# finds it first.
TOOLS_DIR := $(CURDIR)/.tools
export PATH := $(TOOLS_DIR)/bin:$(if $(KUBEBUILDER_ASSETS),$(KUBEBUILDER_ASSETS):)$(PATH)
override KUBEBUILDER_ASSETS := $(TOOLS_DIR)/bin
export KUBEBUILDER_ASSETS

# Tools written in Go are pinned in a module of their own, so that their dependencies
# stay out of the main one.
PINNED_TOOL := go tool -modfile=tools/pinned/go.mod

.PHONY: tools
tools: ## Find or install etcd, Kubernetes, Helm and promtool in .tools/
	@tools/install.sh "$(TOOLS_DIR)" etcd kube-apiserver kube-controller-manager kube-scheduler kubectl helm promtool

.PHONY: lint-tools
lint-tools: ## Find or install golangci-lint in .tools/
	@tools/install.sh "$(TOOLS_DIR)" golangci-lint
