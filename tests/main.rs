//! End-to-end tests, on real processes.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

mod archive;
mod audit;
mod authority;
mod backup;
mod bench;
mod channel_tables;
mod channels;
mod clusters;
mod command_line;
mod console;
mod consumers;
mod dead_letters;
mod drill;
mod durability;
mod events;
mod failover;
mod files;
mod getting;
mod grpc;
mod member;
mod membership;
mod message_tools;
mod monitoring;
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
