//! Who makes a call: what the connection proves, and what the call adds to that.

use std::sync::Arc;

use axum::http::{Extensions, HeaderMap, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use keelmq_model::{Hello, Proof, Reason, Refusal, Standing};
use keelmq_proto::CHANNEL_KEY;
use prost::Message;
use tonic::metadata::{MetadataMap, MetadataValue};

use crate::member::Member;
use crate::port::Visitor;

/// On a call that a standby passes on: its caller, as a hello.
const FORWARDED_KEY: &str = "keelmq-caller-bin";

/// The caller of anything but a session's stream, as the part of a hello that says who is there.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) hello: Hello,
    /// It must not be passed on again.
    pub(crate) is_forwarded: bool,
}

impl Caller {
    pub(crate) fn of(member: &Member, visitor: &Visitor, headers: &HeaderMap) -> Result<Self, Refusal> {
        let is_forwarded = headers.contains_key(FORWARDED_KEY);
        let (mut hello, claim) = if is_forwarded {
            let hello = binary(headers, FORWARDED_KEY).and_then(|bytes| Hello::decode(&bytes[..]).ok());
            let Hello { user, password, channel, peer, proof, .. } = hello.unwrap_or_default();
            (Hello { user, password, channel, peer, ..Hello::default() }, proof)
        } else {
            let (user, password) = credentials(headers)?;
            let channel = headers.get(CHANNEL_KEY).map(|name| String::from_utf8_lossy(name.as_bytes()).into());
            (Hello { user, password, channel: channel.unwrap_or_default(), ..Hello::default() }, None)
        };
        hello.proof = Some(establish(member, visitor, claim, &mut hello.peer));
        Ok(Self { hello, is_forwarded })
    }

    /// Says to the active member whose call this is.
    pub(crate) fn forward(&self, metadata: &mut MetadataMap) {
        let mut value = MetadataValue::from_bytes(&self.hello.encode_to_vec());
        value.set_sensitive(true);
        metadata.insert_bin(FORWARDED_KEY, value);
    }
}

pub(crate) fn visitor(extensions: &Extensions) -> Result<Arc<Visitor>, Refusal> {
    extensions.get().cloned().ok_or_else(|| Reason::UNEXPECTED_ERROR.because("the call came by no port"))
}

/// The proof and address of a call. Only a member that relays it is believed about them, and never about a password.
pub(crate) fn establish(member: &Member, visitor: &Visitor, claim: Option<Proof>, peer: &mut String) -> Proof {
    match claim {
        Some(Proof { standing, subject, issuer, queue_manager, .. }) if visitor.is_member => {
            Proof { standing, subject, issuer, queue_manager, ..Proof::default() }
        }
        // Without certificates, any process on this machine could be a member.
        Some(claim) if visitor.standing == Standing::Local && !member.replica.other_voters().is_empty() => {
            let standing = if claim.standing() == Standing::Operator { Standing::Operator } else { Standing::Local };
            crate::port::proof(standing, None)
        }
        _ => {
            peer.clone_from(&visitor.address);
            visitor.proof()
        }
    }
}

pub(crate) fn binary(headers: &HeaderMap, key: &str) -> Option<Vec<u8>> {
    let padded = headers.get(key)?.to_str().ok()?;
    base64::prelude::BASE64_STANDARD_NO_PAD.decode(padded.trim_end_matches('=')).ok()
}

/// The user and the password, which are empty if the call has none.
fn credentials(headers: &HeaderMap) -> Result<(String, String), Refusal> {
    let Some(value) = headers.get(header::AUTHORIZATION) else { return Ok(Default::default()) };
    let parse = || {
        let (_, encoded) = value.to_str().ok()?.split_once(' ').filter(|(it, _)| it.eq_ignore_ascii_case("basic"))?;
        let text = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
        // A name alone would do to resume the session of a stolen receipt.
        let (user, password) = text.split_once(':').filter(|(_, password)| !password.is_empty())?;
        Some((user.into(), password.into()))
    };
    parse().ok_or_else(|| Reason::NOT_AUTHORIZED.because("the authorization header is not Basic base64(user:password)"))
}
