//! `keelmq publish`, `subscribe` and `unsubscribe`.

use std::time::Duration;

use anyhow::Result;
use keelmq_client::blocking::Session;
use keelmq_client::{Binding, GetOptions, OpenOptions, Subscription, Topic};

use crate::{Connect, get, put};

#[derive(clap::Args)]
pub(crate) struct PublishArguments {
    /// A topic string, such as prices/fruit/apples
    topic: String,
    /// A topic object, whose string goes in front
    #[arg(long, value_name = "NAME")]
    topic_object: Option<String>,
    /// Keep the last message for later subscribers
    #[arg(long)]
    retain: bool,
    #[command(flatten)]
    source: put::Source,
}

#[derive(clap::Args)]
pub(crate) struct SubscribeArguments {
    /// A topic string, in which + stands for one level and # for any number. A durable subscription that exists needs
    /// none
    #[arg(required_unless_present_any = ["durable", "topic_object"])]
    topic: Option<String>,
    /// A topic object, whose string goes in front
    #[arg(long, value_name = "NAME")]
    topic_object: Option<String>,
    /// Create or resume a subscription that collects publications between runs, until `keelmq unsubscribe NAME`
    #[arg(long, value_name = "NAME")]
    durable: Option<String>,
    /// Only publications for which this SQL92 condition is true
    #[arg(long, value_name = "CONDITION")]
    selector: Option<String>,
    /// Leave out the publications that were retained earlier
    #[arg(long)]
    new_only: bool,
    /// Stop once no message has come for this long, such as 2s or 1h [default: never]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// Stop after this many messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Write each message as JSON, with its topic and its descriptor
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Args)]
pub(crate) struct UnsubscribeArguments {
    /// The name of the durable subscription
    name: String,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) async fn publish(arguments: PublishArguments) -> Result<()> {
    let mut topic = Topic::new(&arguments.topic);
    topic = arguments.topic_object.iter().fold(topic, Topic::under);
    if arguments.retain {
        topic = topic.retain();
    }
    let count = arguments.source.send(topic.into(), Binding::AsQueue).await?;
    eprintln!("Published {count} on {}.", full_name(&arguments.topic_object, &Some(arguments.topic)));
    Ok(())
}

pub(crate) fn subscribe(arguments: &SubscribeArguments) -> Result<()> {
    let mut subscription = match (&arguments.topic, &arguments.topic_object, &arguments.durable) {
        (None, None, Some(name)) => Subscription::existing(name),
        (topic, ..) => Subscription::new(topic.as_deref().unwrap_or_default()),
    };
    subscription = arguments.topic_object.iter().fold(subscription, Subscription::under);
    subscription = arguments.durable.iter().fold(subscription, Subscription::durable);
    subscription = arguments.selector.iter().fold(subscription, Subscription::selector);
    if arguments.new_only {
        subscription = subscription.new_only();
    }
    let session = Session::connect_with(arguments.connect.reporting_options()?)?;
    let open = OpenOptions::default().read_ahead(get::read_ahead(arguments.count));
    let input = session.subscribe(subscription.open_options(open))?;
    let topic = Some(full_name(&arguments.topic_object, &arguments.topic)).filter(|topic| !topic.is_empty());
    let to = topic.map(|topic| format!(" to {topic}")).unwrap_or_default();
    eprintln!("Subscribed{to}{}.", arguments.durable.as_ref().map(|name| format!(" as {name}")).unwrap_or_default());
    let wanted = GetOptions { wait: arguments.wait, ..GetOptions::default() };
    get::drain(session, input, wanted, arguments.count, arguments.json)
}

pub(crate) fn unsubscribe(arguments: &UnsubscribeArguments) -> Result<()> {
    let session = Session::connect_with(arguments.connect.reporting_options()?)?;
    session.unsubscribe(&arguments.name)?;
    eprintln!("Removed the subscription {}.", arguments.name);
    Ok(session.close()?)
}

fn full_name(object: &Option<String>, topic: &Option<String>) -> String {
    Vec::from_iter(object.iter().chain(topic).map(String::as_str)).join("/")
}
