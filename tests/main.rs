//! End-to-end tests, on real processes.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

mod backup;
mod channel_tables;
mod channels;
mod clusters;
mod command_line;
mod drill;
mod durability;
mod failover;
mod grpc;
mod member;
mod membership;
mod operations;
mod queues;
mod reconnect;
mod sessions;
mod support;
