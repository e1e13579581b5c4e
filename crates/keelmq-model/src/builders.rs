//! Messages as applications build and read them.

use std::time::Duration;

use bytes::Bytes;

use crate::{Context, Descriptor, Id, Message, PropertyValue, message_flags, message_type, report};

/// The CCSID of Rust's strings.
const UTF_8: u32 = 1208;

fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

impl Message {
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self { descriptor: None, body: body.into() }
    }

    /// A message whose format says that it is text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(text.into())
            .with(|descriptor| (descriptor.format, descriptor.character_set) = ("MQSTR".into(), UTF_8))
    }

    /// Changes any fields of the descriptor.
    pub fn with(mut self, change: impl FnOnce(&mut Descriptor)) -> Self {
        change(self.descriptor.get_or_insert_default());
        self
    }

    pub fn with_priority(self, priority: u32) -> Self {
        self.with(|descriptor| descriptor.priority = Some(priority))
    }

    pub fn with_expiry(self, lifetime: Duration) -> Self {
        self.with(|descriptor| descriptor.expiry_ms = Some(milliseconds(lifetime)))
    }

    pub fn with_correlation_id(self, id: Id) -> Self {
        self.with(|descriptor| descriptor.correlation_id = id.into())
    }

    /// Makes this a request, to be answered on `queue`.
    pub fn with_reply_to(self, queue: impl Into<String>) -> Self {
        self.with(|descriptor| {
            descriptor.message_type = message_type::REQUEST;
            descriptor.reply_to_queue = queue.into();
        })
    }

    /// Keeps the message from consumers until this long after its put.
    pub fn with_delay(self, delay: Duration) -> Self {
        self.with(|descriptor| descriptor.delay_ms = milliseconds(delay))
    }

    /// Adds [`report`] options. Reports go to the reply-to queue.
    pub fn with_report(self, options: u32) -> Self {
        self.with(|descriptor| descriptor.report |= options)
    }

    /// Names the queue for reports, without making this a request.
    pub fn with_reports_to(self, queue: impl Into<String>) -> Self {
        self.with(|descriptor| descriptor.reply_to_queue = queue.into())
    }

    /// Adds [`message_flags`], which place the message in a group or among segments.
    pub fn with_flags(self, flags: u32) -> Self {
        self.with(|descriptor| descriptor.flags |= flags)
    }

    pub fn with_segmentation_allowed(self) -> Self {
        self.with_flags(message_flags::SEGMENTATION_ALLOWED)
    }

    /// Says which context fields are the application's own. Set those with [`Self::with`].
    pub fn with_context(self, context: Context) -> Self {
        self.with(|descriptor| descriptor.set_context(context))
    }

    /// Passes on the user, the accounting token and the identity data of a message that was got.
    pub fn with_identity_of(self, original: &Self) -> Self {
        let original = original.descriptor();
        self.with_context(Context::PassIdentity).with(|descriptor| {
            descriptor.user.clone_from(&original.user);
            descriptor.accounting_token.clone_from(&original.accounting_token);
            descriptor.identity_data.clone_from(&original.identity_data);
        })
    }

    /// [`Self::with_identity_of`], and also when and by which application that message was put.
    pub fn with_context_of(self, original: &Self) -> Self {
        self.with_identity_of(original).with_context(Context::PassAll).with(|descriptor| {
            let original = original.descriptor();
            descriptor.put_time_ms = original.put_time_ms;
            descriptor.put_application_type = original.put_application_type;
            descriptor.put_application.clone_from(&original.put_application);
            descriptor.origin_data.clone_from(&original.origin_data);
        })
    }

    /// A reply to this message, with the same priority. Its correlation id is this message's id, unless this
    /// message's [`report`] options say otherwise.
    pub fn reply(&self, body: impl Into<Bytes>) -> Self {
        let request = self.descriptor();
        let asks_for = |option: u32| request.report & option != 0;
        Self::new(body).with(|reply| {
            reply.message_type = message_type::REPLY;
            reply.priority = request.priority;
            reply.persistent = request.persistent;
            let id = if asks_for(report::PASS_CORREL_ID) { &request.correlation_id } else { &request.message_id };
            reply.correlation_id = id.clone();
            if asks_for(report::PASS_MSG_ID) {
                reply.message_id = request.message_id.clone();
            }
            if asks_for(report::PASS_DISCARD_AND_EXPIRY) {
                reply.report = request.report & report::DISCARD_MSG;
                // A put refuses a lifetime of 0.
                reply.expiry_ms = request.expiry_ms.map(|remaining| remaining.max(1));
            }
        })
    }

    /// [`Self::reply`], as a report with a [`feedback`](crate::feedback) code.
    pub fn report(&self, feedback: u32, body: impl Into<Bytes>) -> Self {
        self.reply(body).with(|report| (report.message_type, report.feedback) = (message_type::REPORT, feedback))
    }

    pub fn descriptor(&self) -> &Descriptor {
        static EMPTY: std::sync::LazyLock<Descriptor> = std::sync::LazyLock::new(Descriptor::default);
        self.descriptor.as_ref().unwrap_or_else(|| &EMPTY)
    }

    pub fn id(&self) -> Id {
        Id::new(&self.descriptor().message_id).unwrap_or_default()
    }

    pub fn correlation_id(&self) -> Id {
        Id::new(&self.descriptor().correlation_id).unwrap_or_default()
    }

    pub fn reply_to(&self) -> &str {
        &self.descriptor().reply_to_queue
    }

    /// The queue and the queue manager that a reply goes to.
    pub fn reply_destination(&self) -> (&str, &str) {
        (self.reply_to(), &self.descriptor().reply_to_queue_manager)
    }

    pub fn backout_count(&self) -> u32 {
        self.descriptor().backout_count
    }

    /// What a report has to say. Any other message has nothing.
    pub fn feedback(&self) -> Option<u32> {
        let descriptor = self.descriptor();
        (descriptor.message_type == message_type::REPORT).then_some(descriptor.feedback)
    }

    /// The topic string of a publication.
    pub fn topic(&self) -> Option<&str> {
        match self.property("MQTopicString")? {
            PropertyValue::String(topic) => Some(topic),
            _ => None,
        }
    }

    /// Whether this is a retained publication, from before the subscription was made or asked for it.
    pub fn is_retained(&self) -> bool {
        self.property("MQIsRetained") == Some(&PropertyValue::Boolean(true))
    }
}

impl From<Bytes> for Message {
    fn from(body: Bytes) -> Self {
        Self::new(body)
    }
}

impl From<Vec<u8>> for Message {
    fn from(body: Vec<u8>) -> Self {
        Self::new(body)
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}
