SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
.DELETE_ON_ERROR:
.PHONY: demo test test-node conformance lint bench build image generate can-run-node host example guests test-guests wasm-target

# Build output and fetched tools live outside the checkout, so that a fresh clone starts warm.
export TRIMTAB_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/trimtab
export CARGO_TARGET_DIR ?= $(TRIMTAB_CACHE)/target

TRIMTAB := $(CARGO_TARGET_DIR)/debug/trimtab
GUESTS := $(CARGO_TARGET_DIR)/guests
WASM := $(CARGO_TARGET_DIR)/wasm32-wasip2/guest
BUILD_GUEST := cargo build --locked --target wasm32-wasip2 --profile guest
TEST := cargo test --locked --workspace --no-fail-fast --
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SCRIPTS := .ci/run deploy/image deploy/render deploy/runner/unpack tests/demo $(wildcard tests/cluster/*)

demo: host example
	@tests/demo "$(TRIMTAB)" "$(GUESTS)"

# `make test ONLY=swap` runs the tests whose names contain "swap". The test of scale takes all the
# machine has, so it runs alone. The others mostly wait.
export RUST_TEST_THREADS ?= 4
test: host test-guests
	bin=$$(tests/cluster/binaries); tools=$$(tests/cluster/tools cosign docker-registry helm lua oras promtool); \
	export PATH="$$bin:$$tools:$$PATH"; \
	$(TEST) --skip node:: --skip conformance:: $(or $(ONLY),--skip scale::; $(TEST) scale::)

# The image holds the debug build, which spares a second build of everything. `IMAGE=` names
# another, such as the result of `make image`.
IMAGE ?= $(CARGO_TARGET_DIR)/images/trimtab:$(VERSION)
RUNNER := $(CARGO_TARGET_DIR)/images/trimtab-runner
ON_NODE := TRIMTAB_RUNNER_IMAGE="$(abspath $(RUNNER)):$(VERSION)" tests/cluster/with-node
test-node: can-run-node host guests $(RUNNER)/index.json
	cargo test --locked --workspace --no-run
	$(ON_NODE) $(TEST) node:: --skip node::chart
	bin=$$(tests/cluster/tools helm umoci); export PATH="$$bin:$$PATH"; \
	$(if $(filter file,$(origin IMAGE)),deploy/image "$(TRIMTAB)" "$(IMAGE)";) \
	BARE=1 TRIMTAB_IMAGE="$(abspath $(IMAGE))" $(ON_NODE) $(TEST) node::chart

# Runs other projects' own examples and cases, which DATA holds: see docs/development.md.
DATA ?= ../shared/data
conformance: can-run-node host guests $(RUNNER)/index.json
	@test -d "$(DATA)/ansibleee" || { echo "error: $(DATA) has no folder ansibleee; pass DATA=FOLDER" >&2; exit 1; }
	cargo test --locked --workspace --no-run
	TRIMTAB_DATA="$(abspath $(DATA))" $(ON_NODE) $(TEST) conformance:: ansible::scenarios::

$(RUNNER)/index.json: deploy/image deploy/runner/unpack deploy/runner/entrypoint.py Cargo.toml
	bin=$$(tests/cluster/tools umoci); PATH="$$bin:$$PATH" deploy/image --runner "$(RUNNER):$(VERSION)"

can-run-node:
	@tests/cluster/with-node --check

# The host is the release build. The program that measures it need not be. `ONLY=soak` picks one.
bench: build test-guests
	bin=$$(tests/cluster/binaries); PATH="$$bin:$$PATH" TRIMTAB="$(CURDIR)/dist/trimtab" \
	cargo test --locked --workspace --bench measure -- $(ONLY)

lint:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	shellcheck $(SCRIPTS)
	bin=$$(tests/cluster/tools mypy ruff); export PATH="$$bin:$$PATH"; \
	ruff format --no-cache --check deploy; ruff check --no-cache; mypy --strict --cache-dir /dev/null deploy/runner

build: guests
	cargo build --locked --release --bin trimtab
	mkdir -p dist/guests
	install "$(CARGO_TARGET_DIR)/release/trimtab" dist/
	cp "$(GUESTS)"/{ansible,website}.wasm dist/guests/

image: build
	bin=$$(tests/cluster/tools umoci); export PATH="$$bin:$$PATH"; \
	deploy/image dist/trimtab dist/images/trimtab:$(VERSION); \
	deploy/image --runner dist/images/trimtab-runner:$(VERSION)

generate: host
	"$(TRIMTAB)" crds >deploy/chart/files/crds.yaml
	bin=$$(tests/cluster/tools helm); PATH="$$bin:$$PATH" deploy/render deploy
	GENERATE=1 $(TEST) the_shipped_crd_is_generated

host:
	cargo build --locked --bin trimtab

example: wasm-target
	@mkdir -p "$(GUESTS)"
	$(BUILD_GUEST) --package website --features banner
	@cp "$(WASM)/website.wasm" "$(GUESTS)/website-banner.wasm"
	$(BUILD_GUEST) --package website
	@cp "$(WASM)/website.wasm" "$(GUESTS)/"

guests: example
	$(BUILD_GUEST) --package ansible
	@cp "$(WASM)/ansible.wasm" "$(GUESTS)/"

test-guests: guests
	$(BUILD_GUEST) --package puppet --package tour
	@cp "$(WASM)/puppet.wasm" "$(WASM)/tour.wasm" "$(GUESTS)/"

wasm-target:
	@test -d "$$(rustc --print target-libdir --target wasm32-wasip2)" || rustup target add wasm32-wasip2
