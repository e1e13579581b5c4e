//! SET and DISPLAY CHLAUTH.

use keelmq_access::{Caller, Rule, channel_profile_matches};
use keelmq_model::distinguished::Name;
use keelmq_model::{Command, Namespace, Object, ObjectKind, Reason, Refusal, fold_user};

use super::initial::new_object;
use super::{Catalog, Change, checks, define};

/// What every type of record has.
const COMMON: &[&str] = &["ALTDATE", "ALTTIME", "CHLAUTH", "CUSTOM", "DESCR", "TYPE"];

pub(super) fn has_attribute(record: &Object, keyword: &str) -> bool {
    COMMON.contains(&keyword) || Rule::attributes(record.text("TYPE")).contains(&keyword)
}

fn invalid(cause: impl Into<String>) -> Refusal {
    Reason::ATTR_VALUE_ERROR.because(cause)
}

pub(super) fn set(command: &Command, catalog: &impl Catalog, now_ms: u64) -> Result<Vec<Change>, Refusal> {
    checks::one_of(command, &["TYPE"])?;
    let (r#type, action) = (command.text("TYPE"), command.text("ACTION"));
    let blank = new_object(ObjectKind::ChannelRule, "", now_ms).with("CHLAUTH", command.name.as_str());
    let record = define::altered(blank, command, now_ms)?;
    if let Some(stray) = record.attributes.keys().find(|keyword| !has_attribute(&record, keyword)) {
        return Err(invalid(format!("TYPE({type}) does not take {stray}")));
    }
    let prefix = Rule::prefix(&command.name, r#type);
    let remove = |record: &Object| Change::Delete(Namespace::ChannelRule, record.name.clone());
    let list = Rule::attributes(r#type)[0];
    let is_block = r#type.starts_with("BLOCK");
    if action == "REMOVEALL" || (action == "REPLACE" && is_block && record.text(list).is_empty()) {
        return Ok(catalog.objects(Namespace::ChannelRule, &prefix).map(|(record, _)| remove(record)).collect());
    }
    let rule = Rule::new(record).map_err(invalid)?;
    let mut new = rule.record().clone();
    let old = catalog.object(Namespace::ChannelRule, &new.name).map(|found| found.0);
    let absent = || Reason::CHLAUTH_NOT_FOUND.because("DISPLAY CHLAUTH shows the records that there are");
    match (action, old) {
        ("REMOVE", None) => return Err(absent()),
        ("REMOVE", Some(old)) if !is_block => return Ok(vec![remove(old)]),
        ("REPLACE", Some(old)) => new.created_ms = old.created_ms,
        (_, Some(_)) if !is_block => return Err(Reason::CHLAUTH_ALREADY_EXISTS.because("ACTION(REPLACE) changes it")),
        (_, Some(old)) => {
            let items = merged(old, &rule, action == "REMOVE")?;
            if items.is_empty() {
                return Ok(vec![remove(old)]);
            }
            let mut command = command.clone();
            command.attributes.insert(list.into(), items.join(",").into());
            new = define::altered(old.clone(), &command, now_ms)?;
        }
        (_, None) => define::check_room(catalog, 0)?,
    }
    rule.check_effect().map_err(invalid)?;
    Ok(vec![Change::Set(new)])
}

/// The list of a block record, with the items of another added or removed. Each stays as it was written.
fn merged(old: &Object, given: &Rule, removing: bool) -> Result<Vec<String>, Refusal> {
    let items = |rule: &Rule| -> Vec<_> {
        let list = Rule::attributes(rule.record().text("TYPE"))[0];
        rule.blocked().into_iter().zip(rule.record().list(list).map(String::from)).collect()
    };
    let (mut kept, given) = (items(&Rule::new(old.clone()).map_err(invalid)?), items(given));
    let count = kept.len();
    kept.retain(|item| given.iter().all(|other| other.0 != item.0));
    if !removing {
        kept.extend(given);
    } else if kept.len() == count {
        return Err(Reason::CHLAUTH_NOT_FOUND.because("the record's list has none of those"));
    }
    Ok(kept.into_iter().map(|item| item.1).collect())
}

/// The records that a DISPLAY CHLAUTH asks for.
pub(super) fn matching<'a>(command: &'a Command, catalog: &'a impl Catalog) -> Result<Vec<&'a Object>, Refusal> {
    let (name, how, r#type) = (command.name.as_str(), command.text("MATCH"), command.text("TYPE"));
    if matches!(how, "RUNCHECK" | "ALL") && name.contains('*') {
        return Err(Reason::OPTIONS_ERROR.because(format!("MATCH({how}) needs the name of one channel")));
    }
    if how == "RUNCHECK" {
        return Ok(Vec::from_iter(catalog.policy().deciding_rule(name, fixed_user(name, catalog), &caller(command)?)));
    }
    if let Some(stray) = command.attributes.keys().find(|keyword| !["MATCH", "TYPE"].contains(&keyword.as_str())) {
        return Err(Reason::OPTIONS_ERROR.because(format!("{stray} needs MATCH(RUNCHECK); WHERE selects records")));
    }
    let is_wanted = |record: &&Object| {
        let profile = record.text("CHLAUTH");
        (matches!(r#type, "" | "ALL") || record.is("TYPE", r#type))
            && match how {
                "EXACT" => profile == name,
                "ALL" => channel_profile_matches(profile, name),
                _ => channel_profile_matches(name, profile),
            }
    };
    Ok(catalog.objects(Namespace::ChannelRule, "").map(|(record, _)| record).filter(is_wanted).collect())
}

/// The answer to a MATCH(RUNCHECK) that no record decides: the channel's own MCAUSER, and no TYPE.
pub(super) fn undecided(command: &Command, catalog: &impl Catalog) -> Object {
    Object::new(ObjectKind::ChannelRule, &command.name).with("MCAUSER", fixed_user(&command.name, catalog))
}

fn fixed_user<'a>(channel: &str, catalog: &'a impl Catalog) -> &'a str {
    catalog.object(Namespace::Channel, channel).map_or("", |(channel, _)| channel.text("MCAUSER"))
}

/// The caller that a MATCH(RUNCHECK) describes. Its CLNTUSER counts as signed in.
fn caller(command: &Command) -> Result<Caller, Refusal> {
    let given = |keyword| Some(command.text(keyword)).filter(|text| !text.is_empty());
    let name = |keyword| {
        given(keyword).map(Name::parse).transpose().map_err(|cause| invalid(format!("in {keyword}, {cause}")))
    };
    if given("SSLPEER").is_none() || given("CLNTUSER").and(given("QMNAME")).is_some() {
        checks::one_of(command, &["CLNTUSER", "QMNAME"])?;
    }
    let caller = Caller {
        subject: name("SSLPEER")?,
        issuer: name("SSLCERTI")?,
        user: given("CLNTUSER").map(fold_user),
        partner: given("QMNAME").map(String::from),
        ..Caller::at(command.text("ADDRESS"))
    };
    if caller.address.is_none() { Err(invalid("MATCH(RUNCHECK) needs one IP address in ADDRESS")) } else { Ok(caller) }
}
