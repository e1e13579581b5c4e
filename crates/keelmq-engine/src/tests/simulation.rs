//! Pipelining applications run side by side, while streams break, frames come late, graces run out, applications
//! crash and members fail. The history is checked afterwards. A seed replays exactly.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::task::Poll;

use bytes::Bytes;
use fastrand::Rng;
use keelmq_client::{GetOptions, OpenOptions};
use keelmq_model::{Hello, Reason};

use super::calls::{Input, text};
use super::world::World;
use super::{Seed, seeds};

/// Its producer, and its number.
type Body = (usize, u32);

#[derive(Clone, Default)]
struct Unit {
    puts: Vec<(&'static str, Body)>,
    gets: Vec<(&'static str, Body)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Job {
    Produce(&'static str),
    /// From the first queue to the second, or to nowhere.
    Move(&'static str, Option<&'static str>),
}

/// A has one consumer, and so has B behind it, so both keep order. C has rivals.
const JOBS: [Job; 7] = [
    Job::Produce("A"),
    Job::Produce("A"),
    Job::Produce("C"),
    Job::Move("A", Some("B")),
    Job::Move("B", None),
    Job::Move("C", None),
    Job::Move("C", None),
];

struct Application {
    job: Job,
    client: usize,
    input: Option<u64>,
    unit: Unit,
    /// Requests that end a unit, with what they do if they succeed.
    awaited: VecDeque<(u64, Unit)>,
    sent: u32,
}

#[derive(Default)]
struct History {
    committed: Vec<Unit>,
    /// Those of applications that crashed before the answer.
    unknown: Vec<Unit>,
    backed_out: usize,
}

fn parse(text: &str) -> Body {
    let (producer, number) = text.trim_end_matches('\'').split_once('-').unwrap();
    (producer.parse().unwrap(), number.parse().unwrap())
}

impl Application {
    fn new(world: &mut World, job: Job) -> Self {
        let client = world.add_client(Hello::default());
        Self { job, client, input: None, unit: Unit::default(), awaited: VecDeque::new(), sent: 0 }
    }

    fn collect(&mut self, world: &mut World, history: &mut History) {
        assert_eq!(world.state(self.client).ended(), None);
        while let Some((number, _)) = self.awaited.front()
            && let Poll::Ready(outcome) = world.state(self.client).poll_outcome(*number)
        {
            let (_, unit) = self.awaited.pop_front().unwrap();
            match outcome {
                Ok(_) => history.committed.push(unit),
                Err(failure) => {
                    assert_eq!((failure.refusal.reason(), unit.gets.is_empty()), (Reason::BACKED_OUT, false));
                    history.backed_out += 1;
                }
            }
        }
    }

    fn act(&mut self, world: &mut World, random: &mut Rng) {
        let client = self.client;
        match (random.u32(..100), self.job, self.input) {
            _ if self.awaited.len() > 8 => {}
            (0..20, ..) => self.awaited.push_back((world.state(client).commit(), std::mem::take(&mut self.unit))),
            (20..23, ..) => {
                self.unit = Unit::default();
                self.awaited.push_back((world.state(client).backout(), Unit::default()));
            }
            (23..55, Job::Produce(queue), _) => {
                self.sent += 1;
                let (put, body) = ((queue, (client, self.sent)), format!("{client}-{}", self.sent));
                if self.unit.puts.is_empty() && random.bool() {
                    self.awaited
                        .push_back((world.start_send(client, queue, body), Unit { puts: vec![put], gets: vec![] }));
                } else {
                    world.start_put(client, queue, body);
                    self.unit.puts.push(put);
                }
            }
            (_, Job::Produce(_), _) => {}
            (_, Job::Move(from, _), None) => {
                let options = OpenOptions::default().read_ahead([0, 1, 4, 50][random.usize(..4)]);
                // It selects every message, but takes them by another path.
                let options = if random.bool() { options.selector("JMSPriority < 9") } else { options };
                self.input = Some(world.state(client).open(from, options));
            }
            (23..25, _, Some(handle)) => {
                world.state(client).close_handle(handle);
                self.input = None;
            }
            (25..28, _, Some(handle)) => world.state(client).cancel_get(handle),
            (_, Job::Move(from, to), Some(handle)) => {
                if let Poll::Ready(got) = world.poll_get(Input(client, handle), GetOptions::default(), true) {
                    let body = text(&got.unwrap().unwrap());
                    self.unit.gets.push((from, parse(&body)));
                    self.unit.puts.extend(to.map(|to| (to, parse(&body))));
                    to.map(|to| world.start_put(client, to, body));
                }
            }
        }
    }
}

/// Returns the log, and the history with what was left on the queues as its last unit.
fn simulate(seed: u64) -> (Vec<Bytes>, History) {
    let random = &mut Rng::with_seed(seed);
    let (mut world, operator) = World::with_queues();
    world.mqsc(operator, "DEFINE QLOCAL(C)").unwrap();
    let mut applications = JOBS.map(|job| Application::new(&mut world, job));
    let mut history = History::default();
    // Some runs are mostly calm, and get further between faults.
    let calm = random.u32(..8);
    for _ in 0..6000 {
        let application = &mut applications[random.usize(..JOBS.len())];
        application.collect(&mut world, &mut history);
        match random.u32(..2000) {
            0..500 => application.act(&mut world, random),
            500..510 => world.pass_time(random.u64(..600)),
            510..512 => world.go_away(application.client),
            512..530 => world.clients[application.client].away = false,
            // A successor that opened before the member saw the crash would be a rival, and could overtake.
            530 => {
                world.go_away(application.client);
                world.settle();
                history.unknown.extend(application.awaited.drain(..).map(|(_, unit)| unit));
                *application = Application::new(&mut world, application.job);
            }
            _ if random.u32(..=calm) == 0 => world.stumble(random),
            _ => random.choice(world.steps()).into_iter().for_each(|step| world.take(step)),
        }
    }
    for application in &mut applications {
        world.come_back(application.client);
        application.collect(&mut world, &mut history);
        assert!(application.awaited.is_empty(), "a call never returns");
        world.state(application.client).close();
    }
    world.wait(1000);
    world.assert_replicas_equal();
    let mut rest = Unit::default();
    for queue in ["A", "B", "C"] {
        rest.gets.extend(world.drain(queue).split_whitespace().map(|word| (queue, parse(word))));
        assert_eq!(world.depth(operator, queue), 0);
    }
    assert_eq!(world.stored_messages(), []);
    history.committed.push(rest);
    (world.log, history)
}

fn check(history: &History) -> Result<(), String> {
    let all = |units: &[Unit], side: fn(&Unit) -> &Vec<(&'static str, Body)>| -> Vec<_> {
        units.iter().flat_map(side).copied().collect()
    };
    let gets = all(&history.committed, |unit| &unit.gets);
    let got: BTreeSet<_> = gets.iter().copied().collect();
    let put: BTreeSet<_> = all(&history.committed, |unit| &unit.puts).into_iter().collect();
    let (maybe_put, maybe_got) = (all(&history.unknown, |unit| &unit.puts), all(&history.unknown, |unit| &unit.gets));
    if got.len() != gets.len() {
        return Err("a message was repeated".into());
    }
    if let Some(lost) = put.difference(&got).find(|message| !maybe_got.contains(message)) {
        return Err(format!("{lost:?} was lost"));
    }
    if let Some(stray) = got.difference(&put).find(|message| !maybe_put.contains(message)) {
        return Err(format!("{stray:?} was never committed"));
    }
    for unit in history.unknown.iter().filter(|unit| unit.gets.is_empty()) {
        let missing = unit.puts.iter().any(|message| !got.contains(message) && !maybe_got.contains(message));
        if missing && unit.puts.iter().any(|message| got.contains(message)) {
            return Err(format!("only part of {:?} was committed", unit.puts));
        }
    }
    let mut last = BTreeMap::new();
    for (queue, (producer, number)) in gets.into_iter().filter(|(queue, _)| *queue != "C") {
        if last.insert((queue, producer), number).is_some_and(|previous| previous > number) {
            return Err(format!("{producer}-{number} was overtaken on {queue}"));
        }
    }
    Ok(())
}

#[test]
fn nothing_is_lost_repeated_split_or_reordered() {
    let (mut moved, mut backed_out) = (0, 0);
    for seed in seeds(100) {
        let _seed = Seed(seed);
        let (_, history) = simulate(seed);
        check(&history).unwrap();
        moved += history.committed.iter().filter(|unit| !unit.gets.is_empty() && !unit.puts.is_empty()).count();
        backed_out += history.backed_out;
    }
    // An idle run must not pass.
    let runs = seeds(100).count();
    assert!(runs == 1 || (moved > runs && backed_out > 0), "{moved} units moved, {backed_out} backed out");
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(simulate(1).0, simulate(1).0);
    assert_ne!(simulate(1).0, simulate(2).0);
}

#[test]
fn the_check_can_fail() {
    let [first, second] = [1, 2].map(|number| ("A", (0, number)));
    let puts = Unit { puts: vec![first, second], gets: vec![] };
    let verdict = |gets: &[_], known: bool| {
        let mut history = History::default();
        if known { &mut history.committed } else { &mut history.unknown }.push(puts.clone());
        history.committed.push(Unit { puts: vec![], gets: gets.to_vec() });
        check(&history).err().unwrap_or_default()
    };
    assert_eq!(verdict(&[first, second], true), "");
    assert!(verdict(&[first], true).contains("lost"));
    assert!(verdict(&[first, second, second], true).contains("repeated"));
    assert!(verdict(&[second, first], true).contains("overtaken"));
    assert!(verdict(&[first, second, ("A", (0, 3))], true).contains("never committed"));
    assert!(verdict(&[second], false).contains("part"));
}
