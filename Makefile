.PHONY: build demo test test-console chaos lint release image compose test-deploy bench-peers bench-cloud bench-scale setup

IMAGE ?= keelmq:$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)

build: setup
	cargo build --locked --release --package keelmq

demo: build
	target/release/keelmq demo

test: setup
	cargo test --locked --workspace
	scripts/chaos.sh --short --jobs 2

# For example: make test-console ARGS='-k failover'
test-console: setup
	scripts/test-console.sh $(ARGS)

chaos:
	scripts/chaos.sh

lint: setup
	scripts/lint.sh

# BINARY=FILE packs a keelmq that is already built.
release: $(if $(BINARY),setup,build)
	scripts/release.sh $(BINARY)

image: release
	docker build --tag $(IMAGE) $(if $(BASE_IMAGE),--build-arg BASE_IMAGE=$(BASE_IMAGE)) --file deploy/Dockerfile target/dist/keelmq

compose: image
	KEELMQ_IMAGE=$(IMAGE) scripts/compose.sh up --detach

# For example: make test-deploy STEPS='compose rolling-restart'
test-deploy: release
	deploy/test/run.sh $(STEPS)

setup:
	@scripts/setup.sh

# For example: make bench-peers ARGS='--runs 1 --shapes'
bench-peers: build
	cargo run --locked --release --package keelmq-bench --features peers --example peers -- target/release/keelmq $(ARGS)

# For example: make bench-scale ARGS='--only large,idle'
bench-scale: build
	cargo run --locked --release --package keelmq-bench --features scale --example scale -- target/release/keelmq $(ARGS)

# Cargo gives both builds one name. Moving this one away keeps it from passing for a release.
bench-cloud: setup
	cargo build --locked --release --package keelmq --features faults
	rm -f target/release/keelmq-with-faults
	mv target/release/keelmq target/release/keelmq-with-faults
	cargo run --locked --release --package keelmq-bench --features peers --example peers -- target/release/keelmq-with-faults --cloud $(ARGS)
