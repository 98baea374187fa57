.PHONY: scale
scale: build tools ## Measure the controller on 50 and 500 sandbox nodes, and on the state of 500 and 5,000
	go run ./test/cmd/scale $(SCALE_FLAGS)
