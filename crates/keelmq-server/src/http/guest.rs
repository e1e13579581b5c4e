//! An HTTP caller as a client of the member's own gRPC port, which it reaches without a socket.
//!
//! The port sees the caller's certificate, address and password, so nothing here decides what the caller may do.

use std::io;
use std::sync::{Arc, Weak};

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use keelmq_model::{Hello, Reason};
use keelmq_proto::{Dialer, Passage};

use super::Refused;
use crate::caller::{Caller, visitor};
use crate::member::Member;
use crate::port::Visitor;

/// What may be on its way in each direction.
const PIPE_BYTES: usize = 256 << 10;

/// A caller that has passed the guard.
pub(crate) struct Guest {
    /// Its user, password, channel, address and proof.
    pub(crate) hello: Hello,
    visitor: Arc<Visitor>,
}

impl<S: Sync> FromRequestParts<S> for Guest {
    type Rejection = Refused;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Refused> {
        match request.extensions.get::<Caller>() {
            Some(Caller { hello, is_forwarded: false }) => {
                Ok(Self { hello: hello.clone(), visitor: visitor(&request.extensions)? })
            }
            _ => Err(Reason::NOT_AUTHORIZED.because("an HTTP request cannot be made in another caller's name").into()),
        }
    }
}

impl Guest {
    /// Its calls are served by the active member, wherever that is.
    pub(crate) fn dialer(&self, member: &Arc<Member>) -> Dialer {
        let (member, visitor) = (Arc::downgrade(member), self.visitor.clone());
        let passage = Passage::new(move || {
            let port = member.upgrade().and_then(|member| member.port.get().and_then(Weak::upgrade));
            let port = port.ok_or_else(|| io::Error::other("it is starting or stopping"))?;
            let (near, far) = tokio::io::duplex(PIPE_BYTES);
            tokio::spawn(port.converse_nearby(far, visitor.as_guest()));
            Ok(near)
        });
        Dialer::through(passage).signed_in(&self.hello.user, &self.hello.password).channel(&self.hello.channel)
    }
}
