.PHONY: build demo test chaos lint bench-peers bench-cloud bench-scale setup

build: setup
	cargo build --locked --release --package keelmq

demo: build
	target/release/keelmq demo

test: setup
	cargo test --locked --workspace
	scripts/chaos.sh --short --jobs 2

chaos:
	scripts/chaos.sh

lint: setup
	scripts/lint.sh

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
