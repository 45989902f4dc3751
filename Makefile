# Every target installs what it needs first; see scripts/install-packages.

# More arguments for the server, as in: make run ARGS="--listen 0.0.0.0:8080"
ARGS ?=

# The tests mostly wait for their jobs, so more of them run at once than a small machine has cores.
export RUST_TEST_THREADS ?= 5

# Tests that take root are reported as ignored. As root they run, and fail if the machine lacks what they need.
ROOT_TESTS := $(if $(filter 0,$(shell id -u)),--include-ignored)
# Open MPI 5 and conda's packages come through micromamba, which only CI insists on.
ROOT_TESTS += $(if $(CI)$(shell command -v micromamba),,--skip an_open_mpi_5 --skip with_its_own_python)

.PHONY: run test test-quick test-rust test-browser test-faults check format bench deb packages-deb packages-run packages-test packages-bench
.NOTPARALLEL:

run: packages-run
	cargo build --release --locked
	target/release/skep server $(ARGS)

deb: packages-deb
	cargo build --release --locked
	scripts/make-deb

test: test-rust test-browser

test-rust: packages-test node_modules frontend/node_modules
	cargo test --workspace --locked -- $(ROOT_TESTS)

# The unit and in-process tests, which are a part of test-rust.
test-quick: packages-test
	cargo test --workspace --locked --lib --bins --test engine -- $(ROOT_TESTS)

# A part of test-rust.
test-faults: packages-test
	cargo test --workspace --locked -- $(ROOT_TESTS) faults:: simulation::

test-browser: packages-test node_modules
	cargo test --workspace --locked --no-run
	[ -x /usr/bin/chromium-headless-shell ] || npx playwright install --with-deps --only-shell chromium
	npx playwright test

check: packages-test node_modules frontend/node_modules
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- --deny warnings
	scripts/check-style
	/var/tmp/skep-cargo-deny/bin/cargo-deny --locked check licenses bans
	npx biome ci --error-on-warnings
	npx tsc --strict
	shellcheck .ci/run scripts/* packaging/p*
	pyflakes3 benches examples backend/launch tests/programs/hostile_jupyter.py
	mypy --strict --ignore-missing-imports --cache-dir target/mypy benches
	mypy --strict --ignore-missing-imports --allow-subclassing-any --cache-dir target/mypy backend/launch/src
	cppcheck --quiet --inline-suppr --error-exitcode=1 --enable=warning,portability backend/diagnosis/probe benches examples \
		backend/courses/introduction tests/programs/gpus

format: node_modules
	cargo fmt --all
	npx biome check --write

bench: packages-bench
	cargo bench --locked --workspace --bench pass --bench peers --bench watch --bench fleet --bench terminals --bench courses --bench notebooks --bench environments

packages-deb packages-run packages-test packages-bench:
	@scripts/install-packages $(@:packages-%=%)

node_modules frontend/node_modules: %node_modules: %package-lock.json
	cd $(dir $@) && npm ci --ignore-scripts --no-audit --no-fund
	@touch $@
