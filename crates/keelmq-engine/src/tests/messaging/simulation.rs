//! Delayed, expiring and poison messages, publications, and queues that are deleted under their users, while members
//! fail. The reports are the ledger: each committed message must end in one report, of delivery or of expiry.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use keelmq_client::{GetOptions, OpenOptions};
use keelmq_model::attributes::AUDIT_QUEUE;
use keelmq_model::{Disposal, Hello, Message, Open, Subscribe, feedback, report};

use super::{model, subscription, topic};
use crate::tests::calls::{Input, NO_WAIT, text};
use crate::tests::world::World;
use crate::tests::{Seed, seeds};

const DEFINITIONS: &str = "DEFINE QLOCAL(WORK) BOTHRESH(1) BOQNAME(BAD) TRIGGER INITQ(INIT) PROCESS(P)
    DEFINE QLOCAL(BAD)
    DEFINE QLOCAL(REPORTS)
    DEFINE QLOCAL(INIT)
    DEFINE PROCESS(P) APPLICID('p')
    DEFINE QMODEL(TEMPORARY) BOTHRESH(1) TRIGGER TRIGTYPE(EVERY) INITQ(INIT) PROCESS(P)
    DEFINE QMODEL(PERMANENT) DEFTYPE(PERMDYN) BOTHRESH(1) BOQNAME(T)
    DEFINE SUB(A) TOPICSTR('t/#') DEST(A)
    DEFINE SUB(B) TOPICSTR('t/+') DEST(B) USERDATA('b')";
const COMMANDS: [&str; 4] = ["CLEAR QLOCAL(T)", "DELETE QLOCAL(T) PURGE", "DELETE SUB(D)", "CLEAR TOPICSTR('t/x')"];

#[derive(Clone, Copy, PartialEq)]
enum Job {
    Produce,
    Work,
    /// Makes, reads and deletes queue T and subscriptions, about which nothing is promised.
    Meddle,
}

struct Application {
    job: Job,
    client: usize,
    input: Option<u64>,
    /// The bodies that it has put or got in its unit of work.
    unit: Vec<String>,
    /// A request that it waits for, and the bodies that it commits.
    awaited: Option<(u64, Vec<String>)>,
}

#[derive(Default)]
struct Ledger {
    made: u32,
    put: BTreeSet<String>,
    got: Vec<String>,
    /// When each delayed message may first be seen.
    due_ms: BTreeMap<String, u64>,
}

impl Application {
    fn new(world: &mut World, job: Job) -> Self {
        Self { job, client: world.add_client(Hello::default()), input: None, unit: Vec::new(), awaited: None }
    }

    fn is_ready(&mut self, world: &mut World, ledger: &mut Ledger) -> bool {
        let Some((number, bodies)) = &mut self.awaited else { return true };
        match (world.state(self.client).poll_outcome(*number), self.job) {
            (Poll::Pending, _) => return false,
            (Poll::Ready(Ok(_)), Job::Produce) => ledger.put.extend(bodies.drain(..)),
            (Poll::Ready(Ok(_)), Job::Work) => ledger.got.append(bodies),
            (Poll::Ready(Err(_)), _) if self.input == Some(*number) => self.input = None,
            _ => {}
        }
        self.awaited = None;
        true
    }

    fn act(&mut self, world: &mut World, ledger: &mut Ledger, random: &mut Rng) {
        let state = world.state(self.client);
        let number = match (random.u32(..100), self.job, self.input) {
            (0..20, ..) => return self.awaited = Some((state.commit(), std::mem::take(&mut self.unit))),
            (20..24, ..) => return self.back_out(world),
            (_, Job::Produce, _) => return self.produce(world, ledger, random),
            (24..30, Job::Meddle, _) => state.command(keelmq_mqsc::command(random.choice(COMMANDS).unwrap()).unwrap()),
            (.., None) => {
                let options = OpenOptions::default().read_ahead([0, 5][random.usize(..2)]);
                *self.input.insert(state.open_as(self.subject(random), options))
            }
            (30..33, Job::Work, Some(handle)) | (30..45, Job::Meddle, Some(handle)) => {
                self.input = None;
                let disposals = [Disposal::Keep, Disposal::Delete, Disposal::Purge];
                state.dispose(handle, random.choice(disposals).unwrap()).unwrap()
            }
            (.., Some(handle)) => {
                let polled = world.poll_get(Input(self.client, handle), GetOptions::default(), true);
                let Poll::Ready(Ok(Some(message))) = polled else { return };
                let body = text(&message);
                assert!(ledger.due_ms.get(&body).is_none_or(|due_ms| *due_ms <= world.now_ms), "{body} came early");
                return if body.starts_with("poison") { self.back_out(world) } else { self.unit.push(body) };
            }
        };
        self.awaited = Some((number, Vec::new()));
    }

    fn back_out(&mut self, world: &mut World) {
        self.unit.clear();
        self.awaited = Some((world.state(self.client).backout(), Vec::new()));
    }

    fn subject(&self, random: &mut Rng) -> Open {
        let durable = random.bool();
        let name = if durable { "D" } else { "" }.into();
        match random.u32(..6) {
            _ if self.job == Job::Work => model("WORK", ""),
            0 | 1 => model("TEMPORARY", "T"),
            2 => model("PERMANENT", "T"),
            3 => model("T", ""),
            _ => {
                let lifetime_ms = random.bool().then(|| random.u64(..2000));
                subscription(Subscribe { topic: "#".into(), durable, name, lifetime_ms, ..Subscribe::default() })
            }
        }
    }

    fn produce(&mut self, world: &mut World, ledger: &mut Ledger, random: &mut Rng) {
        let kind = random.choice(["work", "work", "poison", "news", "stray"]).unwrap();
        ledger.made += 1;
        let (body, delay_ms) = (format!("{kind}{}", ledger.made), random.u64(..3) * random.u64(..600));
        ledger.due_ms.insert(body.clone(), world.now_ms + delay_ms);
        let mut message = Message::text(&body).with_priority(random.u32(..2)).with(|it| it.delay_ms = delay_ms);
        if kind != "news" && random.bool() {
            message = message.with_expiry(Duration::from_millis(delay_ms + random.u64(1..1500)));
        }
        let reports = report::COA_WITH_DATA | report::COD_WITH_DATA | report::EXPIRATION_WITH_DATA;
        let (queue, mut target, reports_to) = match kind {
            "news" => ("", topic("t/x"), "T"),
            "stray" => ("T", None, "T"),
            _ => ("WORK", None, "REPORTS"),
        };
        target.iter_mut().flat_map(|it| &mut it.publication).for_each(|it| it.retain = random.bool());
        let (message, syncpoint) = (message.with_report(reports).with_reports_to(reports_to), random.bool());
        let (number, _) = world.state(self.client).put_to(queue, target, message, syncpoint, None);
        if syncpoint { self.unit.push(body) } else { self.awaited = Some((number, vec![body])) }
    }
}

fn take_all(world: &mut World, queue: &str) -> Vec<Message> {
    let client = world.connect();
    let input = world.open(client, queue);
    let messages = std::iter::from_fn(|| world.get_with(input, NO_WAIT).unwrap()).collect();
    world.commit(client).unwrap();
    world.close(input);
    messages
}

/// Returns how many messages expired, were moved as poison, and were published.
fn simulate(seed: u64) -> [usize; 3] {
    let random = &mut Rng::with_seed(seed);
    let (mut world, operator) = World::with_queues();
    DEFINITIONS.lines().for_each(|line| drop(world.mqsc(operator, line.trim()).unwrap()));
    let monitor = world.open(operator, "INIT");
    let jobs = [Job::Produce, Job::Produce, Job::Work, Job::Work, Job::Meddle, Job::Meddle, Job::Meddle];
    let mut applications = jobs.map(|job| Application::new(&mut world, job));
    let (mut ledger, calm) = (Ledger::default(), random.u32(..8));
    for _ in 0..8000 {
        let application = &mut applications[random.usize(..jobs.len())];
        match random.u32(..2000) {
            0..500 if application.is_ready(&mut world, &mut ledger) => application.act(&mut world, &mut ledger, random),
            500..515 => world.pass_time(random.u64(..500)),
            515..517 => world.go_away(application.client),
            517..540 => world.clients[application.client].away = false,
            540..542 if application.job != Job::Produce => {
                world.go_away(application.client);
                *application = Application::new(&mut world, application.job);
            }
            _ if random.u32(..=calm) == 0 => world.stumble(random),
            _ => random.choice(world.steps()).into_iter().for_each(|step| world.take(step)),
        }
    }
    for application in &mut applications {
        world.come_back(application.client);
        assert!(application.is_ready(&mut world, &mut ledger), "a call never returns");
        world.state(application.client).close();
    }
    (0..20).for_each(|_| world.wait(1000));
    world.close(monitor);
    audit(&mut world, operator, &ledger)
}

fn audit(world: &mut World, operator: usize, ledger: &Ledger) -> [usize; 3] {
    let [left, bad, a, b] = ["WORK", "BAD", "A", "B"].map(|queue| take_all(world, queue));
    let (reports, bodies) = (take_all(world, "REPORTS"), |of: &[Message]| of.iter().map(text).collect::<Vec<_>>());
    let sorted = |mut bodies: Vec<String>| {
        bodies.sort();
        bodies
    };
    let reported = |code| sorted(reports.iter().filter(|it| it.feedback() == Some(code)).map(text).collect());
    let [arrived, delivered, expired] = [feedback::COA, feedback::COD, feedback::EXPIRATION].map(reported);
    let put = |kinds: &[char]| ledger.put.iter().filter(|body| body.starts_with(kinds)).cloned().collect::<Vec<_>>();
    assert_eq!(sorted([&delivered[..], &expired].concat()), put(&['p', 'w']));
    assert!(arrived.is_sorted_by(|one, next| one < next) && delivered.iter().all(|body| arrived.contains(body)));
    let got = sorted([&ledger.got[..], &bodies(&left), &bodies(&bad)].concat());
    assert!(got.is_sorted_by(|one, next| one < next) && got.iter().all(|body| delivered.contains(body)));
    assert_eq!((bodies(&a), sorted(bodies(&a))), (bodies(&b), put(&['n'])));

    // What is left belongs to the permanent objects, and once they are cleared there is nothing.
    for command in ["DELETE SUB(D)", "DELETE QLOCAL(T) PURGE"] {
        assert!(world.mqsc(operator, command).err().is_none_or(|it| it == keelmq_model::Reason::UNKNOWN_OBJECT_NAME));
    }
    for queue in ["INIT", "SYSTEM.DEAD.LETTER.QUEUE"] {
        world.mqsc(operator, &format!("CLEAR QLOCAL({queue})")).unwrap();
    }
    assert!(world.mqsc(operator, "DISPLAY QLOCAL(SYSTEM.MANAGED.*)").is_err());
    let queues = world.mqsc(operator, "DISPLAY QLOCAL(*) CURDEPTH").unwrap().objects;
    assert_eq!(queues.iter().find(|queue| queue.name != AUDIT_QUEUE && queue.integer("CURDEPTH") != 0), None);
    world.assert_replicas_equal();
    assert_eq!(world.stored_messages(), []);
    [expired.len(), bad.len(), a.len()]
}

#[test]
fn every_message_is_accounted_for_once() {
    let mut totals = [0; 3];
    for seed in seeds(30) {
        let _seed = Seed(seed);
        totals.iter_mut().zip(simulate(seed)).for_each(|(total, count)| *total += count);
    }
    // An idle run must not pass.
    let runs = seeds(30).count();
    assert!(runs == 1 || totals.iter().all(|total| *total > runs), "{totals:?}");
}
