//! Making and removing senders, as their definitions come and go.

use keelmq_model::{End, Namespace, Object, ObjectKind, Reason, Refusal};

use super::Counts;
use super::doubt::Doubt;
use super::sender::Sender;
use super::settings::ChannelSettings;
use crate::leader::Leader;
use crate::leader::agenda::Duty;
use crate::leader::scan::Scanner;
use crate::leader::table::Table;
use crate::state::State;

impl Leader {
    /// Brings the sender of this name into line with its definition, which may be new or gone.
    pub(crate) fn define_sender(&mut self, name: &str) {
        let own = self.object_named(Namespace::Channel, name);
        let advertised = self.advertised_receiver(name).map(|record| (&record.object, record.owner.clone()));
        let sends = [ObjectKind::SenderChannel, ObjectKind::ServerChannel, ObjectKind::ClusterSenderChannel];
        let current = advertised
            .or(own.filter(|own| sends.contains(&own.kind()) && !own.is_template()).map(|own| (own, String::new())));
        let current = current.map(|(definition, owner)| (definition.clone(), owner));

        let old = self.channels.senders.remove(name);
        let row = old.as_ref().map(|old| &old.row).or(self.channels.rows.get(name));
        let last_known = row.and_then(|row| Some((row.definition.clone()?, row.partner.clone())));
        let orphaned = current.is_none();
        let Some((definition, owner)) = current.or(last_known) else { return };
        let settings = ChannelSettings::from(&definition);
        let mut sender = match old {
            Some(old) => {
                self.unlist_sender(&old);
                if let Some((id, _)) = self.local_queue(&old.settings.queue).filter(|_| orphaned && !old.orphaned) {
                    // Its bound messages may now move too.
                    self.end_scan(id, Scanner::Mover);
                }
                Sender { definition, settings, owner, orphaned, ..old }
            }
            None => Sender {
                name: name.into(),
                row: self.channels.rows.remove(name).unwrap_or_default(),
                definition,
                settings,
                owner,
                orphaned,
                doubt: Doubt::default(),
                link: None,
                flow: None,
                eager: true,
                outage_ms: None,
                next_attempt_ms: 0,
                problem: String::new(),
                peer: String::new(),
                counts: Counts::default(),
            },
        };
        if sender.row.definition.as_ref() != Some(&sender.definition) {
            let old = sender.row.definition.replace(sender.definition.clone());
            if old.is_some_and(|old| old.text("CONNAME") != sender.definition.text("CONNAME")) {
                // The administrator's new address must not lose to what the old one taught us.
                (sender.row.members, sender.next_attempt_ms) = (Vec::new(), 0);
            }
            self.log_sender(&sender);
        }
        self.channels.by_queue.entry(sender.settings.queue.clone()).or_default().insert(sender.name.clone());
        self.agenda.now(Duty::Sender(sender.name.clone()));
        self.channels.senders.insert(sender.name.clone(), sender);
    }

    /// Refuses a channel that would take the name of a cluster sender, and so cut off that one's messages.
    pub(crate) fn claim_channel(&mut self, channel: &Object, state: &State) -> Result<(), Refusal> {
        if channel.kind().namespace() != Some(Namespace::Channel) || channel.kind() == ObjectKind::ClusterSenderChannel
        {
            return Ok(());
        }
        self.tend_repository();
        let name = channel.name.as_str();
        let Some(sender) = self.channels.senders.get(name).filter(|sender| sender.settings.cluster) else {
            return Ok(());
        };
        let queue = self.local_queue(&sender.settings.queue);
        if !sender.orphaned || queue.is_some_and(|(id, view)| view.has_messages(state.queues.get(&id))) {
            let detail = format!("{name} is the name of a cluster channel to {}", sender.partner());
            return Err(Reason::OBJECT_IN_USE.because(detail));
        }
        self.remove_sender(name, state);
        Ok(())
    }

    fn unlist_sender(&mut self, sender: &Sender) {
        let queue = &sender.settings.queue;
        if self.channels.by_queue.get_mut(queue).is_some_and(|names| names.remove(&sender.name) && names.is_empty()) {
            self.channels.by_queue.remove(queue);
        }
    }

    pub(super) fn remove_sender(&mut self, name: &str, state: &State) {
        let Some(mut sender) = self.channels.senders.remove(name) else { return };
        self.hang_up(&mut sender, End::default());
        self.unlist_sender(&sender);
        self.cluster.forget_channel(name);
        self.journal.write_row(Table::Channels, name.as_bytes(), None);
        let queue = self.local_queue(&sender.settings.queue).filter(|_| sender.settings.cluster);
        if queue.is_some_and(|(id, view)| view.is_unused(state.queues.get(&id))) {
            self.delete_object(Namespace::Queue, &sender.settings.queue);
        }
    }
}
