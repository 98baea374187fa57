# The charts' own version, which is also the tag that they pull.
CHART_VERSION := $(shell sed -n 's/^appVersion: //p' charts/stowage/Chart.yaml)
TAG ?= $(CHART_VERSION)
# Further flags for `ko build`.
KO_FLAGS ?=

.PHONY: image
image: ## Build the amd64 and arm64 images with ko, and push them as REPOSITORY:TAG
	VERSION='$(VERSION)' KO_DOCKER_REPO="$${REPOSITORY:?name where to push the image, as in make image REPOSITORY=example.com/stowage}" \
		ko build --bare --tags '$(TAG)' $(KO_FLAGS) ./cmd/stowage

.PHONY: charts
charts: ## Package both charts in bin/charts, to pull REPOSITORY:TAG
	@tools/install.sh "$(TOOLS_DIR)" helm
	@: "$${REPOSITORY:?name the image, as in make charts REPOSITORY=example.com/stowage}"
	rm -rf bin/charts && mkdir -p bin/charts && cp -R charts/stowage bin/charts/source
	sed "s|^    repository: .*|    repository: $$REPOSITORY|" charts/stowage/values.yaml > bin/charts/source/values.yaml
	helm package bin/charts/source charts/stowage-crd --version '$(TAG)' --app-version '$(TAG)' --destination bin/charts
	rm -r bin/charts/source
