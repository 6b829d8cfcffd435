SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
.DELETE_ON_ERROR:
.PHONY: demo test test-unit test-node conformance lint bench peers build dist image generate can-run-node host olm olm-image example guests test-guests interpreters wasm-target

# Build output and fetched tools live outside the checkout, so that a fresh clone starts warm.
export TRIMTAB_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/trimtab
export CARGO_TARGET_DIR ?= $(TRIMTAB_CACHE)/target

TRIMTAB := $(CARGO_TARGET_DIR)/debug/trimtab
GUESTS := $(CARGO_TARGET_DIR)/guests
# Beside the program, where it looks for them.
INTERPRETERS := $(CARGO_TARGET_DIR)/debug/interpreters
WASM := $(CARGO_TARGET_DIR)/wasm32-wasip2/guest
BUILD_GUEST := cargo build --locked --target wasm32-wasip2 --profile guest
BUNDLED := ansible catalog csv installplan lifecycle operatorgroup subscription unpacker
# It runs in bundle images, which have no libraries.
BUILD_OLM := RUSTC_WORKSPACE_WRAPPER="$(CURDIR)/deploy/link-statically" cargo build --locked --bin trimtab-olm
CARGO_TEST := cargo test --locked --workspace --no-fail-fast
ifdef TIMES
# The test runner has this flag only on nightly. Cargo must not see the variable, or it builds again.
CARGO_TEST += --config 'target."cfg(unix)".runner = ["env", "RUSTC_BOOTSTRAP=1"]'
TEST_FLAGS := -Zunstable-options --report-time
endif
TEST := $(CARGO_TEST) --test integration -- $(TEST_FLAGS)
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SCRIPTS := .ci/run deploy/image deploy/link-statically deploy/render deploy/runner/unpack guests/interpreters/build tests/demo $(wildcard tests/cluster/*)

demo: host example $(INTERPRETERS)/python.wasm
	@tests/demo "$(TRIMTAB)" "$(GUESTS)"

WITH_TOOLS := bin=$$(tests/cluster/binaries); \
	tools=$$(tests/cluster/tools cosign docker-registry go gofmt grpcurl helm lua mypy node npm npx oras promtool python3); \
	export PATH="$$bin:$$tools:$$PATH"

# With those assets, a test that tried to start a control plane would fail.
test-unit: host olm test-guests
	$(CARGO_TEST) --lib --bins -- $(TEST_FLAGS)
	$(CARGO_TEST) --doc
	$(WITH_TOOLS); KUBEBUILDER_ASSETS=/nonexistent $(TEST) offline::

# Tests on a cluster mostly wait, so more run at once than there are cores.
export RUST_TEST_THREADS ?= 8
ELSEWHERE := --skip node:: --skip conformance::
ifdef ONLY
test: host olm test-guests
	$(WITH_TOOLS); $(CARGO_TEST) --tests -- $(TEST_FLAGS) $(ELSEWHERE) $(ONLY)
else
test: test-unit
	$(WITH_TOOLS); $(TEST) $(ELSEWHERE) --skip offline:: --skip alone::; $(TEST) alone::
endif

# The image holds the debug build, which spares a second build of everything. `IMAGE=` names
# another, such as the result of `make image`.
IMAGE ?= $(CARGO_TARGET_DIR)/images/trimtab:$(VERSION)
RUNNER := $(CARGO_TARGET_DIR)/images/trimtab-runner
OLM_IMAGE := $(abspath $(CARGO_TARGET_DIR))/images/trimtab-olm:$(VERSION)
PYTHON_SDK := guests/sdk/python/*.py guests/sdk/python/trimtab/*.py wit/*.wit
PYTHON_GUEST := $(abspath $(CARGO_TARGET_DIR))/python-starter/starter.wasm
ON_NODE := TRIMTAB_RUNNER_IMAGE="$(abspath $(RUNNER)):$(VERSION)" TRIMTAB_OLM_IMAGE="$(OLM_IMAGE)" tests/cluster/with-node
# Those of node::database and node::olm mostly wait for the kubelet, so their nodes run beside others.
test-node: can-run-node host guests interpreters olm-image $(RUNNER)/index.json $(PYTHON_GUEST)
	cargo test --locked --workspace --no-run
	$(ON_NODE) $(TEST) node::database & $(ON_NODE) $(TEST) node::ansible || { wait; exit 1; }; wait $$!
	$(ON_NODE) $(TEST) node::olm & $(ON_NODE) $(TEST) node::operators node::lifecycle || { wait; exit 1; }; wait $$!
	bin=$$(tests/cluster/tools helm umoci); export PATH="$$bin:$$PATH"; \
	$(if $(filter file,$(origin IMAGE)),deploy/image "$(TRIMTAB)" "$(IMAGE)";) \
	BARE=1 TRIMTAB_PYTHON_GUEST="$(PYTHON_GUEST)" TRIMTAB_IMAGE="$(abspath $(IMAGE))" $(ON_NODE) $(TEST) node::chart

# Runs other projects' own examples and cases, which DATA holds: see docs/development.md.
DATA ?= ../shared/data
conformance: can-run-node host guests olm-image $(RUNNER)/index.json
	@test -d "$(DATA)/ansibleee" -a -d "$(DATA)/olm" -a -d "$(DATA)/lifecycle" || { echo "error: $(DATA) lacks ansibleee, olm or lifecycle; pass DATA=FOLDER" >&2; exit 1; }
	cargo test --locked --workspace --no-run
	TRIMTAB_DATA="$(abspath $(DATA))" $(ON_NODE) $(TEST) conformance::ansible ansible::scenarios::
	TRIMTAB_DATA="$(abspath $(DATA))" $(ON_NODE) $(TEST) conformance::olm olm::plans:: olm::steps:: olm::crds:: olm::groups::
	bin=$$(tests/cluster/tools grpcurl); export PATH="$$bin:$$PATH"; \
	TRIMTAB_DATA="$(abspath $(DATA))" $(ON_NODE) $(TEST) conformance::operators conformance::lifecycle node::lifecycle

$(RUNNER)/index.json: deploy/image deploy/runner/unpack deploy/runner/entrypoint.py Cargo.toml
	bin=$$(tests/cluster/tools umoci); PATH="$$bin:$$PATH" deploy/image --runner "$(RUNNER):$(VERSION)"

$(PYTHON_GUEST): $(wildcard guests/starters/python/* $(PYTHON_SDK)) | host
	rm -rf "$(@D)"
	"$(TRIMTAB)" new "$(@D)" --lang python --compiled
	bin=$$(tests/cluster/tools python3); export PATH="$$bin:$$PATH"; trimtab="$(abspath $(TRIMTAB))"; cd "$(@D)"; \
	python3 -m venv .venv; .venv/bin/pip install --quiet -r requirements.txt; "$$trimtab" build; cp dist/*.wasm "$@"

can-run-node:
	@tests/cluster/with-node --check

# The host and its peers are release builds. The program that measures them need not be. `ONLY=soak` picks one.
PEERS := $(CARGO_TARGET_DIR)/peers
bench: test-guests peers
	mkdir -p dist
	bin=$$(tests/cluster/binaries); tools=$$(tests/cluster/tools docker-registry go node npm oras python3); \
	PATH="$$bin:$$tools:$$PATH" TRIMTAB="$(abspath $(CARGO_TARGET_DIR))/release/trimtab" TRIMTAB_PEERS="$(abspath $(PEERS))" \
	TRIMTAB_INTERPRETERS="$(abspath $(INTERPRETERS))" \
	cargo test --locked --workspace --bench measure -- $(ONLY)

# The host is built with them because each program ends in a long link on one core.
peers:
	cargo build --locked --release --bin trimtab --bin kube-rs --bin bare-wasmtime
	install -D --target-directory "$(PEERS)" "$(CARGO_TARGET_DIR)"/release/{kube-rs,bare-wasmtime}
	bin=$$(tests/cluster/tools go python3); export PATH="$$bin:$$PATH"; \
	go -C tests/bench/peers/controller-runtime build -o "$(abspath $(PEERS))/"; \
	test -e "$(PEERS)/kopf-environment/bin/kopf" || { python3 -m venv "$(PEERS)/kopf-environment"; \
	"$(PEERS)/kopf-environment/bin/pip" install --quiet -r tests/bench/peers/requirements.txt; }

# mypy, tsc, eslint and go vet need a project around the SDKs, so `make test ONLY=languages` runs those.
lint:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	bin=$$(tests/cluster/tools cargo-deny go gofmt mypy ruff shellcheck); export PATH="$$bin:$$PATH"; \
	shellcheck $(SCRIPTS); cargo-deny --locked check --hide-inclusion-graph bans licenses sources; \
	unformatted=$$(gofmt -l guests tests); test -z "$$unformatted" || { echo "error: run gofmt on $$unformatted" >&2; exit 1; }; \
	go -C tests/bench/peers/controller-runtime vet; \
	ruff format --no-cache --check deploy guests tests; ruff check --no-cache; mypy --strict --cache-dir /dev/null deploy/runner

build: guests interpreters
	cargo build --locked --release --bin trimtab
	$(BUILD_OLM) --release
	mkdir -p dist/guests
	install "$(CARGO_TARGET_DIR)"/release/trimtab{,-olm} dist/
	cp -r "$(INTERPRETERS)" dist/
	ln -sf trimtab dist/kubectl-trimtab
	cp $(BUNDLED:%="$(GUESTS)/%.wasm") "$(GUESTS)/website.wasm" dist/guests/

ARCHIVE := trimtab-$(VERSION)-linux-$(shell uname -m)
dist: build
	tar --create --gzip --file dist/$(ARCHIVE).tar.gz --owner 0 --group 0 --transform 's,^,$(ARCHIVE)/,S' CHANGELOG.md LICENSE README.md docs deploy \
	  --directory dist trimtab trimtab-olm kubectl-trimtab guests interpreters

image: build
	bin=$$(tests/cluster/tools umoci); export PATH="$$bin:$$PATH"; \
	deploy/image dist/trimtab dist/images/trimtab:$(VERSION); \
	deploy/image dist/trimtab-olm dist/images/trimtab-olm:$(VERSION); \
	deploy/image --runner dist/images/trimtab-runner:$(VERSION)

generate: host
	"$(TRIMTAB)" crds >deploy/chart/files/crds.yaml
	bin=$$(tests/cluster/tools gofmt helm); export PATH="$$bin:$$PATH"; deploy/render deploy; \
	GENERATE=1 $(CARGO_TEST) --tests -- the_shipped_crd_is_generated the_shipped_go_bindings

host:
	cargo build --locked --bin trimtab

olm:
	$(BUILD_OLM)

olm-image: olm
	bin=$$(tests/cluster/tools umoci); PATH="$$bin:$$PATH" deploy/image "$(TRIMTAB)-olm" "$(OLM_IMAGE)"

# Cargo keeps only the last of its two builds, so the other is made only when that one is new.
example: wasm-target
	@mkdir -p "$(GUESTS)"
	$(BUILD_GUEST) --package website
	@test "$(GUESTS)/website-banner.wasm" -nt "$(WASM)/website.wasm" || { \
	  $(BUILD_GUEST) --package website --features banner; cp "$(WASM)/website.wasm" "$(WASM)/website-banner.wasm"; \
	  $(BUILD_GUEST) --package website; cp "$(WASM)"/website{,-banner}.wasm "$(GUESTS)/"; touch "$(GUESTS)/website-banner.wasm"; }

guests: example
	$(BUILD_GUEST) $(BUNDLED:%=--package %)
	@cp $(BUNDLED:%="$(WASM)/%.wasm") "$(GUESTS)/"

test-guests: guests interpreters
	$(BUILD_GUEST) --package bench --package patterns --package puppet --package tour
	@cp "$(WASM)"/{bench,patterns,puppet,tour}.wasm "$(GUESTS)/"

interpreters: $(INTERPRETERS)/python.wasm $(INTERPRETERS)/javascript.wasm
	@echo 'For a trimtab that is somewhere else: export TRIMTAB_INTERPRETERS="$(abspath $(INTERPRETERS))"'

$(INTERPRETERS)/python.wasm: TOOLS := python3
$(INTERPRETERS)/python.wasm: $(wildcard guests/interpreters/python/*.* $(PYTHON_SDK))
$(INTERPRETERS)/javascript.wasm: TOOLS := node npm
$(INTERPRETERS)/javascript.wasm: $(wildcard guests/interpreters/javascript/* guests/sdk/typescript/*.* guests/sdk/typescript/engine/* wit/*.wit)
$(INTERPRETERS)/%.wasm: guests/interpreters/build guests/interpreters/interpreter.wit guests/sdk/guest.wit
	bin=$$(tests/cluster/tools $(TOOLS)); PATH="$$bin:$$PATH" guests/interpreters/build $* "$(CARGO_TARGET_DIR)/interpreters/$*" "$@"

wasm-target:
	@test -d "$$(rustc --print target-libdir --target wasm32-wasip2)" || rustup target add wasm32-wasip2
