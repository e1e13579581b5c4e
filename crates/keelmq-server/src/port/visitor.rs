//! The other end of one connection.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use keelmq_model::{Proof, Standing};
use keelmq_tls::Peer;
use tokio::sync::SetOnce;

/// Every request has its connection's among its extensions, in an `Arc`.
pub(crate) struct Visitor {
    pub(crate) standing: Standing,
    /// Its IP address, or the name of the operator's socket.
    pub(crate) address: String,
    pub(crate) certificate: Option<Arc<Peer>>,
    /// It has this queue manager's certificate.
    pub(crate) is_member: bool,
    /// It has no way to another member, so a standby relays for it.
    pub(crate) is_confined: bool,
    signed_in: SetOnce<()>,
    is_dismissed: AtomicBool,
}

impl Visitor {
    pub(super) fn stranger(address: IpAddr, certificate: Option<Arc<Peer>>, is_member: bool) -> Self {
        let (address, signed_in) = (address.to_string(), SetOnce::new());
        let visitor = Self {
            standing: Standing::Stranger,
            address,
            certificate,
            is_member,
            is_confined: false,
            signed_in,
            is_dismissed: false.into(),
        };
        if visitor.is_queue_manager() {
            visitor.sign_in();
        }
        visitor
    }

    /// One that is known to be on this machine.
    pub(crate) fn nearby(standing: Standing, address: String) -> Self {
        let (is_confined, signed_in) = (standing == Standing::Operator, SetOnce::new_with(Some(())));
        Self {
            standing,
            address,
            certificate: None,
            is_member: false,
            is_confined,
            signed_in,
            is_dismissed: false.into(),
        }
    }

    /// A visitor of the HTTP port that has signed in there, as the gRPC port sees the calls that are made for it.
    pub(crate) fn as_guest(&self) -> Self {
        let certificate = self.certificate.clone();
        Self { certificate, is_confined: true, ..Self::nearby(self.standing, self.address.clone()) }
    }

    pub(crate) fn is_queue_manager(&self) -> bool {
        self.certificate.as_ref().is_some_and(|peer| !peer.queue_manager.is_empty())
    }

    pub(crate) fn proof(&self) -> Proof {
        proof(self.standing, self.certificate.as_deref())
    }

    /// Lifts the limits on its connection. It grants nothing: every call still proves who makes it.
    pub(crate) fn sign_in(&self) {
        // Twice is as good as once.
        let _ = self.signed_in.set(());
    }

    pub(crate) fn is_signed_in(&self) -> bool {
        self.signed_in.initialized()
    }

    pub(crate) async fn until_signed_in(&self) {
        self.signed_in.wait().await;
    }

    /// Its connection fails at the next read, which the answer to a ping soon causes.
    pub(crate) fn dismiss(&self) {
        self.is_dismissed.store(true, Relaxed);
    }

    pub(crate) fn is_dismissed(&self) -> bool {
        self.is_dismissed.load(Relaxed)
    }
}

pub(crate) fn proof(standing: Standing, certificate: Option<&Peer>) -> Proof {
    let mut proof = Proof { standing: standing.into(), ..Proof::default() };
    if let Some(peer) = certificate {
        (proof.subject, proof.issuer) = (peer.subject.clone(), peer.issuer.clone());
        proof.queue_manager.clone_from(&peer.queue_manager);
    }
    proof
}
