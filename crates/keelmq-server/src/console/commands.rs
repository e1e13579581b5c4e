//! The commands behind the pages, and the scripts of the MQSC box.

use axum::Json;
use keelmq_model::{Command, Object, Reason, Refusal, Verb};
use keelmq_mqsc::{Action, Report, Statement};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::{Answer, Asked, State};
use crate::http::{Guest, Purpose, Refused, refusal_json};

const MOST_AT_ONCE: usize = 8;
/// A request runs no further command once its answer has this many.
const MOST_VALUES: usize = 500_000;
const MOST_STATEMENTS: usize = 1000;
/// What one script's DISPLAY commands may show.
const SHOWN_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Spelled {
    command: String,
    /// Replaces the name in the command, so that no name is ever read as MQSC.
    name: Option<String>,
}

impl Spelled {
    fn parse(self) -> Result<Command, Refusal> {
        let command = keelmq_mqsc::command(&self.command);
        let command = command.map_err(|error| Reason::COMMAND_FAILED.because(error.to_string()))?;
        Ok(Command { name: self.name.unwrap_or(command.name), ..command })
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Outcome {
    Done {
        #[serde(serialize_with = "one_at_a_time")]
        objects: Vec<Object>,
    },
    Refused(Value),
}

/// A tree of them all would take several times the memory of their text.
fn one_at_a_time<S: Serializer>(objects: &[Object], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(objects.iter().map(keelmq_mqsc::object_json))
}

/// Each has its own outcome, unless the session is lost.
pub(super) async fn commands(
    console: State,
    guest: Guest,
    Asked(commands): Asked<Vec<Spelled>>,
) -> Result<Json<Vec<Outcome>>, Refused> {
    if commands.len() > MOST_AT_ONCE {
        return Err(Reason::OPTIONS_ERROR.because(format!("a request has at most {MOST_AT_ONCE} commands")).into());
    }
    let commands = commands.into_iter().map(Spelled::parse).collect::<Result<Vec<_>, _>>()?;
    let session = console.sessions.lease(&guest, Purpose::Commands).await?;
    let (mut outcomes, mut values) = (Vec::new(), 0);
    for command in commands {
        let result = match values {
            ..MOST_VALUES => session.command(command).await,
            _ => Err(Reason::RESOURCE_PROBLEM.because("there is too much to show it all; use `keelmq mqsc`")),
        };
        values += result.iter().flatten().map(|object| object.attributes.len() + 1).sum::<usize>();
        outcomes.push(match result {
            Ok(objects) => Outcome::Done { objects },
            Err(refusal) if session.has_ended() => return Err(refusal.into()),
            Err(refusal) => Outcome::Refused(refusal_json(&refusal)),
        });
    }
    session.give_back();
    Ok(Json(outcomes))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Script {
    script: String,
    #[serde(default)]
    confirmed: bool,
}

/// Unless it is confirmed, a script that may destroy something does not run, and the answer lists those commands.
pub(super) async fn script(console: State, guest: Guest, Asked(Script { script, confirmed }): Asked<Script>) -> Answer {
    let script = keelmq_mqsc::substitute(&script, &[("+QMNAME+", &console.member.settings.queue_manager)]);
    let mut statements = keelmq_mqsc::statements(&script);
    statements.retain(|statement| !matches!(statement.action, Action::Comment | Action::End));
    if statements.len() > MOST_STATEMENTS {
        let detail = format!("the console runs {MOST_STATEMENTS} commands at a time; use `keelmq mqsc` for more");
        return Err(Reason::OPTIONS_ERROR.because(detail).into());
    }
    let destructive: Vec<_> = statements.iter().filter(|it| may_destroy(it)).map(|it| &it.source).collect();
    if !confirmed && !destructive.is_empty() {
        return Ok(Json(json!({ "destructive": destructive })));
    }
    let session = console.sessions.lease(&guest, Purpose::Commands).await?;
    let (mut results, mut room) = (Vec::new(), SHOWN_BYTES);
    for statement in &statements {
        if session.has_ended() {
            let text = format!("The session has ended, so nothing has run from line {} on.", statement.line);
            results.push(json!({ "outcome": "refused", "text": text }));
            break;
        }
        let result = match &statement.action {
            Action::Run(command) => Some(session.command(command.clone()).await),
            _ => None,
        };
        results.push(shown(statement, result, &mut room));
    }
    session.give_back();
    Ok(Json(json!({ "results": results })))
}

fn may_destroy(statement: &Statement) -> bool {
    let Action::Run(command) = &statement.action else { return false };
    let only_adds = matches!(command.verb(), Verb::Define | Verb::Alter) && !command.replace && !command.force;
    !only_adds && !matches!(command.verb(), Verb::Display | Verb::Ping | Verb::Start | Verb::Resume)
}

/// Leaves out the objects for which there is no room, and says so.
fn shown(statement: &Statement, mut result: Option<Result<Vec<Object>, Refusal>>, room: &mut usize) -> Value {
    /// About what `runmqsc`'s layout takes for an attribute.
    const ATTRIBUTE_BYTES: usize = 40;
    let mut omitted = 0;
    if let Some(Ok(objects)) = &mut result {
        let take_room = |object: &&Object| {
            let size = prost::Message::encoded_len(*object) + ATTRIBUTE_BYTES * (object.attributes.len() + 2);
            room.checked_sub(size).map(|left| *room = left).is_some()
        };
        let fitting = objects.iter().take_while(take_room).count();
        omitted = objects.drain(fitting..).len();
    }
    let mut report = Report::new(statement, result).json();
    let mut text = report["text"].as_str().unwrap_or_default().to_owned();
    if omitted > 0 {
        text += &format!("{omitted} more objects are not shown. Ask for fewer, or use `keelmq mqsc`.\n");
    }
    json!({ "command": report["command"].take(), "outcome": report["outcome"].take(), "text": text })
}
