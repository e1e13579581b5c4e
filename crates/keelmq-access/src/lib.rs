//! Who may come in, and what each may do. A [`Policy`] follows the queue manager's objects, and answers both.

mod address;
mod administration;
mod admission;
mod audience;
mod authority;
mod denial;
mod grants;
mod permission;
mod policy;
mod profile;
mod rule;
mod rules;
#[cfg(test)]
mod tests;

pub use admission::{Admission, Applicant, Claim, check_transport};
pub use audience::Audience;
pub use authority::{Authority, ObjectType};
pub use denial::Denial;
pub use grants::{Entity, Grant, QUEUE_MANAGER_PROFILE};
pub use policy::{Policy, Principal, Quotas};
pub use profile::{channel_profile_matches, profile_matches};
pub use rule::{Caller, Rule};
