//! The flags that shape the messages of `put`, `publish` and `request`.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use keelmq_client::{Context, Descriptor, Id, Message, report};
use keelmq_model::{Property, check_properties};

use crate::put::parse_id;

#[derive(Clone, Copy, clap::ValueEnum)]
#[repr(u32)]
enum Report {
    Coa = report::COA,
    CoaWithData = report::COA_WITH_DATA,
    CoaWithFullData = report::COA_WITH_FULL_DATA,
    Cod = report::COD,
    CodWithData = report::COD_WITH_DATA,
    CodWithFullData = report::COD_WITH_FULL_DATA,
    Expiration = report::EXPIRATION,
    ExpirationWithData = report::EXPIRATION_WITH_DATA,
    ExpirationWithFullData = report::EXPIRATION_WITH_FULL_DATA,
    Exception = report::EXCEPTION,
    ExceptionWithData = report::EXCEPTION_WITH_DATA,
    ExceptionWithFullData = report::EXCEPTION_WITH_FULL_DATA,
    Pan = report::PAN,
    Nan = report::NAN,
    PassMsgId = report::PASS_MSG_ID,
    PassCorrelId = report::PASS_CORREL_ID,
    PassDiscardAndExpiry = report::PASS_DISCARD_AND_EXPIRY,
    DiscardMsg = report::DISCARD_MSG,
}

#[derive(clap::Args)]
pub(crate) struct Compose {
    /// 0 to 9, highest first [default: DEFPRTY]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=9))]
    priority: Option<u32>,
    /// How long the messages live, such as 30s or 2h [default: for ever]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    expiry: Option<Duration>,
    /// How long the messages are kept from consumers
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    delay: Option<Duration>,
    /// name=text, or name:type=value with a type such as int, long, double, boolean or bytes. May be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    property: Vec<Property>,
    /// 48 hexadecimal digits, or text of up to 24 bytes
    #[arg(long, value_name = "ID", value_parser = parse_id)]
    correlation_id: Option<Id>,
    /// Make the messages requests, whose replies and reports go to this queue
    #[arg(long, value_name = "QUEUE")]
    reply_to: Option<String>,
    /// Report options, with commas between them
    #[arg(long, value_name = "OPTIONS", value_delimiter = ',', ignore_case = true)]
    report: Vec<Report>,
    /// The feedback code
    #[arg(long, value_name = "CODE", default_value_t = 0, hide_default_value = true)]
    feedback: u32,
    /// Let a message that is too long for a queue be split into segments
    #[arg(long)]
    allow_segments: bool,
    /// Set the identity context, with this user
    #[arg(long, value_name = "USER")]
    set_user: Option<String>,
    /// The application's own part of the identity context
    #[arg(long, value_name = "TEXT", requires = "set_user")]
    identity_data: Option<String>,
    /// Set the origin context too, with this application's name and the time at which the command starts
    #[arg(long, value_name = "NAME", requires = "set_user")]
    set_application: Option<String>,
}

impl Compose {
    pub(crate) fn template(&self) -> Result<Template> {
        check_properties(&self.property)?;
        let mut message = Message::new("").with(|descriptor| {
            (descriptor.priority, descriptor.feedback) = (self.priority, self.feedback);
            descriptor.user = self.set_user.clone().unwrap_or_default();
            descriptor.identity_data = self.identity_data.clone().unwrap_or_default();
            descriptor.properties.clone_from(&self.property);
        });
        message = self.expiry.into_iter().fold(message, Message::with_expiry);
        message = self.delay.into_iter().fold(message, Message::with_delay);
        message = self.correlation_id.into_iter().fold(message, Message::with_correlation_id);
        message = self.reply_to.iter().fold(message, Message::with_reply_to);
        message = self.report.iter().map(|option| *option as u32).fold(message, Message::with_report);
        if self.set_user.is_some() {
            message = message.with_context(Context::SetIdentity);
        }
        if let Some(application) = &self.set_application {
            let now_ms = UNIX_EPOCH.elapsed()?.as_millis() as u64;
            message = message.with_context(Context::SetAll).with(|descriptor| {
                (descriptor.put_application, descriptor.put_time_ms) = (application.clone(), now_ms);
            });
        }
        if self.allow_segments {
            message = message.with_segmentation_allowed();
        }
        let binary = message.descriptor().clone();
        let Descriptor { format, character_set, .. } = Message::text("").descriptor().clone();
        Ok(Template { text: Descriptor { format, character_set, ..binary.clone() }, binary })
    }
}

pub(crate) struct Template {
    text: Descriptor,
    binary: Descriptor,
}

impl Template {
    pub(crate) fn message(&self, line: Vec<u8>) -> Message {
        let descriptor = if std::str::from_utf8(&line).is_ok() { &self.text } else { &self.binary };
        Message { descriptor: Some(descriptor.clone()), body: line.into() }
    }
}
