//! A PCF command as the [`Command`] that MQSC would give. Whether that is valid and allowed is for the engine to say.

mod given;
mod reply;
mod table;
#[cfg(test)]
mod tests;

pub use given::Fault;
use given::Given;
use keelmq_model::attributes::{self, Attribute, Numbered};
use keelmq_model::{Command, Filter, Object, ObjectKind, Operator, Value, Verb};
pub use reply::failure;
pub use table::code_of;
pub(crate) use table::subject;
use table::{Manner, Subject};

use crate::numbers::*;
use crate::{Data, Header, Parameter, Pcf, refusal, values};

/// It has no `Debug`, because an escaped command is anybody's text.
pub enum Request {
    /// MQSC.
    Escape(String),
    Translated(Translation),
}

pub struct Translation {
    pub command: Command,
    code: i32,
    manner: Manner,
    /// For [`Manner::Names`], those so far.
    found: Vec<Object>,
}

impl Request {
    /// `kind_of` gives the type of an existing queue or channel, for a command that leaves it out.
    pub fn new(pcf: &Pcf, kind_of: impl Fn(ObjectKind, &str) -> Option<ObjectKind>) -> Result<Self, Fault> {
        check_header(&pcf.header)?;
        let (code, mut given) = (pcf.header.command, Given::new(&pcf.parameters)?);
        if code == MQCMD_ESCAPE {
            if given.integer(MQIACF_ESCAPE_TYPE)? != Some(MQET_MQSC) {
                return Err(Fault::of(MQIACF_ESCAPE_TYPE, MQRCCF_ESCAPE_TYPE_ERROR, "must be MQET_MQSC"));
            }
            let text = given.text(MQCACF_ESCAPE_TEXT)?.ok_or_else(|| Fault::missing(MQCACF_ESCAPE_TEXT))?;
            return Ok(Self::Escape(text.into()));
        }
        let Some(&(_, verb, kind, manner)) = table::COMMANDS.iter().find(|row| row.0 == code) else {
            return Err(match table::NONE_FOUND.iter().find(|row| row.0 == code) {
                Some((_, reason)) => refusal(*reason, "KeelMQ has no such objects"),
                None => refusal(MQRCCF_CFH_COMMAND_ERROR, format!("KeelMQ has no command {code}")),
            }
            .into());
        };
        let mut command = Command { verb: verb.into(), kind: kind.into(), ..Command::default() };
        let subject = subject(kind).unwrap_or_default();
        take_names(&mut command, subject, manner, &mut given)?;
        if matches!((verb, kind), (Verb::Define | Verb::Alter | Verb::Delete, ObjectKind::Queue | ObjectKind::Channel))
        {
            take_type(&mut command, &mut given, kind_of)?;
        }
        take_options(&mut command, &mut given)?;
        if verb == Verb::Display {
            take_selection(&mut command, subject, manner, &mut given)?;
        }
        if let Some(filter) = given.filter {
            command.filter = Some(self::filter(command.kind(), filter)?);
        }
        for (id, data) in given.rest {
            let (keyword, value) = attribute(&command, id, data).ok_or_else(|| Fault::stray(id, data))?;
            command.attributes.insert(keyword.into(), value);
        }
        // A topic may be given its type, which is no attribute to set.
        if let Some((keyword, word)) = command.kind().type_attribute()
            && verb != Verb::Display
            && command.text(keyword) == word
        {
            command.attributes.remove(keyword);
        }
        Ok(Self::Translated(Translation { command, code, manner, found: Vec::new() }))
    }
}

pub fn is_command(header: &Header) -> bool {
    [MQCFT_COMMAND, MQCFT_COMMAND_XR].contains(&header.r#type)
}

/// Whether any parameter gives a password or a key. Escaped MQSC is not looked into.
pub fn has_secret(parameters: &[Parameter]) -> bool {
    const SECRETS: [i32; 5] =
        [MQCACH_PASSWORD, MQCA_LDAP_PASSWORD, MQCA_SSL_KEY_REPO_PASSWORD, MQCA_INITIAL_KEY, MQCA_SSL_CRYPTO_HARDWARE];
    parameters.iter().any(|parameter| match &parameter.data {
        Data::Group(members) => has_secret(members),
        Data::Text(text) if text.trim().is_empty() => false,
        _ => SECRETS.contains(&parameter.id),
    })
}

fn check_header(header: &Header) -> Result<(), Fault> {
    let (reason, detail) = match () {
        () if !is_command(header) => (MQRCCF_CFH_TYPE_ERROR, "the header's type is not that of a command"),
        () if header.sequence != 1 => (MQRCCF_CFH_MSG_SEQ_NUMBER_ERR, "a command's sequence number is 1"),
        () if !header.is_last => (MQRCCF_CFH_CONTROL_ERROR, "a command's control is MQCFC_LAST"),
        () => return Ok(()),
    };
    Err(refusal(reason, detail).into())
}

fn take_names(command: &mut Command, subject: Subject, manner: Manner, given: &mut Given<'_>) -> Result<(), Fault> {
    let mut needed = |id| given.text(id)?.filter(|name| !name.is_empty()).map(String::from).ok_or(Fault::missing(id));
    match command.kind() {
        _ if manner == Manner::Like => {
            (command.like, command.name) = (needed(subject.from_and_to[0])?, needed(subject.from_and_to[1])?);
        }
        ObjectKind::QueueManager | ObjectKind::ManagerStatus | ObjectKind::Security => {}
        ObjectKind::Connection => return take_connection(command, given),
        // These may have none, or go by their ids.
        ObjectKind::AuthorityRecord
        | ObjectKind::EntityAuthority
        | ObjectKind::Subscription
        | ObjectKind::SubscriptionStatus => command.name = given.text(subject.name)?.unwrap_or_default().into(),
        _ => command.name = needed(subject.name)?,
    }
    Ok(())
}

/// MQSC writes the last 8 bytes of the id as the name, and the rest as `EXTCONN`.
fn take_connection(command: &mut Command, given: &mut Given<'_>) -> Result<(), Fault> {
    let [exact, generic] = [MQBACF_CONNECTION_ID, MQBACF_GENERIC_CONNECTION_ID].map(|id| given.bytes(id));
    match (exact?, generic?) {
        (None, Some(zeros)) if zeros.iter().all(|byte| *byte == 0) => command.name = "*".into(),
        (Some(id), None) if id.len() == MQ_CONNECTION_ID_LENGTH as usize => {
            let (extension, name) = id.split_at(16);
            command.name = hex::encode_upper(name);
            command.attributes.insert("EXTCONN".into(), hex::encode_upper(extension).into());
        }
        _ => {
            return Err(Fault::of(
                MQBACF_CONNECTION_ID,
                MQRCCF_CONNECTION_ID_ERROR,
                "takes 24 bytes, or a generic id none",
            ));
        }
    }
    Ok(())
}

fn take_type(
    command: &mut Command,
    given: &mut Given<'_>,
    kind_of: impl Fn(ObjectKind, &str) -> Option<ObjectKind>,
) -> Result<(), Fault> {
    let family = command.kind();
    let (id, reason, usual) = match family {
        ObjectKind::Queue => (MQIA_Q_TYPE, MQRCCF_Q_TYPE_ERROR, ObjectKind::LocalQueue),
        _ => (MQIACH_CHANNEL_TYPE, MQRCCF_CHANNEL_TYPE_ERROR, ObjectKind::SenderChannel),
    };
    let is_client = given.integer(MQIACH_CHANNEL_TABLE)? == Some(MQCHTAB_CLNTCONN);
    let kind = match given.integer(id)? {
        Some(number) => {
            let mut kinds = ObjectKind::all().filter(|kind| family.covers(*kind));
            let found = kinds.find(|kind| type_number(*kind) == Some(number));
            found.ok_or_else(|| Fault::of(id, reason, "is no type that can be defined"))?
        }
        None if is_client => ObjectKind::ClientConnectionChannel,
        None if command.verb() == Verb::Define && command.like.is_empty() => return Err(Fault::missing(id)),
        // If there is no such object, any type gets the same answer.
        None => kind_of(family, if command.like.is_empty() { &command.name } else { &command.like }).unwrap_or(usual),
    };
    command.set_kind(kind);
    Ok(())
}

/// One of `MQQT_` or `MQCHT_`.
fn type_number(kind: ObjectKind) -> Option<i32> {
    let (keyword, word) = kind.type_attribute()?;
    match values::data(attributes::number_of(kind, keyword)?, attributes::Setting::Text(word))? {
        Data::Integer(number) => Some(number),
        _ => None,
    }
}

fn take_options(command: &mut Command, given: &mut Given<'_>) -> Result<(), Fault> {
    let verb = command.verb();
    command.replace = given.flag(MQIACF_REPLACE, MQRCCF_REPLACE_VALUE_ERROR)? && verb != Verb::Alter;
    command.force = given.flag(MQIACF_FORCE, MQRCCF_FORCE_VALUE_ERROR)?;
    command.purge = given.flag(MQIACF_PURGE, MQRCCF_PURGE_VALUE_ERROR)?;
    if verb == Verb::Delete {
        command.ignore_state = given.flag(MQIACF_IGNORE_STATE, MQRCCF_PARM_VALUE_ERROR)?;
    }
    if given.text(MQCACF_COMMAND_SCOPE)?.is_some_and(|scope| !scope.is_empty()) {
        return Err(Fault::of(MQCACF_COMMAND_SCOPE, MQRCCF_COMMAND_SCOPE_ERROR, "is for queue-sharing groups"));
    }
    Ok(())
}

/// What an inquiry says in other ways than DISPLAY does.
fn take_selection(command: &mut Command, subject: Subject, manner: Manner, given: &mut Given<'_>) -> Result<(), Fault> {
    let kind = command.kind();
    let selectors = given.integers(subject.selectors)?.unwrap_or_default();
    command.all = manner == Manner::Plain && (selectors.is_empty() || selectors.contains(&MQIACF_ALL));
    // Tools ask for the attributes of every platform and release, and take what they get.
    let rows = attributes::numbered(kind).filter(|row| selectors.contains(&row.id));
    let known = rows.filter(|row| attributes::find(kind, row.keyword).is_some() && !attributes::is_secret(row.keyword));
    command.keywords = known.map(|row| row.keyword.into()).collect();
    // Every object has the only disposition that there is.
    given.integer(MQIA_QSG_DISP)?;

    let mut set = |keyword: &str, word: &str| command.attributes.insert(keyword.into(), word.into());
    if given.integer(MQIACF_CLUSTER_INFO)?.is_some() {
        set("CLUSINFO", "YES");
    }
    if let Some(instances) = given.integer(MQIACH_CHANNEL_INSTANCE_TYPE)? {
        set(if instances == MQOT_SAVED_CHANNEL { "SAVED" } else { "CURRENT" }, "YES");
    }
    if !matches!(kind, ObjectKind::AuthorityRecord | ObjectKind::EntityAuthority) {
        return Ok(());
    }
    let is_group = given.integer(MQIACF_ENTITY_TYPE)? == Some(MQZAET_GROUP);
    if let Some(entity) = given.text(MQCACF_ENTITY_NAME)?.filter(|entity| !entity.is_empty()) {
        set(if is_group { "GROUP" } else { "PRINCIPAL" }, entity);
    }
    match given.integer(MQIACF_AUTH_OPTIONS)?.filter(|_| kind == ObjectKind::AuthorityRecord).unwrap_or(0) {
        options if options & MQAUTHOPT_NAME_EXPLICIT != 0 => _ = set("MATCH", "EXACT"),
        options => {
            if options & MQAUTHOPT_ENTITY_SET != 0 {
                set("MATCH", "MEMBERSHIP");
            }
            if options & MQAUTHOPT_NAME_AS_WILDCARD != 0 && command.name == "*" {
                command.name.clear();
            }
        }
    }
    Ok(())
}

fn attribute(command: &Command, id: i32, data: &Data) -> Option<(&'static str, Value)> {
    let (verb, kind) = (command.verb(), command.kind());
    let settable = |keyword| attributes::find(kind, keyword).filter(|_| attributes::sets_attributes(verb, kind));
    let (row, attribute) =
        row_of(kind, id, |keyword| attributes::parameter(verb, kind, keyword).or(settable(keyword)))?;
    Some((row.keyword, values::value(row, attribute, data)?))
}

fn row_of(
    kind: ObjectKind,
    id: i32,
    find: impl Fn(&'static str) -> Option<&'static Attribute>,
) -> Option<(&'static Numbered, &'static Attribute)> {
    attributes::numbered(kind).filter(|row| row.id == id).find_map(|row| Some((row, find(row.keyword)?)))
}

fn filter(kind: ObjectKind, Parameter { id, data }: &Parameter) -> Result<Filter, Fault> {
    let stray = || Fault::stray(*id, data);
    let (operator, operand, reason) = match data.clone() {
        Data::IntegerFilter(operator, value) => (operator, Data::Integer(value), MQRCCF_CFIF_OPERATOR_ERROR),
        Data::TextFilter(operator, text) => (operator, Data::Text(text), MQRCCF_CFSF_OPERATOR_ERROR),
        Data::BytesFilter(operator, bytes) => (operator, Data::Bytes(bytes), MQRCCF_CFBF_OPERATOR_ERROR),
        _ => return Err(stray()),
    };
    let operator = match operator {
        MQCFOP_LESS => Operator::Lt,
        MQCFOP_GREATER => Operator::Gt,
        MQCFOP_EQUAL => Operator::Eq,
        MQCFOP_NOT_EQUAL => Operator::Ne,
        MQCFOP_NOT_GREATER => Operator::Le,
        MQCFOP_NOT_LESS => Operator::Ge,
        MQCFOP_LIKE => Operator::Lk,
        MQCFOP_NOT_LIKE => Operator::Nl,
        MQCFOP_CONTAINS => Operator::Ct,
        MQCFOP_EXCLUDES => Operator::Ex,
        MQCFOP_CONTAINS_GEN => Operator::Ctg,
        MQCFOP_EXCLUDES_GEN => Operator::Exg,
        _ => return Err(Fault::of(*id, reason, "has a filter with no known operator")),
    };
    let (row, attribute) = row_of(kind, *id, |keyword| attributes::find(kind, keyword)).ok_or_else(stray)?;
    let value = values::value(row, attribute, &operand).ok_or_else(stray)?;
    Ok(Filter { keyword: row.keyword.into(), operator: operator.into(), value: Some(value) })
}
