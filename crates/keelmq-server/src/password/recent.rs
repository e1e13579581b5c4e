//! A map that forgets what has not been used lately.

use std::collections::HashMap;
use std::hash::Hash;

/// It keeps at least so many entries, and at most twice that.
const KEPT: usize = 1 << 15;

pub(super) struct Recent<K, V> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { young: HashMap::new(), old: HashMap::new() }
    }
}

impl<K: Copy + Eq + Hash, V: Copy> Recent<K, V> {
    pub(super) fn get(&mut self, key: K) -> Option<V> {
        self.young.get(&key).copied().or_else(|| self.old.remove(&key).inspect(|value| self.insert(key, *value)))
    }

    pub(super) fn insert(&mut self, key: K, value: V) {
        if self.young.len() == KEPT {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_used_stays_and_the_rest_is_bounded() {
        let mut recent = Recent::default();
        for key in 0..KEPT * 3 {
            recent.insert(key, ());
            assert!(recent.get(0).is_some());
        }
        assert!(recent.get(1).is_none() && recent.young.len() + recent.old.len() <= KEPT * 2);
    }
}
