//! Messages as scripts write and read them.

use keelmq_content::headers::{DeadLetterHeader, TriggerMessage};
use keelmq_content::rfh2;
use keelmq_model::{Context, Id, Message, Passage, Property, message_flags, report};

use super::line::{Line, choose};
use super::stage::Stage;

const REPORTS: [(&str, u32); 14] = [
    ("COA", report::COA),
    ("COA_WITH_DATA", report::COA_WITH_DATA),
    ("COA_WITH_FULL_DATA", report::COA_WITH_FULL_DATA),
    ("COD", report::COD),
    ("COD_WITH_DATA", report::COD_WITH_DATA),
    ("COD_WITH_FULL_DATA", report::COD_WITH_FULL_DATA),
    ("EXPIRATION", report::EXPIRATION),
    ("EXPIRATION_WITH_DATA", report::EXPIRATION_WITH_DATA),
    ("EXCEPTION", report::EXCEPTION),
    ("EXCEPTION_WITH_DATA", report::EXCEPTION_WITH_DATA),
    ("DISCARD_MSG", report::DISCARD_MSG),
    ("PASS_MSG_ID", report::PASS_MSG_ID),
    ("PASS_CORREL_ID", report::PASS_CORREL_ID),
    ("PASS_DISCARD_AND_EXPIRY", report::PASS_DISCARD_AND_EXPIRY),
];
const FLAGS: [(&str, u32); 5] = [
    ("SEGMENTATION_ALLOWED", message_flags::SEGMENTATION_ALLOWED),
    ("SEGMENT", message_flags::SEGMENT),
    ("LAST_SEGMENT", message_flags::LAST_SEGMENT),
    ("IN_GROUP", message_flags::IN_GROUP),
    ("LAST_IN_GROUP", message_flags::LAST_IN_GROUP),
];
const CONTEXTS: [(&str, Context); 5] = [
    ("none", Context::None),
    ("set-identity", Context::SetIdentity),
    ("set-all", Context::SetAll),
    ("pass-identity", Context::PassIdentity),
    ("pass-all", Context::PassAll),
];

/// The rest of the line's words, and a message for each: `base` with the line's options.
pub(super) fn compose(base: Message, line: &mut Line) -> (Vec<String>, Vec<Message>) {
    let bits = |words: String, names| words.split_terminator(',').fold(0, |bits, word| bits | choose(word, names));
    let message = base.with(|it| {
        it.priority = line.number("priority").or(it.priority);
        it.persistent = line.number("persistent").or(it.persistent);
        it.expiry_ms = line.milliseconds("expiry").or(it.expiry_ms);
        it.delay_ms = line.milliseconds("delay").unwrap_or(0);
        it.message_type = line.number("type").unwrap_or(it.message_type);
        it.character_set = line.number("ccsid").unwrap_or(it.character_set);
        it.sequence_number = line.number("sequence").or(it.sequence_number);
        it.offset = line.number("offset").unwrap_or(it.offset);
        it.report |= bits(line.text("report"), &REPORTS[..]);
        it.flags |= bits(line.text("flags"), &FLAGS[..]);
        it.set_context(line.choice("context", &CONTEXTS).unwrap_or_default());
        it.properties.extend(std::iter::from_fn(|| line.option("property")).map(|it| it.parse::<Property>().unwrap()));
        for (name, field) in
            [("id", &mut it.message_id), ("correlation", &mut it.correlation_id), ("group", &mut it.group_id)]
        {
            line.option(name).into_iter().for_each(|value| *field = Id::new(value).unwrap().into());
        }
        for (name, field) in [
            ("format", &mut it.format),
            ("reply", &mut it.reply_to_queue),
            ("reply-at", &mut it.reply_to_queue_manager),
            ("user", &mut it.user),
            ("application", &mut it.put_application),
        ] {
            line.option(name).into_iter().for_each(|value| *field = value);
        }
    });
    let (size, in_header, count) = (line.number("size"), line.flag("header"), line.number("times").unwrap_or(1));
    let words: Vec<_> = line.rest().into_iter().flat_map(|word| vec![word; count]).collect();
    let with_body = |word: &String| {
        let message = Message { body: format!("{word:.<0$}", size.unwrap_or(0)).into(), ..message.clone() };
        if in_header { rfh2::to_header(message) } else { message }
    };
    let messages = words.iter().map(with_body).collect();
    (words, messages)
}

impl Stage {
    /// Its body, anything unusual about it, and these fields.
    pub(super) fn describe(&self, message: &Message, fields: &str) -> String {
        let descriptor = message.descriptor();
        let mut words = vec![body(message)];
        words.extend(message.feedback().map(|feedback| format!("feedback={feedback}")));
        words.extend((message.backout_count() > 0).then(|| format!("backouts={}", message.backout_count())));
        words.extend(message.is_retained().then(|| "retained".into()));
        for field in fields.split_terminator(',') {
            let value = match field {
                "id" => self.name_id(message.id()),
                "correlation" => self.name_id(message.correlation_id()),
                "group" => self.name_id(Id::new(&descriptor.group_id).unwrap()),
                "priority" => descriptor.priority.unwrap().to_string(),
                "persistent" => descriptor.persistent.unwrap().to_string(),
                "expiry" => {
                    descriptor.expiry_ms.map_or("none".into(), |time_ms| format!("{}s", time_ms.div_ceil(1000)))
                }
                "type" => descriptor.message_type.to_string(),
                "format" => descriptor.format.trim_end().into(),
                "ccsid" => descriptor.character_set.to_string(),
                "reply" => format!("{}@{}", descriptor.reply_to_queue, descriptor.reply_to_queue_manager),
                "user" => descriptor.user.clone(),
                "application" => descriptor.put_application.clone(),
                "length" => descriptor.original_length.unwrap().to_string(),
                "offset" => descriptor.offset.to_string(),
                "flags" => {
                    let set = FLAGS.iter().filter(|(_, bit)| descriptor.flags & bit != 0);
                    set.map(|(name, _)| *name).collect::<Vec<_>>().join(",")
                }
                "passed" => {
                    let passage = Passage::take_from(&mut descriptor.clone());
                    passage.map_or("none".into(), |it| format!("{}@{}", it.queue, it.queue_manager))
                }
                "topic" => message.topic().unwrap_or("none").into(),
                "properties" => {
                    format!("[{}]", descriptor.properties.iter().map(Property::to_string).collect::<Vec<_>>().join(" "))
                }
                _ => panic!("there is no field {field}"),
            };
            words.push(format!("{field}={value}"));
        }
        words.join(" ")
    }

    fn name_id(&self, id: Id) -> String {
        let text = str::from_utf8(&id.0).unwrap_or_default().trim_end_matches('\0');
        match self.bodies.get(&id) {
            _ if id.is_none() => "none".into(),
            _ if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric()) => text.into(),
            Some(body) => format!("id-of({body})"),
            None => "new".into(),
        }
    }
}

fn body(message: &Message) -> String {
    if let Ok((header, inner)) = DeadLetterHeader::unwrap(message) {
        return format!("dead({} {}@{}) {}", header.reason, header.queue, header.queue_manager, body(&inner));
    }
    if let Ok(it) = TriggerMessage::from_message(message) {
        let fields = [it.queue, it.process, it.trigger_data, it.application_id, it.environment_data, it.user_data];
        return format!("trigger({})", fields.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" "));
    }
    match str::from_utf8(&message.body) {
        _ if message.descriptor().format.starts_with("MQHRF2") => {
            let inner = rfh2::absorb(message.clone());
            let properties: Vec<_> = inner.descriptor().properties.iter().map(Property::to_string).collect();
            format!("rfh2({}) {}", properties.join(" "), String::from_utf8_lossy(&inner.body))
        }
        Ok("") => "(empty)".into(),
        Ok(text) if text.ends_with('.') => format!("{}({} bytes)", text.trim_end_matches('.'), text.len()),
        Ok(text) => text.into(),
        Err(_) => format!("0x{}", hex::encode(&message.body)),
    }
}
