//! The command server, events, statistics and workload policies.

mod command_server;
mod events;
mod policies;
mod requesters;
mod statistics;

use keelmq_model::attributes::COMMAND_QUEUE;
use keelmq_model::{Hello, Message};
use keelmq_pcf::numbers::*;
use keelmq_pcf::{Parameter, Pcf};

use super::calls::NO_WAIT;
use super::network::SESSION;
use super::world::World;

const REPLIES: &str = "REPLIES";

/// With queues A, B and REPLIES, after these commands.
fn world_after(script: &str) -> World {
    let (mut world, _) = World::with_queues();
    world.commands(&format!("DEFINE QLOCAL({REPLIES})\n{script}"));
    world
}

fn request(code: i32, parameters: Vec<Parameter>) -> Message {
    Pcf::command(code, parameters).message().with_reply_to(REPLIES)
}

fn create(queue: &str) -> Message {
    request(MQCMD_CREATE_Q, vec![Parameter::text(MQCA_Q_NAME, queue), Parameter::integer(MQIA_Q_TYPE, MQQT_LOCAL)])
}

fn reasons(records: &[Pcf]) -> Vec<i32> {
    records.iter().map(|record| record.header.reason).collect()
}

fn read(messages: &[Message]) -> Vec<Pcf> {
    messages.iter().map(|message| Pcf::read(message).unwrap()).collect()
}

impl World {
    #[track_caller]
    fn commands(&mut self, script: &str) {
        for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            assert_eq!(self.mqsc(SESSION, line).map(drop), Ok(()), "{line}");
        }
    }

    fn application(&mut self, name: &str) -> usize {
        let client = self.add_client(Hello { application: name.into(), ..Hello::default() });
        self.settle();
        client
    }

    fn take_messages(&mut self, queue: &str) -> Vec<Message> {
        let input = self.open(SESSION, queue);
        let messages = std::iter::from_fn(|| self.get_with(input, NO_WAIT).unwrap()).collect();
        self.commit(SESSION).unwrap();
        self.close(input);
        messages
    }

    fn records(&mut self, queue: &str) -> Vec<Pcf> {
        read(&self.take_messages(queue))
    }

    fn ask(&mut self, request: Message) -> Vec<Pcf> {
        self.send(SESSION, COMMAND_QUEUE, request).unwrap();
        self.records(REPLIES)
    }

    fn activity(&mut self, of: &str) -> Vec<String> {
        let entries = self.mqsc(SESSION, &format!("DISPLAY {of}")).unwrap().objects;
        entries.iter().map(|entry| format!("{} x{}", entry.text("TEXT"), entry.integer("COUNT"))).collect()
    }
}
