//! What each step of a script does.

use keelmq_client::{Browse, GetOptions, OpenOptions};
use keelmq_model::subscribe::Action;
use keelmq_model::{Access, Disposal, Marking, Message, Open, Publication, Reason, Subscribe, Target};

use super::line::{Line, choose, milliseconds};
use super::messages::compose;
use super::stage::{Actor, Stage};
use crate::tests::calls::NO_WAIT;
use crate::tests::clusters::cluster;
use crate::tests::network::Network;

impl Stage {
    pub(super) fn perform(&mut self, text: &str) -> Result<(), Reason> {
        if text.starts_with(char::is_uppercase) {
            return self.mqsc(text);
        }
        let mut line = Line::new(text);
        let result = self.act(&line.word(), &mut line);
        line.finish();
        result
    }

    fn act(&mut self, verb: &str, line: &mut Line) -> Result<(), Reason> {
        let Actor(_, client) = self.actor;
        match verb {
            "connected" | "clustered" => self.begin_with(verb, line),
            "put" | "publish" | "copy" => self.put(verb, line)?,
            "get" | "drain" | "browse" => self.get(verb, line)?,
            "open" | "subscribe" => self.open(verb, line)?,
            "close" => self.close(line)?,
            "commit" => drop(self.call(|state| state.commit())?),
            "backout" => drop(self.call(|state| state.backout())?),
            "retained" | "unlock" => {
                let handle = self.handle(&line.word()).unwrap();
                self.call(
                    |it| if verb == "unlock" { it.unlock(handle).unwrap() } else { it.request_retained(handle) },
                )?;
            }
            "user" => {
                let user = line.word();
                self.mqsc(&format!("DEFINE USER({user}) {}", Vec::from(line.rest()).join(" ")))?;
                self.mqsc(&format!("SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('{user}') AUTHADD(CONNECT)"))?;
            }
            "grant" | "revoke" => {
                let [user, authorities, kind, profile] = [(); 4].map(|()| line.word());
                let change = if verb == "grant" { "AUTHADD" } else { "AUTHRMV" };
                let record = format!("PROFILE('{profile}') OBJTYPE({kind}) PRINCIPAL('{user}')");
                self.mqsc(&format!("SET AUTHREC {record} {change}({authorities})"))?;
            }
            "wait" => self.wait(milliseconds(&line.word())),
            "leave" => self.world().go_away(client),
            "return" => self.world().clients[client].away = false,
            "crash" | "disconnect" => {
                let actor = self.actor;
                self.sessions.retain(|_, known| *known != actor);
                if verb == "crash" {
                    self.world().go_away(client);
                    self.wait(1000);
                } else {
                    self.state().close();
                }
            }
            "stored" => {
                let count = self.world().stored_messages().len();
                self.printed.push(format!("{count} messages"));
            }
            "logged" => {
                let word = line.word();
                let has_word = |part: &&[u8]| *part == word.as_bytes();
                let count = self.world().log.concat().windows(word.len()).filter(has_word).count();
                self.printed.push(format!("{count} times"));
            }
            _ => panic!("there is no command {verb}"),
        }
        Ok(())
    }

    fn begin_with(&mut self, verb: &str, line: &mut Line) {
        let count = line.word().parse().unwrap();
        self.network = if verb == "clustered" { cluster(count) } else { Network::new(count) };
        self.sessions.clear();
        if line.flag("secured") {
            self.network.secure();
        }
        let names: Vec<_> = self.network.worlds.iter().map(|world| world.name.clone()).collect();
        for pair in names.windows(2).filter(|_| verb == "connected") {
            self.network.join(&pair[0], &pair[1], "", "MRRTY(0)");
            self.network.join(&pair[1], &pair[0], "", "MRRTY(0)");
        }
    }

    /// A DISPLAY prints the attributes that it names, or only the names of the objects.
    fn mqsc(&mut self, text: &str) -> Result<(), Reason> {
        let command = keelmq_mqsc::command(text).unwrap();
        let keywords = command.keywords.clone();
        for object in self.call(|state| state.command(command))?.objects {
            let shown = keywords.iter().filter_map(|keyword| Some(format!(" {keyword}({})", object.get(keyword)?)));
            self.printed.push(format!("{}{}", object.name, shown.collect::<String>()));
        }
        Ok(())
    }

    fn put(&mut self, verb: &str, line: &mut Line) -> Result<(), Reason> {
        let (address, syncpoint, key) = (line.word(), line.flag("syncpoint"), line.option("key"));
        let mut target = Target::default();
        let queue = if verb == "publish" {
            target.publication = Some(Publication {
                topic: address,
                retain: line.flag("retain"),
                local_only: line.flag("local"),
                not_to_own: line.flag("not-own"),
                needs_subscriber: line.flag("needs-subscriber"),
            });
            line.text("object")
        } else {
            let (queue, queue_manager) = address.split_once('@').unwrap_or((&address, ""));
            target.queue_manager = queue_manager.into();
            queue.into()
        };
        let base = if verb == "copy" { self.last_got.clone() } else { Message::text("") };
        let (bodies, messages) = compose(base, line);
        for (body, message) in bodies.into_iter().zip(messages) {
            let (key, target) = (key.clone().map(Into::into), Some(target.clone()));
            let (number, id) = self.state().put_to(&queue, target, message, syncpoint, key);
            self.bodies.entry(id).or_insert(body);
            self.call(|_| number)?;
        }
        Ok(())
    }

    fn handle(&self, name: &str) -> Option<u64> {
        self.handles.get(&(self.actor.0, self.actor.1, name.into())).copied()
    }

    fn open(&mut self, verb: &str, line: &mut Line) -> Result<(), Reason> {
        let subject = line.word();
        let name = line.option("as").unwrap_or(subject.clone());
        let accesses = [("output", Access::Output), ("browse", Access::Browse), ("exclusive", Access::InputExclusive)];
        let mut options = OpenOptions {
            access: line.choice("for", &accesses).unwrap_or(Access::Input),
            read_ahead: line.number("ahead").unwrap_or(0),
            browse: line.flag("browse"),
            cooperative: line.flag("cooperative"),
            ..OpenOptions::default()
        };
        let open = if verb == "subscribe" {
            Open { queue: line.text("queue"), subscribe: Some(Box::new(terms(subject, line))), ..Open::default() }
        } else {
            options.selector = line.text("selector");
            let (queue, queue_manager) = subject.split_once('@').unwrap_or((&subject, ""));
            let target = Target { queue_manager: queue_manager.into(), ..Target::default() };
            let target = (!queue_manager.is_empty()).then(|| Box::new(target));
            Open { queue: queue.into(), dynamic_name: line.text("name"), target, ..Open::default() }
        };
        let handle = self.state().open_as(open, options);
        self.call(|_| handle)?;
        self.handles.insert((self.actor.0, self.actor.1, name.clone()), handle);
        let queue = self.state().queue_of(handle).unwrap().to_owned();
        if queue.as_bytes().last_chunk::<16>().is_some_and(|end| end.iter().all(u8::is_ascii_hexdigit)) {
            self.queues.insert(name, queue);
        }
        Ok(())
    }

    fn close(&mut self, line: &mut Line) -> Result<(), Reason> {
        let handle = self.handles.remove(&(self.actor.0, self.actor.1, line.word())).unwrap();
        let disposals = [("delete", Disposal::Delete), ("purge", Disposal::Purge)];
        let disposal = line.rest().front().map_or(Disposal::Keep, |word| choose(word, &disposals));
        self.call(|state| state.dispose(handle, disposal).unwrap()).map(drop)
    }

    /// A name that is no handle's is a queue, which is open only for this step.
    fn get(&mut self, verb: &str, line: &mut Line) -> Result<(), Reason> {
        let (name, syncpoint, fields) = (line.word(), line.flag("syncpoint"), line.text("show"));
        let (mut options, is_browse) = (choice(line), verb == "browse");
        let moves = [("first", Browse::First), ("next", Browse::Next), ("cursor", Browse::UnderCursor)];
        let movement = line.rest().front().map(|word| choose(word, &moves));
        if let Some(other) = line.option("token") {
            let other = self.handle(&other).unwrap();
            options.token = self.state().token(other);
        }
        let handle = match self.handle(&name) {
            Some(handle) => handle,
            None => {
                let access = if is_browse { Access::Browse } else { Access::Input };
                let handle = self.state().open(&name, OpenOptions { access, ..OpenOptions::default() });
                self.call(|_| handle).map(|_| handle)?
            }
        };
        let is_single = verb == "get" || movement.is_some();
        let result = loop {
            let got = self.until(|state| match is_browse {
                true => state.poll_browse(handle, movement.unwrap_or(Browse::Next), &options),
                false => state.poll_get(handle, &options, syncpoint),
            });
            match got {
                Ok(Some(message)) => {
                    let warning = self.state().warning(handle).map(|warning| format!("warning: {}", warning.reason()));
                    self.printed.extend([self.describe(&message, &fields)].into_iter().chain(warning));
                    self.last_got = message;
                }
                Ok(None) if is_single || self.printed.is_empty() => break Err(Reason::NO_MSG_AVAILABLE),
                Ok(None) => break Ok(()),
                Err(refusal) => break Err(refusal.reason()),
            }
            if is_single {
                break Ok(());
            }
        };
        if self.handle(&name).is_none() {
            self.call(|state| state.close_handle(handle).unwrap())?;
        }
        result
    }
}

fn terms(topic: String, line: &mut Line) -> Subscribe {
    let actions = [("create", Action::Create), ("resume", Action::Resume), ("alter", Action::Alter)];
    Subscribe {
        action: line.choice("action", &actions).unwrap_or_default().into(),
        name: line.text("name"),
        durable: line.flag("durable"),
        topic_object: line.text("object"),
        topic,
        character_wildcards: line.flag("characters"),
        selector: line.text("selector"),
        new_only: line.flag("new-only"),
        on_request: line.flag("on-request"),
        local_only: line.flag("local"),
        correlation_id: line.id("correlation").into(),
        user_data: line.text("user-data"),
        priority: line.number("priority"),
        lifetime_ms: line.milliseconds("lifetime"),
    }
}

fn choice(line: &mut Line) -> GetOptions {
    let markings = [("handle", Marking::Handle), ("cooperative", Marking::Cooperative)];
    GetOptions {
        message_id: line.id("id"),
        correlation_id: line.id("correlation"),
        group_id: line.id("group"),
        under_cursor: line.flag("under-cursor"),
        logical_order: line.flag("logical"),
        complete_message: line.flag("complete"),
        all_messages: line.flag("all-messages"),
        all_segments: line.flag("all-segments"),
        lock: line.flag("lock"),
        mark: line.choice("mark", &markings).unwrap_or_default(),
        unmarked: line.flag("unmarked"),
        ..NO_WAIT
    }
}
