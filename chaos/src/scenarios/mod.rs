//! Scripted runs, each after an incident in a comparable system. The history is checked after every one.

mod disks;
mod members;
mod sessions;
mod soak;

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::channels::scenarios as channels;
use crate::cluster::{Layout, Setup};
use crate::run::Run;

pub(crate) struct Scenario {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) setup: Setup,
    pub(crate) script: fn(&mut Run) -> Result<()>,
}

const PLAIN: Setup = Setup::PLAIN;
const HOOKS: Setup = Setup { hooks: true, ..PLAIN };
const NETWORK: Setup = Setup { namespaces: true, ..PLAIN };
/// The sizes that users get.
const STOCK: Setup = Setup { small_log: false, ..PLAIN };
const STOCK_HOOKS: Setup = Setup { hooks: true, ..STOCK };
const QUIET: Setup = Setup { workloads: false, ..STOCK };
/// With one member, a client knows no way round a proxy.
const ALONE: Setup = Setup { members: 1, ..QUIET };
const DISTANT: Setup = Setup { delay: Some(Duration::from_millis(20)), ..STOCK };
const SMALL_DISKS: Setup = Setup { disk_mib: Some(1024), ..QUIET };
const PAIR: Setup = Setup { layout: Layout::Pair, ..HOOKS };
const CLUSTER: Setup = Setup { layout: Layout::Cluster, ..PLAIN };
const DISTANT_PAIR: Setup = Setup { delay: DISTANT.delay, ..PAIR };
const EDGE: Setup = Setup { layout: Layout::Pair, members: 1, ..NETWORK };

const fn row(name: &'static str, setup: Setup, script: fn(&mut Run) -> Result<()>, about: &'static str) -> Scenario {
    Scenario { name, about, setup, script }
}

#[rustfmt::skip]
pub(crate) const ALL: &[Scenario] = &[
    row("F1", STOCK_HOOKS, disks::power_off_all, "all members lose power together"),
    row("F2", HOOKS, disks::power_off_one_of_two, "one of the two holders of a commit loses power, the other freezes"),
    row("F3", HOOKS, disks::power_off_before_flush, "the active member loses power before its own flush"),
    row("F3-alone", Setup { members: 1, ..HOOKS }, disks::power_off_before_flush, "the same, with one member"),
    row("F4", HOOKS, disks::kill_in_housekeeping, "kills inside checkpoint, log trim and snapshot install"),
    row("F5", PLAIN, disks::flip_bits, "a bit flips in the log or the store, and that member is made active"),
    row("F6", PLAIN, disks::damage_metadata, "the store or the identity file is truncated or corrupt"),
    row("F7", HOOKS, disks::torn_or_damaged, "a torn tail is trimmed, and damage to synced records is not"),
    row("F8", STOCK_HOOKS, disks::input_output_errors, "an fsync fails once; a read fails on the active member"),
    row("F9", Setup { hooks: true, ..QUIET }, disks::said_to_be_full, "one disk is full, then all, across a restart"),
    row("F9-real", SMALL_DISKS, disks::really_full, "puts fill real file systems"),
    row("F10", HOOKS, disks::hang, "the active member's disk hangs"),
    row("F11", STOCK, members::wipe_while_the_other_is_down, "a wiped member and one that is behind are a majority"),
    row("F12", NETWORK, members::isolate_active, "the active member is cut off, with clients on both sides"),
    row("F13", NETWORK, members::cut_one_link, "one link fails: both ways, one way, and flapping"),
    row("F14", Setup { members: 5, ..NETWORK }, members::bridge, "of five, the active member reaches only one"),
    row("F15", PLAIN, sessions::long_freeze, "the active member freezes for longer than any timeout"),
    row("F16", HOOKS, sessions::kill_around_commit, "kills at each point of a unit of work"),
    row("F17", ALONE, sessions::late_requests, "an old commit and an old hello arrive during the next unit of work"),
    row("F18", QUIET, sessions::fail_over_in_unit, "a unit of work carries on across failovers"),
    row("F19", QUIET, sessions::abandoned_put, "a put times out and is backed out, and another follows"),
    row("F20", PLAIN, sessions::old_acknowledgements, "elections while gets are held; old receipts afterwards"),
    row("F21", NETWORK, members::change_under_fire, "membership changes during partitions, kills and a freeze"),
    row("F21-from-one", Setup { members: 1, ..PLAIN }, members::grow_and_shrink, "from 1 member to 3, 5 and back"),
    row("F22", PLAIN, members::switch_to_the_unfit, "a switchover to a dead, frozen or lagging member"),
    row("F23", PLAIN, members::return_by_snapshot, "a standby returns by snapshot, and its sender is killed"),
    row("F24", PLAIN, members::clear_and_rotate, "a queue is cleared, and each member restarts and leads"),
    row("F25", HOOKS, sessions::jump_clocks, "clocks jump across a failover, with messages that expire"),
    row("F26", ALONE, sessions::silent_client, "a client with an open unit of work goes silent"),
    row("F27", PLAIN, soak::old_message, "old messages stay while much else passes, and clients come and go"),
    row("F28", QUIET, soak::tombstones, "a million messages pass, and then a backlog builds"),
    row("calm", STOCK, soak::calm, "full load causes no election"),
    row("calm-slow-disk", STOCK_HOOKS, soak::calm_with_slow_disks, "nor with a 50 ms fsync"),
    row("calm-slow-link", DISTANT, soak::calm, "nor with 20 ms each way between members"),
    row("channel", PAIR, channels::every_point_and_end, "kills at each point of a lone channel, and at its ends"),
    row("channel-distant", DISTANT_PAIR, channels::every_point_and_end, "the same, with 20 ms between all members"),
    row("channel-doubt", PAIR, channels::unconfirmed_batch, "a receiver dies with a batch that it has not confirmed"),
    row("cluster-outages", CLUSTER, channels::each_manager_down, "each queue manager of a cluster dies, and freezes"),
    row("edge", EDGE, channels::edge, "a queue manager of one member has a link that is mostly down"),
];

pub(crate) fn named(name: &str) -> &'static Scenario {
    ALL.iter().find(|scenario| scenario.name == name).expect("the suite names only scenarios that it has")
}

pub(crate) fn select(names: &[String]) -> Result<Vec<&'static Scenario>> {
    let matches = |scenario: &Scenario, name: &String| name == "all" || name.eq_ignore_ascii_case(scenario.name);
    for name in names {
        ensure!(ALL.iter().any(|scenario| matches(scenario, name)), "there is no scenario {name:?}; try --list");
    }
    Ok(ALL.iter().filter(|scenario| names.iter().any(|name| matches(scenario, name))).collect())
}
