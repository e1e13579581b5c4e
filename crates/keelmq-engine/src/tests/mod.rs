//! The engine and the client's session logic together, with no cluster, clock or disk.

mod access;
mod calls;
mod channels;
mod clusters;
mod dumps;
mod getting;
mod large;
mod messaging;
mod model;
mod monitoring;
mod network;
mod operations;
mod queues;
mod resume_rules;
mod scripts;
mod simulation;
mod status;
mod world;

/// The seeds of a property test: `KEELMQ_SEED=7` replays one, and `KEELMQ_SEEDS=100000` runs more.
fn seeds(default: u64) -> std::ops::Range<u64> {
    let variable = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    variable("KEELMQ_SEED").map_or(0..variable("KEELMQ_SEEDS").unwrap_or(default), |seed| seed..seed + 1)
}

/// Says which seed failed.
struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("replay with KEELMQ_SEED={}", self.0);
        }
    }
}
