//! MQTM, which asks a trigger monitor to start a program, and MQTMC2, which the program is given.

use keelmq_model::{Message, Reason, Refusal};

use super::layout::TRIGGER;
use super::structure::{Structure, cut};
use crate::charset::Coding;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TriggerMessage {
    pub queue: String,
    pub process: String,
    pub trigger_data: String,
    pub application_type: u32,
    pub application_id: String,
    pub environment_data: String,
    pub user_data: String,
}

impl TriggerMessage {
    fn fields(&self) -> Structure {
        Structure::new(&TRIGGER)
            .with_text("QName", &self.queue)
            .with_text("ProcessName", &self.process)
            .with_text("TriggerData", &self.trigger_data)
            .with_number("ApplType", self.application_type)
            .with_text("ApplId", &self.application_id)
            .with_text("EnvData", &self.environment_data)
            .with_text("UserData", &self.user_data)
    }

    /// Text is cut to the size of its field.
    pub fn to_message(&self) -> Message {
        Message::new(self.fields().followed_by(&[]))
            .with(|descriptor| Coding::NATIVE.describe(descriptor, TRIGGER.format))
    }

    pub fn from_message(message: &Message) -> Result<Self, Refusal> {
        let (fields, _) = Structure::leading(&TRIGGER, message, Reason::TM_ERROR)?;
        Ok(Self {
            queue: fields.text("QName").into(),
            process: fields.text("ProcessName").into(),
            trigger_data: fields.text("TriggerData").into(),
            application_type: fields.number("ApplType"),
            application_id: fields.text("ApplId").into(),
            environment_data: fields.text("EnvData").into(),
            user_data: fields.text("UserData").into(),
        })
    }

    /// The 732 bytes of an MQTMC2: the same fields as text, with a blank application type, then the queue manager.
    pub fn to_tmc2(&self, queue_manager: &str) -> String {
        let fields = self.fields();
        let texts = TRIGGER.fields.iter().map(|(name, kind)| (fields.text(name), kind.size()));
        let mut output = String::from("TMC    2");
        for (text, size) in texts.chain([(cut(queue_manager, 48), 48)]) {
            output.push_str(text);
            output.push_str(&" ".repeat(size - text.len()));
        }
        output
    }
}
