//! Who is at the other end of a stream, and whether it may be.

use std::net::SocketAddr;
use std::sync::Arc;

use keelmq_access::{Applicant, Authority, Claim, Denial, ObjectType, check_transport};
use keelmq_model::{
    Caller, Namespace, Object, ObjectKind, PARTNER_PREFIX, Proof, Reason, Refusal, Standing, check_name,
};

use super::Link;
use crate::LinkId;
use crate::leader::Leader;
use crate::leader::access::{Identity, Permits, denial};
use crate::leader::audit::Actor;

/// As in IBM MQ, putting to this stands for taking part in a cluster. No queue needs to have the name.
const CLUSTER_COMMAND_QUEUE: &str = "SYSTEM.CLUSTER.COMMAND.QUEUE";

/// What came with a stream's first frame.
#[derive(Clone, Default)]
pub(super) struct Partner {
    pub(super) proof: Proof,
    pub(super) peer: String,
    /// What it says that it is, once it has been admitted.
    pub(super) name: String,
}

impl Partner {
    /// A member without a certificate serves only its own machine, and takes it at its word.
    pub(super) fn check_name(&self, claimed: &str) -> Result<(), Denial> {
        let Proof { subject, queue_manager, .. } = &self.proof;
        match () {
            () if self.proof.standing() == Standing::Local => Ok(()),
            () if queue_manager.is_empty() => Err(denial(format!("certificate {subject:?} is not a queue manager's"))),
            () if ["", queue_manager].contains(&claimed) => Ok(()),
            () => Err(denial(format!("the partner's certificate is that of {queue_manager}, not of {claimed:.48}"))),
        }
    }

    /// Without its port.
    fn address(&self) -> String {
        self.peer.parse::<SocketAddr>().map_or_else(|_| self.peer.clone(), |address| address.ip().to_string())
    }

    fn actor(&self, queue_manager: &str, channel: &str) -> Actor {
        Actor::new(&format!("{PARTNER_PREFIX}{queue_manager}"), &self.proof, &self.address(), channel)
    }
}

impl Leader {
    /// For a caller's first frame, before it is told anything.
    pub(super) fn admit_partner(&mut self, caller: &Caller, partner: &Partner) -> Result<Arc<Identity>, Refusal> {
        check_name(&caller.queue_manager).map_err(|cause| Reason::OBJECT_NAME_ERROR.because(cause))?;
        let channel = self.called_name(caller);
        match self.identify_partner(&channel, &caller.queue_manager, partner) {
            Ok((identity, warnings)) => {
                self.audit_warnings(&identity.actor, &warnings);
                Ok(identity)
            }
            // The caller goes on to its next address.
            Err(_) if !["", &self.manager.name].contains(&caller.partner.as_str()) => {
                Err(Reason::Q_MGR_NAME_ERROR.because(format!("the address does not lead to {:.48}", caller.partner)))
            }
            Err(denial) => Err(self.refuse(&partner.actor(&caller.queue_manager, &channel), "CONNECT", "", &denial)),
        }
    }

    fn identify_partner(
        &self,
        name: &str,
        queue_manager: &str,
        partner: &Partner,
    ) -> Result<(Arc<Identity>, Vec<String>), Denial> {
        let undefined = Object::new(ObjectKind::ReceiverChannel, name);
        let channel = self.object_named(Namespace::Channel, name).unwrap_or(&undefined);
        let (claim, proof) = (Claim::QueueManager(queue_manager), &partner.proof);
        let admission = self.policy.admit(&Applicant { channel, address: &partner.address(), claim, proof })?;
        let needs = |queue, authority| self.policy.permits(&admission.principal, ObjectType::Queue, queue, authority);
        match channel.kind() {
            ObjectKind::ClusterReceiverChannel => needs(CLUSTER_COMMAND_QUEUE, Authority::PUT)?,
            // A server sends its queue to whoever calls.
            ObjectKind::ServerChannel => needs(channel.text("XMITQ"), Authority::GET)?,
            _ => {}
        }
        Ok((Identity::new(&self.policy, admission.principal, partner.actor(queue_manager, name)), admission.warnings))
    }

    /// For whoever has answered our call. Nothing that it says counts until this has passed.
    pub(super) fn authorize_callee(&mut self, link: LinkId, partner: &Partner) -> Result<(), Refusal> {
        let name = match self.channels.links.get(&link) {
            Some(Link::Sending(name) | Link::Requesting(name) | Link::Pinging(_, name)) => name.to_string(),
            Some(Link::Receiving(_)) | None => return Ok(()),
        };
        let sender = self.channels.senders.get(name.as_str());
        let mut channel = (self.object_named(Namespace::Channel, &name).or(sender.map(|it| &it.definition)).cloned())
            .unwrap_or_default();
        if channel.kind() == ObjectKind::ClusterReceiverChannel {
            // That is its owner's demand of those who call it.
            channel.attributes.remove("SSLPEER");
        }
        let expected = sender.map_or("", |sender| sender.partner());
        let checked = partner.check_name(expected).and_then(|()| check_transport(&channel, &partner.proof));
        checked.map_err(|denial| {
            self.refuse(&partner.actor(&partner.proof.queue_manager, &name), "ANSWER", "", &denial);
            // It is for our own operators, who see it as the channel's problem.
            Reason::NOT_AUTHORIZED.because(denial.rule)
        })
    }

    /// Holds running channels to rules that have changed. Ending one loses nothing: the next stream settles its doubt.
    pub(in crate::leader) fn review_partners(&mut self) {
        for (link, partner) in self.channels.proven.clone() {
            let channel = match self.channels.links.get(&link) {
                Some(Link::Receiving(receiver)) => receiver.channel.clone(),
                Some(Link::Sending(name)) if matches!(link, LinkId::Accepted(_)) => name.to_string(),
                _ => {
                    self.authorize_callee(link, &partner).unwrap_or_else(|refusal| self.drop_callee(link, refusal));
                    continue;
                }
            };
            let puts_as_user = self.object_named(Namespace::Channel, &channel).is_some_and(|it| it.is("PUTAUT", "CTX"));
            match (self.identify_partner(&channel, &partner.name, &partner), self.channels.links.get_mut(&link)) {
                (Ok((identity, _)), Some(Link::Receiving(receiver))) => {
                    if identity.principal != receiver.identity.principal
                        || identity.is_administrator != receiver.identity.is_administrator
                    {
                        (receiver.permits, receiver.identity) = (Permits::of(&identity), identity);
                    }
                    receiver.settings.puts_as_user = puts_as_user;
                }
                (Ok(_), _) => {}
                (Err(denial), purpose) => {
                    let is_receiving = matches!(purpose, Some(Link::Receiving(_)));
                    let refusal = self.refuse(&partner.actor(&partner.name, &channel), "STAY CONNECTED", "", &denial);
                    if is_receiving { self.end_receiver(link, refusal, false) } else { self.break_link(link, refusal) }
                }
            }
        }
    }

    /// Ends a stream without saying why.
    pub(super) fn drop_callee(&mut self, link: LinkId, refusal: Refusal) {
        self.link_ended(link, Some(refusal));
        self.order(link, crate::LinkOrder::Close);
    }
}
