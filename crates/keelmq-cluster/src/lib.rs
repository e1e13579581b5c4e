//! Clusters of queue managers: repositories, the choice of a queue's instance ([`workload`]), and the spreading of
//! applications ([`balance`]). No I/O, clock or threads.
//!
//! # The repository protocol
//!
//! The messages and rows are in `proto/keelmq/repository.proto`. Each cluster runs the protocol by itself.
//!
//! **Stamps.** Only its owner writes a record. A stamp names one state of all of an owner's records, and the higher
//! stamp wins, so a rebuilt owner's higher identity replaces all that the old one had, and two live queue managers with
//! one name cannot take turns. A stamp less its version is a *life*. Versions compare only within a life.
//!
//! **Subscriptions.** Each end of a link greets the other with the clusters that it is a full repository of. A partial
//! repository subscribes at two of those that it hears from, and a full one at all, over one link each. A subscription
//! lasts no longer than its link, and opens by saying what the subscriber holds, so only differences travel and
//! nothing is queued for a peer that is down.
//!
//! **Full repositories** hold each owner whole, at one stamp. A partial repository publishes its own records to them,
//! and they pass every owner on to each other. A peer that is up to date gets the changed entries, and one that is
//! behind gets that owner whole. A repository that is new or behind has only lower stamps, so it overwrites nothing.
//!
//! **Partial repositories** get the queues that they have named, all topics and proxy subscriptions, and the receivers
//! of those records' owners, of queue managers that they have named, and of full repositories. Their two sources may
//! be at different stamps, so they merge record by record:
//!
//! - A record gives way to a later version, or to its absence at a stamp no older than the record.
//! - A record that is not held, offered at a stamp below the highest seen of its owner, may have been deleted since. It
//!   is refused, and asked for again for when the source has caught up. Only a name not yet answered takes it.
//! - When one source is lost, the other is told again what is held, and takes over correcting it.
//! - A name has no instances only once every source has said so.
//!
//! **Deletions** leave no tombstones: the owner's stamp stands for them all. An owner that has left or was removed
//! keeps that one stamp, with no time limit. Only past 10,000 such owners do the oldest go.
//!
//! **Leaving** publishes an empty state. The queue manager keeps the full repositories' receivers, and wants their
//! channels, until those that it is subscribed at have confirmed, or for 30 days.
//!
//! **Forced removal** gives the owner an empty state at the last version of its life. A refresh starts a new life. A
//! queue manager that lost its name to a higher identity gets it back by a refresh after that one's forced removal.

mod adverts;
pub mod balance;
mod cache;
mod cluster;
mod limits;
mod link;
mod load;
mod local;
mod names;
mod record;
mod repository;
mod serve;
mod store;
#[cfg(test)]
mod tests;
mod upstream;
pub mod workload;

pub use local::Output;
pub use record::Record;
pub use repository::{Lookup, Repository};
pub use wire::{Kind, Role};

#[allow(unreachable_pub, reason = "generated")]
mod wire {
    include!(concat!(env!("OUT_DIR"), "/keelmq.repository.rs"));
}
