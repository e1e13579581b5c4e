//! The mixed load of `soak`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use keelmq_client::{Message, Options, Session, Topic};
use tokio::time::{Instant, sleep_until};

use super::flow::{Flow, GLANCE, Pace};
use super::rig::{PATIENCE, Rig};
use crate::ledger::View;

const EXPIRING: &str = "EXPIRING";
const LIFETIME: Duration = Duration::from_millis(500);
const TOPIC: &str = "soak/news";
const UNIT: usize = 10;
const UNITS_PER_BACKOUT: u64 = 5;
/// Each requester's session, with its temporary queue, lasts for so many requests.
const REQUESTS_PER_SESSION: usize = 10;

pub(super) struct Mixture {
    pub(super) stream: Flow,
    pub(super) requests: Flow,
    units: Flow,
    news: Flow,
    pub(super) backlog: Flow,
    options: Options,
    rate: u32,
}

impl Mixture {
    /// `rate` is that of the stream. The others are in proportion.
    pub(super) async fn new(rig: &Rig, rate: u32) -> Result<Self> {
        let mixture = Self {
            stream: Flow::new("STREAM", &[16, 100, 256, 700, 1 << 10, 2 << 10, 4 << 10, 32 << 10])?,
            requests: Flow::new("REQUESTS", &[2 << 10])?,
            units: Flow::new("UNITS", &[512])?,
            news: Flow::new("NEWS", &[1 << 10])?,
            backlog: Flow::new("BACKLOG", &[1 << 10])?,
            options: rig.options.clone(),
            rate,
        };
        rig.define(&[&mixture.flows().map(|flow| flow.queue)[..], &[EXPIRING]].concat()).await?;
        rig.broker().run([format!("DEFINE SUB(NEWS) TOPICSTR('{TOPIC}') DEST({})", mixture.news.queue)]).await?;
        Ok(mixture)
    }

    pub(super) fn flows(&self) -> [&Flow; 5] {
        [&self.stream, &self.requests, &self.units, &self.news, &self.backlog]
    }

    /// The backlog builds and drains once in each `cycle`.
    pub(super) async fn run(&self, cycle: Duration, is_going: impl Fn() -> bool + Copy) -> Result<()> {
        let pace = |divisor: u32| Pace::new((self.rate / divisor).max(1), is_going);
        let (streamer, publisher) = (self.connect().await?, self.connect().await?);
        let start_send = async || {
            // Order holds within a priority, so each counts as a producer.
            let priority = fastrand::u32(0..10);
            let (stamp, body) = self.stream.issue(priority as usize);
            (stamp, streamer.start_send(self.stream.queue, Message::new(body).with_priority(priority)).await)
        };
        let publish = async || {
            let (stamp, body) = self.news.issue(0);
            (stamp, publisher.start_send(&Topic::new(TOPIC), body).await)
        };
        let requests = async {
            tokio::select! {
                result = self.request(pace(40)) => result,
                result = self.respond() => result,
            }
        };
        tokio::try_join!(
            self.stream.consuming(&self.options, self.stream.offer(pace(1), start_send)),
            self.news.consuming(&self.options, self.news.offer(pace(10), publish)),
            requests,
            self.work_in_units(pace(100)),
            self.let_expire(pace(10)),
            self.build_and_drain(cycle, is_going),
        )
        .map(drop)
    }

    async fn connect(&self) -> Result<Session> {
        Ok(self.options.clone().connect().await?)
    }

    async fn request(&self, mut pace: Pace<impl Fn() -> bool>) -> Result<()> {
        let (flow, mut view) = (&self.requests, View::default());
        loop {
            let session = self.connect().await?;
            let mut replies = session.temporary_queue().await?;
            for _ in 0..REQUESTS_PER_SESSION {
                let Some(due) = pace.next().await else { return Ok(session.close().await?) };
                let (stamp, body) = flow.issue(0);
                session.send(flow.queue, Message::new(body).with_reply_to(replies.queue())).await?;
                flow.confirm(stamp);
                flow.receive(&mut view, &replies.receive(PATIENCE).await?.context("a request got no reply")?.body);
                flow.answered(due);
            }
            session.close().await?;
        }
    }

    /// Sends each request's body back.
    async fn respond(&self) -> Result<()> {
        let session = self.connect().await?;
        let mut requests = session.consume(self.requests.queue).await?;
        loop {
            let request = requests.get().await?;
            session.put(request.reply_destination(), request.reply(request.body.clone())).await?;
            session.commit().await?;
        }
    }

    /// Puts a unit and gets it again. Now and then, each is first tried and backed out.
    async fn work_in_units(&self, mut pace: Pace<impl Fn() -> bool>) -> Result<()> {
        let (flow, session, mut view) = (&self.units, self.connect().await?, View::default());
        let mut input = session.consume(flow.queue).await?;
        while pace.next().await.is_some() {
            let backs_out = fastrand::u64(..UNITS_PER_BACKOUT) == 0;
            if backs_out {
                // If this arrived, it would count as damaged.
                session.put(flow.queue, Message::text("backed out")).await?;
                session.backout().await?;
            }
            let unit = [0; UNIT].map(|producer| flow.issue(producer));
            for (_, body) in &unit {
                drop(session.start_put(flow.queue, body.clone()).await);
            }
            session.commit().await?;
            unit.iter().for_each(|(stamp, _)| flow.confirm(*stamp));
            let mut get = async || input.get_with(PATIENCE).await?.context("a committed message did not come");
            if backs_out {
                get().await?;
                session.backout().await?;
            }
            for _ in 0..UNIT {
                flow.receive(&mut view, &get().await?.body);
            }
            session.commit().await?;
        }
        session.close().await?;
        flow.drain(&self.options).await
    }

    /// Nobody gets these, so only their expiry keeps the queue from growing.
    async fn let_expire(&self, mut pace: Pace<impl Fn() -> bool>) -> Result<()> {
        let session = self.connect().await?;
        while pace.next().await.is_some() {
            drop(session.start_send(EXPIRING, Message::new(vec![0; 1 << 10]).with_expiry(LIFETIME)).await);
        }
        session.flush().await?;
        tokio::time::sleep(LIFETIME + GLANCE).await;
        let left = session.open(EXPIRING).await?.receive(Duration::ZERO).await?;
        ensure!(left.is_none(), "a message outlived its expiry");
        Ok(session.close().await?)
    }

    /// It builds at a fixed rate for half of the cycle, and then drains as fast as it can.
    async fn build_and_drain(&self, cycle: Duration, is_going: impl Fn() -> bool) -> Result<()> {
        let (flow, session, mut start) = (&self.backlog, self.connect().await?, Instant::now());
        while is_going() {
            let pace = Pace::new(self.rate * 4, || is_going() && start.elapsed() < cycle / 2);
            flow.offer(pace, async || flow.start_send(&session, 0).await).await?;
            flow.drain(&self.options).await?;
            start += cycle;
            sleep_until(start).await;
        }
        Ok(session.close().await?)
    }
}
