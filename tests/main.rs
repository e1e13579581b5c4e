//! End-to-end tests, on real processes.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

mod audit;
mod authority;
mod backup;
mod bench;
mod channel_tables;
mod channels;
mod clusters;
mod command_line;
mod consumers;
mod drill;
mod durability;
mod failover;
mod files;
mod getting;
mod grpc;
mod member;
mod membership;
mod mqsc;
mod operations;
mod patterns;
mod queues;
mod quotas;
mod reconnect;
mod requests;
mod scripts;
mod security;
mod sessions;
mod support;
mod tls;
mod topics;
mod triggers;
mod upgrade;
