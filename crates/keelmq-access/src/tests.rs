//! The rules by example, and against models that use no index. The engine's tests run their remedies as MQSC.

mod addresses;
mod admission;
mod profiles;

use fastrand::Rng;
use keelmq_model::{Object, ObjectKind};

use crate::Policy;

/// Runs a property with each of some seeds, which a failure names.
fn for_seeds(count: u64, property: impl Fn(u64, &mut Rng)) {
    (0..count).for_each(|seed| property(seed, &mut Rng::with_seed(seed)));
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// `attributes` is like `TYPE=USERMAP CLNTUSER=ann`.
fn object(kind: ObjectKind, name: &str, attributes: &str) -> Object {
    let pairs = attributes.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.fold(Object::new(kind, name), |object, (keyword, value)| object.with(keyword, value))
}

fn policy_of<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Policy {
    let mut policy = Policy::default();
    objects.into_iter().for_each(|object| assert!(policy.set(object), "{object:?}"));
    policy
}
