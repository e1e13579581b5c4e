//! What administrators and applications do to a network, through each queue manager's first session.

use std::task::Poll;

use keelmq_model::attributes::Setting;
use keelmq_model::{Message, Object, Reason, Target};

use super::{Network, SESSION};
use crate::tests::calls::{NO_WAIT, text};

impl Network {
    /// Runs one command for each line, all of which must succeed.
    #[track_caller]
    pub(crate) fn mqsc(&mut self, at: &str, script: &str) {
        for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let number = self[at].state(SESSION).command(keelmq_mqsc::command(line).unwrap());
            self.settle();
            let outcome = self[at].state(SESSION).poll_outcome(number);
            assert!(matches!(outcome, Poll::Ready(Ok(_))), "{line} at {at}: {outcome:?}");
        }
    }

    pub(crate) fn try_mqsc(&mut self, at: &str, command: &str) -> Result<Vec<Object>, Reason> {
        let number = self[at].state(SESSION).command(keelmq_mqsc::command(command).unwrap());
        self.settle();
        self[at].answer(SESSION, number).map(|displayed| displayed.objects)
    }

    /// These attributes (or `NAME`) of each object in `DISPLAY <what> ALL`, with commas between the objects.
    pub(crate) fn show(&mut self, at: &str, what: &str, keywords: &str) -> String {
        let value = |object: &Object, keyword| match object.get(keyword) {
            _ if keyword == "NAME" => object.name.clone(),
            Some(Setting::Integer(number)) => number.to_string(),
            setting => setting.map_or("", Setting::text).into(),
        };
        let values = |object| keywords.split(' ').map(|keyword| value(object, keyword)).collect::<Vec<_>>().join(" ");
        let objects = self.try_mqsc(at, &format!("DISPLAY {what} ALL")).unwrap_or_default();
        objects.iter().map(values).collect::<Vec<_>>().join(", ")
    }

    /// Defines and starts the channel `<from>.<to>`, whose transmission queue is named like its partner.
    #[track_caller]
    pub(crate) fn join(&mut self, from: &str, to: &str, sender: &str, receiver: &str) {
        let host = to.to_lowercase();
        self.mqsc(to, &format!("DEFINE CHANNEL({from}.{to}) CHLTYPE(RCVR) {receiver}"));
        self.mqsc(from, &format!("DEFINE QLOCAL({to}) USAGE(XMITQ)"));
        self.mqsc(from, &format!("DEFINE CHANNEL({from}.{to}) CHLTYPE(SDR) CONNAME('{host}') XMITQ({to}) {sender}"));
        self.mqsc(from, &format!("START CHANNEL({from}.{to})"));
    }

    /// Puts a message. `QUEUE@QM2` names a queue manager too.
    pub(crate) fn try_send(&mut self, at: &str, address: &str, message: impl Into<Message>) -> Result<(), Reason> {
        let number = self.start_send(at, address, message);
        self.settle();
        self[at].outcome(SESSION, number)
    }

    pub(crate) fn start_send(&mut self, at: &str, address: &str, message: impl Into<Message>) -> u64 {
        let (queue, queue_manager) = address.split_once('@').unwrap_or((address, ""));
        let target = Target { queue_manager: queue_manager.into(), ..Target::default() };
        self[at].state(SESSION).put_to(queue, Some(target), message.into(), false, None).0
    }

    /// Sends each word as a message, without waiting between them.
    #[track_caller]
    pub(crate) fn send(&mut self, at: &str, address: &str, words: &str) {
        let numbers: Vec<_> = words.split(' ').map(|word| self.start_send(at, address, word)).collect();
        self.settle();
        for number in numbers {
            assert_eq!(self[at].outcome(SESSION, number), Ok(()));
        }
    }

    /// Removes all that is free on a queue.
    pub(crate) fn take_all(&mut self, at: &str, queue: &str) -> Vec<Message> {
        self.settle();
        let world = &mut self[at];
        let input = world.open(SESSION, queue);
        let messages = std::iter::from_fn(|| world.get_with(input, NO_WAIT).unwrap()).collect();
        world.commit(SESSION).unwrap();
        world.close(input);
        messages
    }

    /// [`Self::take_all`], as words.
    pub(crate) fn drain(&mut self, at: &str, queue: &str) -> String {
        self.take_all(at, queue).iter().map(text).collect::<Vec<_>>().join(" ")
    }
}
