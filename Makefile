PREFIX ?= /usr/local
VET_TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 freebsd/amd64

# The last release, which test-release holds the code to.
RELEASE ?= 9356319

# Built on first use, unless they are named.
GOLANGCI_LINT ?= bin/golangci-lint
ACTIONLINT ?= bin/actionlint
APIDIFF ?= bin/apidiff
BUILDKITE_AGENT ?= bin/agent

# The race detector needs a C compiler.
RACE ?= $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v "$$(go env CC)" >/dev/null && echo -race)

.PHONY: build install test test-release test-runners test-tools test-v1 test-vm test-windows lint vet bench soak soak-vm stress fuzz mutate dist check-install clean

build:
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/...

install: build
	install -d $(DESTDIR)$(PREFIX)/bin
	install -m 755 bin/contain bin/contain-mcp $(DESTDIR)$(PREFIX)/bin/

test:
	go test $(RACE) -count=1 $(TESTFLAGS) ./...

# Most of these tests wait rather than work, so many can run at once.
test-release: $(APIDIFF)
	CGO_ENABLED=0 go test -count=1 -vet=off -parallel 8 $(TESTFLAGS) ./integration/release -release $(RELEASE) -apidiff $(abspath $(APIDIFF))

# Not in CI: the agent takes minutes to build. GITLAB_RUNNER and GRADLE are the paths of those, if they are to be tested.
test-runners: $(BUILDKITE_AGENT)
	go test -count=1 -v -timeout 30m $(TESTFLAGS) ./integration/jobs -run 'Buildkite|GitHub|GitLab|Gradle' \
		-buildkite-agent $(abspath $(BUILDKITE_AGENT)) -gitlab-runner '$(abspath $(GITLAB_RUNNER))' -gradle '$(abspath $(GRADLE))'

bin/agent:
	GOBIN=$(CURDIR)/bin CGO_ENABLED=0 go install github.com/buildkite/agent/v3@v3.133.1

test-tools:
	CGO_ENABLED=0 go test -count=1 -v $(TESTFLAGS) ./integration/tools -whole

test-v1:
	integration/vm/suite cgroupv1

test-vm:
	integration/vm/suite

test-windows:
	integration/wine/suite

bin/golangci-lint:
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

bin/apidiff:
	GOBIN=$(CURDIR)/bin CGO_ENABLED=0 go install golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f

bin/actionlint:
	GOBIN=$(CURDIR)/bin go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12

lint: $(GOLANGCI_LINT) $(ACTIONLINT)
	for target in linux/amd64 darwin/arm64 windows/amd64; do \
		echo $$target; CGO_ENABLED=0 GOOS=$${target%/*} GOARCH=$${target#*/} $(GOLANGCI_LINT) run ./... || exit; \
	done
	$(ACTIONLINT)
	shellcheck $$(git grep -l '^#!/usr/bin/env bash')

vet:
	for target in $(VET_TARGETS); do \
		echo $$target; CGO_ENABLED=0 GOOS=$${target%/*} GOARCH=$${target#*/} go vet ./... || exit; \
	done

bench:
	CGO_ENABLED=0 go test -p 1 -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 3s -timeout 30m ./integration/...

# It resumes where the last run with that seed stopped.
SEED ?= 1
soak:
	mkdir -p bin
	CGO_ENABLED=0 go test -count=1 -timeout 0 -v ./integration/soak -whole -workloads $(or $(WORKLOADS),1000000) -brief $(or $(BRIEF),9) -seed $(SEED) -progress $(CURDIR)/bin/soak-$(SEED)

# Runs with --memory, --cpus and --pids, from a service and from a session.
LIMIT_TESTS = gotest integration/systemd -test.run='^Test(Scope(Memory|PIDs|CPUs)|ServiceDelegated)$$'; \
	as-tester gotest integration/systemd -test.run='^TestScope(Memory|PIDs|CPUs)$$'

soak-vm:
	VM_REPEAT=$(or $(ROUNDS),50) VM_TIMEOUT=$(or $(VM_TIMEOUT),150) integration/vm/suite systemd -- "$(subst $$,\$$,$(LIMIT_TESTS))"

stress:
	integration/stress

fuzz:
	integration/fuzz

mutate:
	go test -count=1 -timeout 2h -v ./integration/mutation -mutate

dist:
	packaging/dist

check-install: dist
	packaging/check-install

clean:
	rm -rf bin dist
