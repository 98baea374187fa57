ACCOUNT_SUITE := ./pkg/internal/cloud/aws/account

.PHONY: test-moto
test-moto: ## Run the AWS provider against moto_server on loopback
	@tools/install.sh "$(TOOLS_DIR)" moto_server
	STOWAGE_TEST_ACCOUNT=moto go test -count=1 $(ACCOUNT_SUITE)

# It has no time limit, which would cut the cleanup short. Each of its waits has one.
.PHONY: smoke-aws
smoke-aws: ## Launch and end one instance in your account; needs AWS_REGION, CLUSTER_NAME and NODE_ROLE
	STOWAGE_TEST_ACCOUNT=aws go test -count=1 -timeout 0 -v $(ACCOUNT_SUITE) -ginkgo.v -ginkgo.silence-skips
