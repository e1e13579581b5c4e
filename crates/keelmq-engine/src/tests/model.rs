//! Random calls, one at a time, must give exactly what a few lists give, whatever fails in the middle of them.

use std::collections::BTreeMap;
use std::task::Poll;

use fastrand::Rng;
use keelmq_model::{Id, Message};

use super::calls::{Input, NO_WAIT, text};
use super::world::World;
use super::{Seed, seeds};

const QUEUES: [&str; 2] = ["A", "B"];

#[derive(Clone)]
struct Item {
    body: String,
    priority: u32,
    colour: u8,
    backouts: u32,
    holder: Option<usize>,
}

#[derive(Default)]
struct Model {
    /// By queue, falling priority and commit order.
    items: BTreeMap<(usize, u32, u64), Item>,
    uncommitted: Vec<(usize, usize, Item)>,
    commits: u64,
}

impl Model {
    fn add(&mut self, queue: usize, item: Item) {
        self.commits += 1;
        self.items.insert((queue, 9 - item.priority, self.commits), item);
    }

    fn get(&mut self, client: usize, queue: usize, colour: u8, syncpoint: bool) -> Option<(String, u32)> {
        let wanted = |item: &Item| item.holder.is_none() && (colour == 0 || item.colour == colour);
        let (&key, item) = self.items.iter_mut().find(|(key, item)| key.0 == queue && wanted(item))?;
        item.holder = Some(client);
        let found = (item.body.clone(), item.backouts);
        self.items.retain(|other, _| syncpoint || *other != key);
        Some(found)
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

    fn join(&mut self) -> [Input; 2] {
        let client = self.connect();
        QUEUES.map(|queue| self.open(client, queue))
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
            let input @ Input(client, _) = applications[slot][queue];
            let id = Id::new([colour]).unwrap();
            match random.u32(..100) {
                0..42 => {
                    let item = Item {
                        body: call.to_string(),
                        priority: random.u32(..3) * 4,
                        colour,
                        backouts: 0,
                        holder: None,
                    };
                    let message = Message::text(&item.body).with_priority(item.priority).with_correlation_id(id);
                    let (number, _) = world.state(client).put(QUEUES[queue], message, syncpoint, None);
                    world.succeed(random, client, number);
                    if syncpoint { model.uncommitted.push((client, queue, item)) } else { model.add(queue, item) }
                }
                42..75 => {
                    let options = NO_WAIT.correlation_id(id);
                    let got = world.stumble_until(random, |world| world.poll_get(input, options, syncpoint)).unwrap();
                    let got = got.map(|message| (text(&message), message.backout_count()));
                    assert_eq!(got, model.get(client, queue, colour, syncpoint));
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
        assert_eq!(world.contents(0).1.len(), model.items.len());
    }
}
