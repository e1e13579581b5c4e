//! Wildcard patterns over characters or topic levels, matched in one pass with no backtracking.

use std::borrow::Borrow;
use std::collections::BTreeMap;

/// The most items between two [`Token::Many`]. It bounds the work for each item of the input.
pub(crate) const RUN_ITEMS: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Token<T> {
    Literal(T),
    /// Any one item.
    One,
    /// Any number of items, even none.
    Many,
}

#[derive(Clone, Debug)]
pub(crate) struct Glob<T> {
    /// No two `Many` are neighbours.
    tokens: Vec<Token<T>>,
    /// The positions of the first and the last `Many`.
    loose: Option<(usize, usize)>,
    runs: Vec<Run<T>>,
}

/// What lies between two `Many`, prepared for a shift-and search: a bit for each position that accepts an item.
#[derive(Clone, Debug)]
struct Run<T> {
    length: usize,
    literals: BTreeMap<T, Vec<u64>>,
    others: Vec<u64>,
}

impl<T: Ord + Clone> Run<T> {
    fn new(tokens: &[Token<T>]) -> Self {
        let set = |mask: &mut Vec<u64>, position: usize| mask[position / 64] |= 1 << (position % 64);
        let mut others = vec![0; tokens.len().div_ceil(64)];
        (0..tokens.len())
            .filter(|position| tokens[*position] == Token::One)
            .for_each(|position| set(&mut others, position));
        let mut literals = BTreeMap::new();
        for (position, token) in tokens.iter().enumerate() {
            if let Token::Literal(item) = token {
                set(literals.entry(item.clone()).or_insert_with(|| others.clone()), position);
            }
        }
        Self { length: tokens.len(), literals, others }
    }

    /// Takes items up to the end of the first occurrence.
    fn find<Key: Ord + ?Sized>(&self, items: &mut impl Iterator<Item: Borrow<Key>>) -> bool
    where
        T: Borrow<Key>,
    {
        let mut matched = [0_u64; RUN_ITEMS / 64];
        let last = self.length - 1;
        items.any(|item| {
            let mut carry = 1;
            for (word, mask) in matched.iter_mut().zip(self.literals.get(item.borrow()).unwrap_or(&self.others)) {
                (*word, carry) = ((*word << 1 | carry) & mask, *word >> 63);
            }
            matched[last / 64] >> (last % 64) & 1 == 1
        })
    }
}

impl<T: Ord + Clone> Glob<T> {
    /// Gives nothing if a run is over [`RUN_ITEMS`] long.
    pub(crate) fn new(mut tokens: Vec<Token<T>>) -> Option<Self> {
        let is_many = |token: &Token<T>| *token == Token::Many;
        tokens.dedup_by(|left, right| is_many(left) && is_many(right));
        let loose = tokens.iter().position(is_many).zip(tokens.iter().rposition(is_many));
        let middle = loose.map_or(&[][..], |(first, last)| &tokens[first..last]);
        let runs = middle.split(is_many).filter(|run| !run.is_empty());
        let runs = runs.map(|run| (run.len() <= RUN_ITEMS).then(|| Run::new(run))).collect::<Option<_>>()?;
        Some(Self { tokens, loose, runs })
    }

    pub(crate) fn tokens(&self) -> &[Token<T>] {
        &self.tokens
    }

    pub(crate) fn matches<Key: Ord + ?Sized, Item: Borrow<Key>>(
        &self,
        mut items: impl DoubleEndedIterator<Item = Item>,
    ) -> bool
    where
        T: Borrow<Key>,
    {
        let accepts = |token: &Token<T>, item: Option<Item>| match (token, item) {
            (Token::Literal(literal), Some(item)) => literal.borrow() == item.borrow(),
            (_, item) => item.is_some(),
        };
        let Some((first, last)) = self.loose else {
            return self.tokens.iter().all(|token| accepts(token, items.next())) && items.next().is_none();
        };
        self.tokens[..first].iter().all(|token| accepts(token, items.next()))
            && self.tokens[last + 1..].iter().rev().all(|token| accepts(token, items.next_back()))
            && self.runs.iter().all(|run| run.find(&mut items))
    }
}

/// Reads a pattern of characters. Gives nothing if the escape comes before anything but a wildcard or itself.
pub(crate) fn character_tokens(text: &str, many: char, one: char, escape: Option<char>) -> Option<Vec<Token<char>>> {
    let mut characters = text.chars();
    let mut tokens = Vec::new();
    while let Some(character) = characters.next() {
        tokens.push(match character {
            _ if Some(character) == escape => {
                Token::Literal(characters.next().filter(|next| [many, one, character].contains(next))?)
            }
            _ if character == many => Token::Many,
            _ if character == one => Token::One,
            _ => Token::Literal(character),
        });
    }
    Some(tokens)
}

/// The definition of a match, which tests compare with.
#[cfg(test)]
pub(crate) fn naive<T: PartialEq>(pattern: &[T], items: &[T], many: &T, one: &T) -> bool {
    match pattern.split_first() {
        None => items.is_empty(),
        Some((first, rest)) if first == many => (0..=items.len()).any(|skip| naive(rest, &items[skip..], many, one)),
        Some((first, rest)) => {
            items.first().is_some_and(|item| first == one || first == item) && naive(rest, &items[1..], many, one)
        }
    }
}
