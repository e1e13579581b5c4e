//! One member of a queue manager: the engine, its log and store, and the doors through which clients come in.

pub mod backup;
mod caller;
mod complaints;
mod connection;
mod console;
mod copy;
mod door;
mod driver;
mod gate;
mod grpc;
mod http;
mod link;
mod listener;
mod machine;
mod member;
mod memory;
mod metrics;
pub mod offline;
mod operator;
pub mod password;
mod port;
mod recent_log;
mod routing;
mod script;
mod scrub;
mod space;
mod status;
mod stream;
mod unary;

pub use copy::CopyError;
pub use keelmq_raft::{Settings as ReplicaSettings, Tuning};
pub use member::{Error, Settings, serve};
pub use memory::allow_huge_pages;
pub use recent_log::RecentLog;
pub use script::{Script, ScriptError, Scripts, UniformCluster};
pub use status::status_json;
