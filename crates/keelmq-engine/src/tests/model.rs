//! Random calls, one at a time, must give exactly what a few lists give, whatever fails in the middle of them.

use std::collections::BTreeMap;
use std::task::Poll;

use fastrand::Rng;
use keelmq_client::{Browse, OpenOptions};
use keelmq_model::{Id, Message, Reason};

use super::calls::{Input, NO_WAIT, text};
use super::world::World;
use super::{Seed, seeds};

const QUEUES: [&str; 2] = ["A", "B"];

#[derive(Clone)]
struct Item {
    body: String,
    priority: u32,
    colour: u8,
    is_even: bool,
    backouts: u32,
    holder: Option<usize>,
}

/// Queue, falling priority and commit order.
type Place = (usize, u32, u64);

/// What a get or a browse asks for.
#[derive(Clone, Copy)]
struct Wanted {
    queue: usize,
    colour: u8,
    only_even: bool,
}

impl Wanted {
    fn accepts(self, queue: usize, item: &Item) -> bool {
        let matches = (self.colour == 0 || item.colour == self.colour) && (item.is_even || !self.only_even);
        queue == self.queue && item.holder.is_none() && matches
    }
}

#[derive(Default)]
struct Model {
    items: BTreeMap<Place, Item>,
    /// By client and handle.
    cursors: BTreeMap<(usize, u64), Place>,
    uncommitted: Vec<(usize, usize, Item)>,
    commits: u64,
}

impl Model {
    fn add(&mut self, queue: usize, item: Item) {
        self.commits += 1;
        self.items.insert((queue, 9 - item.priority, self.commits), item);
    }

    fn get(&mut self, client: usize, wanted: Wanted, syncpoint: bool) -> Option<(String, u32)> {
        let first = self.items.iter().find(|(key, item)| wanted.accepts(key.0, item)).map(|(key, _)| *key);
        let own = (self.uncommitted.iter().enumerate())
            .filter(|(_, put)| syncpoint && put.0 == client && wanted.accepts(put.1, &put.2))
            .map(|(index, put)| (9 - put.2.priority, index))
            .min();
        match own {
            Some((lane, index)) if first.is_none_or(|first| lane < first.1) => {
                Some((self.uncommitted.remove(index).2.body, 0))
            }
            _ => self.take(client, first?, syncpoint),
        }
    }

    fn take(&mut self, client: usize, key: Place, syncpoint: bool) -> Option<(String, u32)> {
        let item = self.items.get_mut(&key).filter(|item| item.holder.is_none())?;
        item.holder = Some(client);
        let found = (item.body.clone(), item.backouts);
        self.items.retain(|other, _| syncpoint || *other != key);
        Some(found)
    }

    fn browse(&mut self, Input(client, handle): Input, browse: Browse, wanted: Wanted) -> Option<(String, u32)> {
        let after = self.cursors.get(&(client, handle)).filter(|_| browse == Browse::Next);
        let (key, item) = self.items.iter().find(|(key, item)| Some(*key) > after && wanted.accepts(key.0, item))?;
        self.cursors.insert((client, handle), *key);
        Some((item.body.clone(), item.backouts))
    }

    fn end_unit(&mut self, client: usize, commit: bool) {
        for (_, queue, item) in self.uncommitted.extract_if(.., |put| put.0 == client).collect::<Vec<_>>() {
            if commit {
                self.add(queue, item);
            }
        }
        self.items.retain(|_, item| !commit || item.holder != Some(client));
        for item in self.items.values_mut().filter(|item| item.holder == Some(client)) {
            (item.holder, item.backouts) = (None, item.backouts + 1);
        }
    }

    fn depth(&self, queue: usize) -> usize {
        let free = self.items.iter().filter(|(key, item)| key.0 == queue && item.holder.is_none());
        free.count() + self.uncommitted.iter().filter(|put| put.1 == queue).count()
    }
}

impl World {
    /// One random step, or now and then a fault. No time passes, so no grace runs out.
    pub(super) fn stumble(&mut self, random: &mut Rng) {
        let member = random.usize(..self.members.len());
        match random.u32(..200) {
            0..2 => self.fail_over(random.usize(..=self.proposed.len())),
            2..7 => self.cut(random.usize(..self.clients.len())),
            7..27 => self.advance_checkpoint(member),
            27..37 => self.catch_up(member),
            37..39 if member != self.active => self.restart(member),
            _ => random.choice(self.steps()).into_iter().for_each(|step| self.take(step)),
        }
    }

    fn stumble_until<T>(&mut self, random: &mut Rng, mut poll: impl FnMut(&mut Self) -> Poll<T>) -> T {
        for _ in 0..100_000 {
            match poll(self) {
                Poll::Ready(result) => return result,
                Poll::Pending => self.stumble(random),
            }
        }
        panic!("the call never returns");
    }

    fn succeed(&mut self, random: &mut Rng, client: usize, number: u64) {
        self.stumble_until(random, |world| world.state(client).poll_outcome(number)).unwrap();
    }

    /// For each queue, a handle without a selector and one with.
    fn join(&mut self) -> [[Input; 2]; 2] {
        let client = self.connect();
        let options = |selector| OpenOptions::default().and_browse().selector(selector);
        QUEUES.map(|queue| ["", "parity = 0"].map(|selector| self.open_with(client, queue, options(selector)).unwrap()))
    }
}

#[test]
fn the_engine_agrees_with_the_model() {
    for seed in seeds(60) {
        let _seed = Seed(seed);
        let random = &mut Rng::with_seed(seed);
        let (mut world, _) = World::with_queues();
        let mut model = Model::default();
        let mut applications = [(); 3].map(|()| world.join());
        for call in 0..300 {
            let (slot, queue, syncpoint, colour) =
                (random.usize(..3), random.usize(..2), random.bool(), random.u8(..3));
            let wanted = Wanted { queue, colour, only_even: random.bool() };
            let input @ Input(client, handle) = applications[slot][queue][usize::from(wanted.only_even)];
            let summary = |message: Message| (text(&message), message.backout_count());
            let id = Id::new([colour]).unwrap();
            match random.u32(..130) {
                0..42 => {
                    let item = Item {
                        body: call.to_string(),
                        priority: random.u32(..3) * 4,
                        colour,
                        is_even: call % 2 == 0,
                        backouts: 0,
                        holder: None,
                    };
                    let message = Message::text(&item.body).with_priority(item.priority).with_correlation_id(id);
                    let message = message.with_property("parity", call % 2);
                    let (number, _) = world.state(client).put(QUEUES[queue], message, syncpoint, None);
                    world.succeed(random, client, number);
                    if syncpoint { model.uncommitted.push((client, queue, item)) } else { model.add(queue, item) }
                }
                42..75 => {
                    let options = NO_WAIT.correlation_id(id);
                    let got = world.stumble_until(random, |world| world.poll_get(input, options, syncpoint)).unwrap();
                    assert_eq!(got.map(summary), model.get(client, wanted, syncpoint));
                }
                roll @ 100..124 => {
                    let (browse, options) =
                        (if roll < 106 { Browse::First } else { Browse::Next }, NO_WAIT.correlation_id(id));
                    let got =
                        world.stumble_until(random, |world| world.state(client).poll_browse(handle, browse, &options));
                    assert_eq!(got.unwrap().map(summary), model.browse(input, browse, wanted));
                }
                124.. => {
                    let got =
                        world.stumble_until(random, |world| world.poll_get(input, NO_WAIT.under_cursor(), syncpoint));
                    let under = model.cursors.get(&(client, handle)).copied();
                    let expected = under.and_then(|key| model.take(client, key, syncpoint));
                    assert_eq!(got.map(|got| summary(got.unwrap())), expected.ok_or(Reason::NO_MSG_UNDER_CURSOR));
                }
                roll @ 75..95 => {
                    let number = if roll < 88 { world.state(client).commit() } else { world.state(client).backout() };
                    world.succeed(random, client, number);
                    model.end_unit(client, roll < 88);
                }
                95..97 => {
                    world.settle();
                    world.go_away(client);
                    world.wait(1000);
                    model.end_unit(client, false);
                    applications[slot] = world.join();
                }
                _ => {
                    world.settle();
                    assert_eq!(world.depth(client, QUEUES[queue]) as usize, model.depth(queue));
                }
            }
        }
        world.settle();
        world.assert_replicas_equal();
        assert_eq!(world.stored_messages().len(), model.items.len());
    }
}
