//! DISPLAY CONN, the handles of DISPLAY QSTATUS, and STOP CONN.

use keelmq_model::attributes::RESOLVED_TOPIC;
use keelmq_model::{Command, Object, ObjectKind, Reason, Refusal};

use super::with_numbers;
use crate::commands::with_time;
use crate::leader::Leader;
use crate::leader::handle::Handle;
use crate::leader::listing::{ConnectionKey, Window};
use crate::leader::session::Session;
use crate::state::State;

impl Leader {
    /// Each connection, followed by its handles if the command may show them or filter by them.
    pub(in crate::leader) fn connection_statuses(&self, command: &Command, window: &Window) -> Vec<Object> {
        let has_handles = command.filter.is_some() || !["", "CONN"].contains(&command.text("TYPE"));
        let mut statuses = Vec::new();
        for (key, session) in self.sessions_within(Window::of_connection(&command.name).as_ref().unwrap_or(window)) {
            statuses.push(self.connection_status(key, session));
            let handles = session.handles.values().take_while(|_| has_handles);
            statuses.extend(handles.map(|handle| self.handle_status(key, handle)));
        }
        statuses
    }

    fn connection_status(&self, key: ConnectionKey, session: &Session) -> Object {
        let (meter, open) = (&session.meter, session.open_unit());
        let unit = open.unwrap_or_default();
        let numbers = [
            ("BACKOUTS", meter.backouts),
            ("BROWSES", meter.browses.count),
            ("BYTESIN", meter.puts.bytes),
            ("BYTESOUT", meter.gets.bytes),
            ("COMMITS", meter.commits),
            ("GETFAILS", meter.get_failures),
            ("GETS", meter.gets.count),
            ("HANDLES", session.handles.len() as u64),
            ("PUTFAILS", meter.put_failures),
            ("PUTS", meter.puts.count),
            ("UOWAGE", open.map_or(0, |unit| self.time.wall_ms.saturating_sub(unit.since_ms) / 1000)),
            ("UOWBYTES", unit.bytes),
            ("UOWGETS", unit.gets),
            ("UOWPUTS", unit.puts),
        ];
        let status = with_application(with_numbers(of_connection(key, "CONN"), numbers), session)
            .with("CONNOPTS", if session.entrance.movable { "MQCNO_RECONNECT" } else { "MQCNO_RECONNECT_Q_MGR" })
            .with("CONNSTAT", if session.connection.is_some() { "CONNECTED" } else { "AWAY" })
            .with("UOWSTATE", if open.is_some() { "ACTIVE" } else { "NONE" });
        let status = with_time(status, ["CONNDATE", "CONNTIME"], session.entrance.since_ms);
        with_time(status, ["UOWSTDA", "UOWSTTI"], unit.since_ms)
    }

    fn handle_status(&self, key: ConnectionKey, handle: &Handle) -> Object {
        let options = [
            (handle.input && !handle.exclusive, "MQOO_INPUT_SHARED"),
            (handle.input && handle.exclusive, "MQOO_INPUT_EXCLUSIVE"),
            (handle.browses, "MQOO_BROWSE"),
            (handle.cooperates, "MQOO_CO_OP"),
            (is_output(handle), "MQOO_OUTPUT"),
        ];
        let options: Vec<_> = options.into_iter().filter_map(|(is_on, word)| is_on.then_some(word)).collect();
        let status = (of_connection(key, "HANDLE").with("OPENOPTS", options.join(",")))
            .with("HSTATE", state_of(handle))
            .with("READA", handle.read_ahead > 0);
        if let Some((subscription, _)) = self.object(handle.subscription) {
            let status =
                ["DEST", "DESTQMGR", "SUBID"].iter().fold(status, |it, word| it.with(word, subscription.text(word)));
            return (status.with("OBJTYPE", "TOPIC").with("OBJNAME", subscription.text("TOPICOBJ")))
                .with("SUBNAME", subscription.name.as_str())
                .with("TOPICSTR", subscription.get(RESOLVED_TOPIC).map_or("", |topic| topic.text()));
        }
        let local = self.object(handle.alias.unwrap_or(handle.queue)).map_or("", |(queue, _)| &queue.name);
        let status = status.with("OBJNAME", handle.elsewhere.as_ref().map_or(local, |it| &it.name));
        match handle.elsewhere.as_ref().map(|elsewhere| &elsewhere.topic) {
            Some(Some(topic)) => status.with("OBJTYPE", "TOPIC").with("TOPICSTR", topic.as_str()),
            Some(None) => status.with("OBJTYPE", "QREMOTE"),
            None => status.with("OBJTYPE", if handle.alias.is_some() { "QALIAS" } else { "QUEUE" }),
        }
    }

    pub(super) fn queue_handles(&self, command: &Command, window: &Window) -> Vec<Object> {
        let (prefix, wanted) = (command.name.trim_end_matches('*'), command.text("OPENTYPE"));
        let mut statuses = Vec::new();
        for (key, session) in self.sessions_within(window) {
            for handle in session.handles.values() {
                let view = self.views.get(&handle.queue).filter(|view| view.object.name.starts_with(prefix));
                let unwanted = if is_output(handle) { "INPUT" } else { "OUTPUT" };
                let Some(view) = view.filter(|_| wanted != unwanted) else { continue };
                let input = if handle.exclusive { "EXCL" } else { "SHARED" };
                let status = (Object::new(ObjectKind::QueueStatus, &view.object.name).with("TYPE", "HANDLE"))
                    .with("CONN", key.conn())
                    .with("INPUT", if handle.input { input } else { "NO" })
                    .with("BROWSE", handle.browses)
                    .with("OUTPUT", is_output(handle))
                    .with("HSTATE", state_of(handle));
                statuses.push(with_application(status, session));
            }
        }
        statuses
    }

    /// Backs out the session's unit of work and ends it, so that its client cannot resume it.
    pub(in crate::leader) fn stop_connection(&mut self, command: &Command, state: &State) -> Result<(), Refusal> {
        let (name, extension) = (&command.name, command.text("EXTCONN"));
        let named = Window::of_connection(name).into_iter().flat_map(|window| self.sessions_within(&window));
        let named = named.filter(|(key, _)| extension.is_empty() || key.extension() == extension);
        let (id, connection) = match named.map(|(key, it)| (key.session(), it.connection)).collect::<Vec<_>>()[..] {
            [] => return Err(Reason::UNKNOWN_OBJECT_NAME.because(format!("there is no connection {name}"))),
            [only] => only,
            _ => return Err(Reason::OPTIONS_ERROR.because(format!("several connections are {name}; give EXTCONN too"))),
        };
        if let Some(connection) = connection {
            self.dismiss(connection, Reason::CONNECTION_BROKEN.because("an administrator stopped the connection"));
        }
        self.release(id, state);
        self.set_timer(id, None);
        self.end_session(id);
        Ok(())
    }
}

fn of_connection(key: ConnectionKey, r#type: &str) -> Object {
    Object::new(ObjectKind::Connection, key.conn()).with("EXTCONN", key.extension()).with("TYPE", r#type)
}

fn with_application(status: Object, Session { entrance, opener, .. }: &Session) -> Object {
    (status.with("APPLTAG", entrance.application.as_str()).with("APPLTYPE", "USER").with("URTYPE", "QMGR"))
        .with("CHANNEL", opener.channel.as_str())
        .with("CONNAME", entrance.peer.as_str())
        .with("USERID", opener.principal.as_str())
}

fn is_output(handle: &Handle) -> bool {
    !handle.input && !handle.browses
}

fn state_of(handle: &Handle) -> &'static str {
    if handle.get.is_some() || handle.has_credit() { "ACTIVE" } else { "INACTIVE" }
}
