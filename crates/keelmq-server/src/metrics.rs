//! `/metrics`, and what a member adds to a support bundle. Both are this member's own word, and need no quorum.

mod channels;
mod manager;
mod page;
mod queues;
mod replication;

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use keelmq_access::{Authority, Denial, ObjectType, Policy, Principal};
use keelmq_engine::Engine;
use keelmq_engine::measures::{Measures, Progress, QueueMeasures, UnitMeasures};
use keelmq_model::{DiagnoseResponse, Hello, Reason, Refusal};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::encoding::prometheus_text::{self, CONTENT_TYPE};
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;

use crate::caller::Caller;
use crate::member::Member;
use crate::{RecentLog, gate};
use page::Page;
use replication::Replication;

/// Queues that have series of their own, unless the scrape asks for another number.
const USUAL_QUEUES: usize = 1000;
const MOST_QUEUES: usize = 10_000;

/// Scrapes beyond these wait, which bounds their share of the engine and of the processors.
static SCRAPES: Semaphore = Semaphore::const_new(2);

#[derive(Debug)]
struct Scrape {
    manager: Measures,
    queues: Vec<QueueMeasures>,
    most_queues: usize,
    units: UnitMeasures,
    replication: Replication,
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> std::fmt::Result {
        let page = &mut Page(encoder);
        replication::write(page, &self.replication)?;
        manager::write(page, &self.manager, &self.units)?;
        queues::write(page, &self.queues, self.most_queues, &self.manager.dead_letter_queue)?;
        channels::write(page, self.manager.active.as_ref())
    }
}

pub(crate) async fn serve(
    State(member): State<Arc<Member>>,
    Extension(caller): Extension<Caller>,
    Query(parameters): Query<Vec<(String, String)>>,
) -> Response {
    let most_queues = match &parameters[..] {
        [] => Some(USUAL_QUEUES),
        [(name, value)] if name == "queues" => value.parse().ok().filter(|count| *count <= MOST_QUEUES),
        _ => None,
    };
    let Some(most_queues) = most_queues else {
        let advice = format!("the only parameter is queues, a number from 0 to {MOST_QUEUES}\n");
        return (StatusCode::BAD_REQUEST, advice).into_response();
    };
    let may_look = |policy: &Policy, who: &Principal| policy.permits(who, ObjectType::QueueManager, "", Authority::DSP);
    let text = async { scrape(&member, authorize(&member, caller, "the metrics", may_look).await?, most_queues).await };
    match text.await {
        Ok(text) => ([(header::CONTENT_TYPE, CONTENT_TYPE)], text).into_response(),
        Err(refusal) if refusal.reason() == Reason::NOT_AUTHORIZED => {
            (StatusCode::FORBIDDEN, format!("{refusal}\n")).into_response()
        }
        Err(refusal) => (StatusCode::SERVICE_UNAVAILABLE, format!("{refusal}\n")).into_response(),
    }
}

pub(crate) async fn diagnose(member: &Member, caller: Caller) -> Result<DiagnoseResponse, Refusal> {
    let may_look = |policy: &Policy, who: &Principal| policy.require_administrator(who, "read a member's log");
    let metrics = scrape(member, authorize(member, caller, "a support bundle", may_look).await?, USUAL_QUEUES).await?;
    Ok(DiagnoseResponse { member: member.settings.name.clone(), metrics, log: RecentLog::text() })
}

async fn authorize(
    member: &Member,
    Caller { mut hello, .. }: Caller,
    what: &str,
    check: impl FnOnce(&Policy, &Principal) -> Result<(), Denial>,
) -> Result<Principal, Refusal> {
    gate::check_password(member, &mut hello).await?;
    let (rules, hello) = (member.router.ask(|engine| engine.rules()).await?, Hello { administrative: true, ..hello });
    let principal = rules.sign_in(&hello).map(|admission| admission.principal);
    principal.and_then(|principal| check(&rules.policy(), &principal).map(|()| principal)).map_err(|denial| {
        gate::report(member, &hello, &format!("{what}: {denial}"));
        denial.refusal()
    })
}

async fn scrape(member: &Member, principal: Principal, most_queues: usize) -> Result<String, Refusal> {
    let turn = SCRAPES.acquire().await;
    let own = principal.clone();
    let scrape = Scrape {
        manager: member.router.ask(move |engine| engine.measure(&own)).await?,
        queues: in_parts(member, move |engine, from, queues| engine.measure_queues(&principal, from, queues)).await?,
        most_queues,
        units: in_parts(member, Engine::measure_units).await?,
        replication: Replication::of(member),
    };
    let labels = [("qmgr", &member.settings.queue_manager), ("member", &member.settings.name)];
    let mut registry =
        Registry::with_labels(labels.into_iter().map(|(name, value)| (name.into(), value.clone().into())));
    registry.register_collector(Box::new(scrape));
    // This thread may be the engine's.
    let written = tokio::task::spawn_blocking(move || {
        let (_turn, mut page) = (turn, String::new());
        prometheus_text::encode(&mut page, &registry).map(|()| page)
    });
    written.await.ok().and_then(Result::ok).ok_or_else(|| Reason::UNEXPECTED_ERROR.because("cannot write the metrics"))
}

/// The engine does its other work between the parts.
async fn in_parts<T: Default + Send + 'static>(
    member: &Member,
    step: impl Fn(&Engine, Progress, &mut T) -> Option<Progress> + Clone + Send + 'static,
) -> Result<T, Refusal> {
    let (mut next, mut gathered) = (Some(Progress::default()), T::default());
    while let Some(from) = next {
        let step = step.clone();
        (next, gathered) = member.router.ask(move |engine| (step(engine, from, &mut gathered), gathered)).await?;
    }
    Ok(gathered)
}
