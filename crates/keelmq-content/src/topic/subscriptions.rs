//! Finds the subscriptions that match a topic without looking at the others.
//!
//! Patterns are filed in a tree of their levels or characters. A node is only the hash of the path to it, so the tree
//! is one flat table. It yields candidates, and each pattern has the last word: a collision costs only time.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};

use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};

use super::{Matcher, Pattern, Scheme, literals};
use crate::glob::Token;

/// How far past its first wildcard a pattern is filed. It bounds the nodes that one pattern keeps in play.
const WILD_DEPTH: usize = 16;

type Node = u64;

#[derive(Clone, Debug)]
pub struct Subscriptions<T> {
    hasher: RandomState,
    /// How many patterns pass through each node.
    nodes: HashMap<Node, usize>,
    /// The patterns that end at each node.
    patterns: HashMap<Node, HashMap<Pattern, BTreeSet<T>>>,
}

impl<T> Default for Subscriptions<T> {
    fn default() -> Self {
        Self { hasher: RandomState::default(), nodes: HashMap::default(), patterns: HashMap::default() }
    }
}

impl<T: Ord + Copy> Subscriptions<T> {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn insert(&mut self, pattern: &Pattern, subscription: T) {
        let (path, end) = self.path(pattern);
        let subscriptions = self.patterns.entry(end).or_default().entry(pattern.clone()).or_default();
        if subscriptions.is_empty() {
            path.into_iter().for_each(|node| *self.nodes.entry(node).or_default() += 1);
        }
        subscriptions.insert(subscription);
    }

    /// Does nothing if the subscription is not there.
    pub fn remove(&mut self, pattern: &Pattern, subscription: T) {
        let (path, end) = self.path(pattern);
        let Some(patterns) = self.patterns.get_mut(&end) else { return };
        let Some(subscriptions) = patterns.get_mut(pattern) else { return };
        subscriptions.remove(&subscription);
        if !subscriptions.is_empty() {
            return;
        }
        patterns.remove(pattern);
        if patterns.is_empty() {
            self.patterns.remove(&end);
        }
        for node in path {
            if let Entry::Occupied(mut uses) = self.nodes.entry(node) {
                *uses.get_mut() -= 1;
                if *uses.get() == 0 {
                    uses.remove();
                }
            }
        }
    }

    /// Replaces the contents of `found` with the subscriptions that match, sorted and each once.
    pub fn matching(&self, topic: &str, found: &mut Vec<T>) {
        found.clear();
        for (pattern, subscriptions) in self.candidates(topic) {
            if pattern.matches(topic) {
                found.extend(subscriptions);
            }
        }
        found.sort_unstable();
        found.dedup();
    }

    pub(super) fn candidates(&self, topic: &str) -> impl Iterator<Item = (&Pattern, &BTreeSet<T>)> {
        let ends = self.walk(Scheme::Topic, topic.split('/')).chain(self.walk(Scheme::Character, topic.chars()));
        ends.filter_map(|node| self.patterns.get(&node)).flatten()
    }

    fn root(&self, scheme: Scheme) -> Node {
        self.hasher.hash_one(scheme)
    }

    fn child<Item: Hash>(&self, parent: Node, token: &Token<Item>) -> Node {
        self.hasher.hash_one((parent, token))
    }

    /// The pattern's nodes, and the last of them.
    fn path(&self, pattern: &Pattern) -> (Vec<Node>, Node) {
        let root = self.root(pattern.scheme());
        match &pattern.0.matcher {
            Matcher::Levels(glob) => self.path_from(root, glob.tokens()),
            Matcher::Characters(glob) => self.path_from(root, glob.tokens()),
        }
    }

    fn path_from<Item: Hash>(&self, root: Node, tokens: &[Token<Item>]) -> (Vec<Node>, Node) {
        let (filed, rest) = tokens.split_at(tokens.len().min(literals(tokens).count() + WILD_DEPTH));
        let anything = (!rest.is_empty() && !matches!(filed.last(), Some(Token::Many))).then_some(Token::Many);
        let (mut path, mut node) = (vec![root], root);
        for token in filed.iter().chain(&anything) {
            node = self.child(node, token);
            path.push(node);
        }
        (path, node)
    }

    /// The nodes that all of `items` lead to.
    fn walk<Item: Hash>(&self, scheme: Scheme, mut items: impl Iterator<Item = Item>) -> impl Iterator<Item = Node> {
        let exists = |node: &Node| self.nodes.contains_key(node);
        let mut reached: Vec<_> = Some(self.root(scheme)).into_iter().filter(exists).collect();
        let mut next = Vec::new();
        // The node of a `Many` takes any item, so it stays in play once reached.
        let mut staying = HashSet::default();
        while !(reached.is_empty() && staying.is_empty()) {
            staying.extend(reached.iter().map(|node| self.child(*node, &Token::<Item>::Many)).filter(exists));
            let Some(item) = items.next() else { break };
            let tokens = [Token::Literal(item), Token::One];
            for node in reached.drain(..).chain(staying.iter().copied()) {
                next.extend(tokens.iter().map(|token| self.child(node, token)).filter(exists));
            }
            std::mem::swap(&mut reached, &mut next);
        }
        reached.into_iter().chain(staying)
    }
}
