//! The KeelMQ client. It finds the active member, reconnects by itself, learns the outcome of whatever was in
//! flight, and carries an open unit of work across a failover.
//!
//! ```no_run
//! # async fn respond() -> keelmq_client::Result<()> {
//! let session = keelmq_client::Options::from_environment()?.connect().await?;
//! let mut requests = session.open("REQUESTS").await?;
//! let request = requests.get().await?;
//! session.put(request.reply_destination(), request.reply("done")).await?;
//! session.commit().await?;
//! # Ok(()) }
//! ```
//!
//! [`Session::put`] and [`Input::get`] belong to the session's unit of work, and take effect at
//! [`Session::commit`]. [`Session::send`] and [`Input::receive`] stand alone. [`blocking`] has the same calls
//! without `await`.

mod background;
pub mod blocking;
mod config;
mod connection;
mod consumers;
mod dynamic;
mod fellows;
mod get_options;
mod input;
mod link;
mod options;
mod output;
pub mod protocol;
mod request;
mod search;
mod session;
mod shared;
mod table;
mod topic;

pub use config::ClientConfig;
pub use consumers::{Commits, Consumer, ConsumerOptions, Consumers, HandlerError, Notice};
pub use get_options::{Browse, GetOptions, OpenOptions, Properties};
pub use input::Input;
pub use keelmq_model::subscribe::Action as SubscribeAction;
pub use keelmq_model::{
    Access, Binding, Command, Descriptor, Id, IdempotencyKey, Marking, Message, Object, Reason, Token, message_flags,
    message_type,
};
pub use keelmq_model::{Context, Disposal, feedback, report};
pub use keelmq_proto::Dialer;
pub use keelmq_tls::Files as TlsFiles;
pub use options::{DEV_ADDRESSES, Event, Options};
pub use output::{Destination, Output};
pub use protocol::Place;
pub use session::{Pending, Session};
pub use topic::{Subscription, Topic};

/// Why a call failed: an IBM MQ [`Reason`], and the cause in words.
pub type Error = keelmq_model::Refusal;
pub type Result<T, E = Error> = std::result::Result<T, E>;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/getting.md")]
struct GettingMessages;
