VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BUILD := CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$(VERSION)"
PLATFORMS := linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)
PYTHON_SOURCES := . ../loadtest/split ../spark ../examples/python-workers ../internal/testkit/compat/testdata
VENV := $(CURDIR)/.venv/bin
APIDIFF := golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f
# The commits or tags whose users must be able to upgrade, oldest first.
RELEASES := 29b2316
SEEDS ?= 100000
FUZZTIME ?= 5m

.PHONY: help build test race lint python compat simulate mutants soak memory chaos groupchaos storechaos storebench fuzz bench peers split image manifests rules release

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/shuffled
	$(BUILD) -o bin/shuffled ./cmd/shuffled

test: ## Run the Go tests
	go test ./...

race: ## Run them under the race detector
	go test -race ./...

lint: ## Run gofmt, go vet and golangci-lint on every module, and compile for macOS
	@test -z "$$(gofmt -l .)" || { echo "gofmt would change:"; gofmt -l .; exit 1; }
	go vet ./...
	GOOS=darwin go build -gcflags 'all=-N -l' ./... # unoptimized, which is quicker
	$(GOLANGCI_LINT) run ./...
	set -e; for module in loadtest/peers examples/counter; do (cd $$module; go vet ./...; $(GOLANGCI_LINT) run ./...); done

.venv/installed: python/pyproject.toml python/requirements-dev.txt
	python3 -m venv .venv
	$(VENV)/pip install --quiet --editable "./python[tables,zstd]" --requirement python/requirements-dev.txt
	touch $@

python: .venv/installed ## Lint, type-check and test the Python client (needs openssl)
	cd python && $(VENV)/ruff check $(PYTHON_SOURCES) && $(VENV)/ruff format --check $(PYTHON_SOURCES)
	cd python && $(VENV)/mypy src benchmarks hatch_build.py ../loadtest/split ../examples/python-workers ../internal/testkit/compat/testdata
	cd python && $(VENV)/pytest

compat: .venv/installed ## Check that programs, clients and daemons of earlier releases still work
	GOBIN=$(CURDIR)/bin go install $(APIDIFF)
	go test ./internal/testkit/compat -count 1 -releases '$(RELEASES)' -apidiff $(CURDIR)/bin/apidiff -python $(VENV)/python

simulate: ## Run SEEDS seeds of each simulator: exchanges in memory, and stored ones
	go test ./internal/testkit/sim ./internal/testkit/storesim -run TestSeeds -v -seeds $(SEEDS) -timeout 0

mutants: ## Change the protocol logic in thousands of small ways, and list those that no test notices (flags in ARGS)
	go run ./internal/testkit/mutants $(ARGS) ./internal/exchange/... ./internal/session/... ./internal/group ./internal/batching ./internal/rules

soak: build ## Rerun one exchange name 2,000 times under faults, without run ids and with (flags in ARGS)
	go run ./internal/testkit/soak $(ARGS)
	go run ./internal/testkit/soak --run-ids $(ARGS)

memory: build ## Press a daemon's memory in five ways, and compare its peak with --memory (Linux; flags in ARGS)
	go run ./internal/testkit/membench $(ARGS)

chaos: ## Kill daemons, cut links and then kill consumers too, over 100 million records
	go run ./loadtest --chaos --kills 50 --cuts 500 --records 100000000
	set -e; for layout in "" --tls --unix --sidecar; do \
		go run ./loadtest $$layout --chaos --kills 50 --cuts 500 --records 100000000 --kill-consumers --consumer-kills 20; \
	done

groupchaos: ## Have 200 members join and leave under load; then with members and daemons killed too, and the same for the example
	set -e; for layout in "" "--tls --flips 0" --unix --sidecar; do \
		go run ./loadtest $$layout --members 4 --chaos --joins 200 --member-kills 0 --member-freezes 0 --kills 0 --cuts 0 --stalls 0 --half-open 0; \
		go run ./loadtest $$layout --members 4 --chaos --joins 200 --member-kills 20 --member-freezes 3 --kills 10 --cuts 100 --daemons 2 --member-timeout 1s; \
	done
	go test -C examples/counter -count 1 . -faults 100

storechaos: ## Kill daemons 200 times as they write, commit, read and delete stored exchanges; then with more faults
	go run ./loadtest --store --chaos --kills 200 --cuts 200 --consumers 16 --records 20000000
	set -e; for layout in "--daemons 3 --exchanges 2" "--tls --compression s2" "--unix --partitioner broadcast"; do \
		go run ./loadtest $$layout --store --chaos --kills 48 --cuts 200 --records 5000000 --kill-consumers --consumer-kills 20; \
	done

storebench: ## Compare stored exchanges with a plain file and with memory, then store 30 GB (Linux; flags in ARGS)
	go build -o bin/loadtest ./loadtest
	go run ./loadtest/storebench $(ARGS)

fuzz: ## Run each fuzz target for FUZZTIME
	@set -e; for file in $$(git grep -l '^func Fuzz' -- '*_test.go'); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9]*\).*/\1/p' $$file); do \
			go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s; \
		done; \
	done

bench: ## Run the Go benchmarks
	go test ./... -run '^$$' -bench . -benchmem

peers: ## Compare with Flink, NATS and the relay (needs a JDK and Maven; flags in ARGS)
	go run -C loadtest/peers . $(or $(ARGS),--plot $(CURDIR)/docs/images/peers.svg)

split: build ## Split a 1 GB CSV into 64 files with run, Polars and DuckDB in turn (Linux; flags in ARGS)
	python3 -m venv bin/split-venv
	bin/split-venv/bin/pip install --quiet --requirement loadtest/split/requirements.txt
	bin/split-venv/bin/python loadtest/split/compare.py bin/shuffled $(ARGS)

image: ## Build the image, and load it under a 128 MiB limit (needs podman or Docker)
	deploy/check-image.sh

manifests: ## Check the manifests against a real API server (needs etcd, kube-apiserver and kubectl)
	deploy/check-manifests.sh

rules: ## Test the Prometheus rules (needs promtool)
	promtool check rules deploy/prometheus/rules.yaml
	promtool test rules deploy/prometheus/rules_test.yaml

release: .venv/installed spark-jar ## Build archives, Python wheels, the Spark jar and checksums in dist/
	GOOS=darwin go vet ./...
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		name=shuffled_$(VERSION)_$$platform; echo dist/$$name.tar.gz; \
		GOOS=$${platform%_*} GOARCH=$${platform#*_} $(BUILD) -o dist/$$name/shuffled ./cmd/shuffled; \
		git archive HEAD README.md CONTRIBUTING.md docs deploy examples | tar -x -C dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
		(cd python && SHUFFLED_WHEEL_PLATFORM=$$platform SHUFFLED_WHEEL_VERSION=$(VERSION) $(VENV)/hatchling build -t wheel -d ../dist); \
	done
	cp spark/target/shuffled-spark.jar dist
	cd dist && shasum -a 256 *.tar.gz *.whl *.jar > SHA256SUMS

include spark/spark.mk
