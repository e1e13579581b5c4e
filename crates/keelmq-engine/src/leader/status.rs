//! DISPLAY QSTATUS and QMSTATUS, and RESET QSTATS.

mod connections;
mod measures;

use std::collections::BTreeSet;

use keelmq_model::{Command, MemberStatus, Namespace, Object, ObjectKind, connection_name, split_address};

use super::Leader;
use super::access::Identity;
use super::audit::{Deed, Kind, title, verb_of};
use super::listing::Window;
use super::meters::{Baseline, Reader};
use super::view::View;
use crate::commands::{self, Usage, with_time};
use crate::state::{Queue, State};

impl Leader {
    /// The local queues that a command names.
    fn queues_within<'a>(&'a self, command: &'a Command, window: &'a Window) -> impl Iterator<Item = (u64, &'a View)> {
        let queues = self.objects_within(Namespace::Queue, command.name.trim_end_matches('*'), window);
        let named = queues.take(if command.name.ends_with('*') { usize::MAX } else { 1 });
        named.filter_map(|(id, _)| Some((id, self.views.get(&id)?)))
    }

    pub(super) fn queue_statuses(
        &self,
        command: &Command,
        window: &Window,
        usage: impl Fn(u64, &Object) -> Usage,
        state: &State,
    ) -> Vec<Object> {
        if command.text("TYPE") == "HANDLE" {
            return self.queue_handles(command, window);
        }
        // Monitors ask for a few attributes of every queue, every second.
        let needed = commands::needed_keywords(command);
        let statuses = self.queues_within(command, window).filter_map(|(id, view)| {
            let usage = usage(id, &view.object);
            let is_wanted = match command.text("OPENTYPE") {
                "INPUT" => usage.inputs + usage.browsers > 0,
                "OUTPUT" => usage.outputs > 0,
                _ => true,
            };
            is_wanted.then(|| self.queue_status(view, usage, state.queues.get(&id), &needed))
        });
        statuses.collect()
    }

    fn queue_status(&self, view: &View, usage: Usage, queue: Option<&Queue>, needed: &BTreeSet<&str>) -> Object {
        let (meter, bytes) = (&view.meter, view.bytes(queue));
        let (arrivals, committed) = queue.map_or((0, 0), |queue| (queue.arrivals(), queue.depth()));
        let age_ms = queue.and_then(Queue::oldest_ms).map_or(0, |oldest_ms| self.log_time_ms.saturating_sub(oldest_ms));
        let numbers = [
            ("BACKOUTS", meter.backouts),
            ("BROWSES", meter.browses.count),
            ("BYTESIN", meter.puts.bytes),
            ("BYTESOUT", meter.gets.bytes),
            ("CURBYTES", bytes),
            ("CURDEPTH", usage.depth),
            ("CURFSIZE", bytes.div_ceil(1 << 20)),
            ("CURMAXFS", view.object.integer("MAXFSIZE").unsigned_abs()),
            ("EXPIRED", meter.expired),
            ("GETFAILS", meter.get_failures),
            ("IPPROCS", usage.inputs),
            ("MAXDEPTH", view.object.integer("MAXDEPTH").unsigned_abs()),
            ("MSGAGE", age_ms / 1000),
            ("OPPROCS", usage.outputs),
            ("PUTFAILS", meter.put_failures),
            ("STRMFAILS", meter.copy_failures),
            ("TOTALIN", arrivals),
            ("TOTALOUT", arrivals - committed),
        ];
        let numbers = numbers.into_iter().filter(|(keyword, _)| needed.contains(keyword));
        let status = with_numbers(Object::new(ObjectKind::QueueStatus, &view.object.name), numbers);
        let status = match view.uncommitted() {
            0 => status.with("UNCOM", "NO"),
            count => status.with("UNCOM", count),
        };
        let status = status.with("TYPE", "QUEUE");
        if !["LGETDATE", "LGETTIME", "LPUTDATE", "LPUTTIME", "MONQ", "QTIME"].iter().any(|it| needed.contains(it)) {
            return status;
        }
        // IBM MQ's figures stop there too.
        let [short, long] = view.average_queued_ms.map(|time_ms| ((time_ms * 1000.0) as u64).min(999_999_999));
        let status =
            status.with("QTIME", if meter.departures == 0 { " , ".into() } else { format!("{short}, {long}") });
        let status = with_time(status.with("MONQ", "HIGH"), ["LPUTDATE", "LPUTTIME"], meter.last_put_ms);
        with_time(status, ["LGETDATE", "LGETTIME"], meter.last_get_ms)
    }

    pub(super) fn queue_statistics(&self, command: &Command, window: &Window, state: &State) -> Vec<Object> {
        self.queues_within(command, window).map(|(id, view)| self.statistics_of(id, view, state)).collect()
    }

    fn statistics_of(&self, id: u64, view: &View, state: &State) -> Object {
        let since_ms = view.baseline.time_ms.max(view.object.created_ms).max(self.meters.since_ms);
        let numbers = [
            ("HIQDEPTH", view.depths.peek(Reader::Reset, view.depth(state.queues.get(&id))).1),
            ("MSGSIN", view.meter.puts.count - view.baseline.puts),
            ("MSGSOUT", view.meter.gets.count - view.baseline.gets),
            ("RESETINT", self.time.wall_ms.saturating_sub(since_ms) / 1000),
        ];
        with_numbers(Object::new(ObjectKind::QueueStatistics, &view.object.name), numbers)
    }

    /// A queue's figures, which then start again.
    pub(super) fn take_queue_statistics(&mut self, id: u64, state: &State) -> Option<Object> {
        let statistics = self.statistics_of(id, self.views.get(&id)?, state);
        let view = self.views.get_mut(&id)?;
        view.depths.take(Reader::Reset, view.depth(state.queues.get(&id)));
        view.baseline =
            Baseline { time_ms: self.time.wall_ms, puts: view.meter.puts.count, gets: view.meter.gets.count };
        Some(statistics)
    }

    /// Of the queues whose figures have just been shown.
    pub(super) fn reset_statistics(&mut self, by: &Identity, command: &Command, shown: &[Object], state: &State) {
        for object in shown {
            self.take_queue_statistics(self.id_of(Namespace::Queue, &object.name).unwrap_or_default(), state);
        }
        // Monitors do this every few seconds.
        let deed = Deed::new(Kind::Operation, verb_of(command), title(command.kind(), &command.name));
        self.audit_repeatable(by.actor.clone(), deed);
    }

    pub(super) fn manager_statuses(&self, command: &Command) -> Vec<Object> {
        let members = &self.meters.members;
        let active = members.iter().find(|member| member.role == "active");
        if command.text("TYPE") == "NATIVEHA" {
            let last_index = active.map_or(0, |active| active.last_index);
            return members.iter().map(|member| member_status(member, last_index)).collect();
        }
        let in_sync = members.iter().filter(|member| is_in_sync(member)).count();
        let status = (Object::new(ObjectKind::ManagerStatus, &self.manager.name).with("TYPE", "QMGR"))
            .with("STATUS", if self.mode.quiescing { "QUIESCING" } else { "RUNNING" })
            .with("CHINIT", "RUNNING")
            .with("CMDSERV", "RUNNING")
            .with("CONNS", self.connections.len() as u64)
            .with("INSTANCE", active.map_or("", |active| &active.name))
            .with("HOSTNAME", active.and_then(|active| split_address(&active.address)).map_or("", |(host, _)| host))
            .with("QUORUM", format!("{in_sync}/{}", members.len()));
        vec![with_time(status, ["STARTDA", "STARTTI"], self.meters.since_ms)]
    }
}

fn is_in_sync(member: &MemberStatus) -> bool {
    member.in_sync || member.role == "active"
}

fn member_status(member: &MemberStatus, last_index: u64) -> Object {
    let answers = member.role != "unreachable";
    let (role, condition) = match member.role.as_str() {
        "active" => ("ACTIVE", "NORMAL"),
        _ if !answers => ("UNKNOWN", "DISCONNECTED"),
        _ => ("REPLICA", if member.in_sync { "NORMAL" } else { "SYNCHRONIZING" }),
    };
    let status = (Object::new(ObjectKind::ManagerStatus, &member.name).with("TYPE", "NATIVEHA"))
        .with("INSTANCE", member.name.as_str())
        .with("NHATYPE", "INSTANCE")
        .with("ROLE", role)
        .with("HASTATUS", condition)
        .with("REPLADDR", connection_name(std::slice::from_ref(&member.address)))
        .with("CONNACTV", answers)
        .with("INSYNC", is_in_sync(member));
    let status = if answers { status.with("BACKLOG", last_index.saturating_sub(member.last_index)) } else { status };
    if member.problem.is_empty() { status } else { status.with("PROBLEM", member.problem.as_str()) }
}

fn with_numbers(status: Object, numbers: impl IntoIterator<Item = (&'static str, u64)>) -> Object {
    numbers.into_iter().fold(status, |status, (keyword, number)| status.with(keyword, number))
}
