//! A PCF message as rows: one for an event, and one for each queue or channel in a record.

use std::time::{Duration, UNIX_EPOCH};

use keelmq_model::{Message, Reason};
use keelmq_pcf::numbers::*;
use keelmq_pcf::{Data, Parameter, Pcf, RATE_HIGH, RATE_OK};
use serde_json::{Map, Value, json};

const HEADINGS: [&str; 7] = ["time", "qmgr", "event", "object", "user", "start", "detail"];
/// Those that the table shows of a record, if they are not zero.
const FIGURES: [&str; 18] = [
    "conns",
    "puts",
    "put_bytes",
    "puts_failed",
    "gets",
    "get_bytes",
    "gets_failed",
    "browses",
    "commits",
    "backouts",
    "q_min_depth",
    "q_max_depth",
    "avg_q_time",
    "msgs_expired",
    "msgs_purged",
    "msgs",
    "bytes",
    "batches",
];
pub(super) const COLUMNS: [&str; HEADINGS.len() + FIGURES.len()] = {
    let (mut columns, mut index) = ([""; _], 0);
    while index < columns.len() {
        columns[index] = if index < HEADINGS.len() { HEADINGS[index] } else { FIGURES[index - HEADINGS.len()] };
        index += 1;
    }
    columns
};

#[rustfmt::skip]
const PREFIXES: &[&str] =
    &["MQIA_", "MQCA_", "MQIACF_", "MQCACF_", "MQIACH_", "MQCACH_", "MQBACF_", "MQGACF_", "MQIAMO_", "MQIAMO64_", "MQCAMO_"];
/// The first that a row has says what it is about.
#[rustfmt::skip]
const OBJECTS: &[&str] = &[
    "q_name", "base_object_name", "object_name", "namelist_name", "process_name", "sub_name", "topic_name",
    "auth_info_name", "auth_profile_name", "topic_string", "appl_name", "channel_name", "q_mgr_name",
];
/// The end of the year 9999, past which the formatter fails.
const LATEST_MS: u64 = 253_402_300_799_000;

#[derive(Clone)]
pub(super) struct Row {
    time: String,
    queue_manager: String,
    event: String,
    /// Under IBM's names, in lower case and without their prefixes.
    fields: Map<String, Value>,
}

impl Row {
    /// A message that cannot be read has a row that says so.
    pub(super) fn all_of(message: &Message) -> Vec<Self> {
        let descriptor = message.descriptor();
        let time = UNIX_EPOCH + Duration::from_millis(descriptor.put_time_ms.min(LATEST_MS));
        let (time, queue_manager) =
            (humantime::format_rfc3339_millis(time).to_string(), descriptor.reply_to_queue_manager.clone());
        let mut row = Self { time, queue_manager, event: "UNREADABLE".into(), fields: Map::new() };
        let pcf = match Pcf::read(message) {
            Ok(pcf) => pcf,
            Err(refusal) => {
                row.add(&[Parameter::text(MQCACF_AUX_ERROR_DATA_STR_3, refusal.to_string())]);
                return vec![row];
            }
        };
        row.event = event_name(&pcf);
        let is_item =
            |id| [MQGACF_Q_STATISTICS_DATA, MQGACF_CHL_STATISTICS_DATA, MQGACF_Q_ACCOUNTING_DATA].contains(&id);
        let (items, shared): (Vec<_>, Vec<_>) = pcf.parameters.into_iter().partition(|it| is_item(it.id));
        row.add(&shared);
        let of_item = |item| {
            let mut row = row.clone();
            row.add(std::slice::from_ref(item));
            row
        };
        if items.is_empty() { vec![row.clone()] } else { items.iter().map(of_item).collect() }
    }

    fn add(&mut self, parameters: &[Parameter]) {
        for Parameter { id, data } in parameters {
            let name = name_of(PREFIXES, *id).map_or_else(|| id.to_string(), str::to_ascii_lowercase);
            // A record splits its counts by persistence, or by the type of object.
            let is_split = name_of(&["MQIAMO_", "MQIAMO64_"], *id).is_some();
            let value = match data {
                Data::Group(members) => {
                    self.add(members);
                    continue;
                }
                Data::Integer(qualifier) if *id == MQIACF_REASON_QUALIFIER => {
                    name_of(&["MQRQ_"], *qualifier).map_or(json!(qualifier), Value::from)
                }
                Data::Integer(value) | Data::IntegerFilter(_, value) => json!(value),
                Data::Integer64(value) => json!(value),
                Data::Text(text) | Data::TextFilter(_, text) => json!(text.trim_end()),
                Data::Bytes(bytes) | Data::BytesFilter(_, bytes) => json!(hex::encode_upper(bytes)),
                Data::Integers(values) if is_split => json!(values.iter().map(|it| i64::from(*it)).sum::<i64>()),
                Data::Integers64(values) if is_split => {
                    json!(values.iter().fold(0_i64, |sum, it| sum.saturating_add(*it)))
                }
                Data::Integers(values) => json!(values),
                Data::Integers64(values) => json!(values),
                Data::Texts(texts) => texts.iter().map(|text| text.trim_end()).collect(),
            };
            self.fields.insert(name, value);
        }
    }

    fn field(&self, name: &str) -> String {
        match self.fields.get(name) {
            None => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        }
    }

    fn first(&self, names: &[&str]) -> String {
        names.iter().map(|name| self.field(name)).find(|text| !text.is_empty()).unwrap_or_default()
    }

    /// One of [`COLUMNS`].
    pub(super) fn column(&self, name: &str) -> String {
        match name {
            "time" => self.time.clone(),
            "qmgr" => {
                Some(self.queue_manager.clone()).filter(|it| !it.is_empty()).unwrap_or_else(|| self.field("q_mgr_name"))
            }
            "event" => self.event.clone(),
            "object" => self.first(OBJECTS),
            "user" => self.first(&["user_identifier", "event_user_id"]),
            "start" if self.fields.contains_key("start_date") => {
                format!("{}T{}Z", self.field("start_date"), self.field("start_time").replace('.', ":"))
            }
            "detail" if self.fields.contains_key("aux_error_data_str_3") => self.field("aux_error_data_str_3"),
            "detail" => {
                let names = ["appl_name", "user_identifier", "remote_q_mgr_name"].iter().chain(&FIGURES);
                let shown = names.map(|name| (name, self.field(name))).filter(|it| !["", "0"].contains(&it.1.as_str()));
                shown.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
            }
            figure => self.field(figure),
        }
    }

    pub(super) fn json(&self) -> Value {
        let headings =
            HEADINGS.map(|name| (name.to_owned(), self.column(name))).into_iter().filter(|it| !it.1.is_empty());
        let mut row: Map<_, _> = headings.map(|(name, text)| (name, text.into())).collect();
        let mut fields = self.fields.clone();
        fields.remove("aux_error_data_str_3");
        row.insert("fields".into(), fields.into());
        row.into()
    }
}

fn event_name(Pcf { header, .. }: &Pcf) -> String {
    let known = Reason::TABLE.iter().find(|row| row.0.0 as i32 == header.reason).map(|row| row.1);
    let name = match header.reason {
        0 => name_of(&["MQCMD_"], header.command),
        RATE_HIGH => Some("RATE_HIGH"),
        RATE_OK => Some("RATE_OK"),
        MQRC_CONFIG_CHANGE_OBJECT if !header.is_last => Some("CONFIG_BEFORE_CHANGE"),
        reason => name_of(&["MQRC_"], reason).or(known),
    };
    name.map_or_else(|| format!("{}/{}", header.command, header.reason), String::from)
}
