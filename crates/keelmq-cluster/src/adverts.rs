//! The objects that this queue manager shows to its clusters.

use std::collections::BTreeMap;

use keelmq_model::Object;

use crate::limits;
use crate::record::size;
use crate::repository::Repository;
use crate::store::Key;
use crate::wire::Kind;

struct Advert {
    /// It may name clusters that this queue manager has yet to join.
    clusters: Vec<String>,
    object: Object,
    /// It has been advertised since the load.
    confirmed: bool,
}

#[derive(Default)]
pub(crate) struct Adverts {
    by_key: BTreeMap<Key, Advert>,
    bytes: usize,
}

impl Repository {
    /// Replaces this queue manager's records of that kind and name. With no clusters it withdraws them. A cluster that
    /// has no role yet gets its record when it has one.
    pub fn advertise(&mut self, kind: Kind, name: &str, clusters: &[String], object: Object) {
        self.busy = true;
        let key = (kind, name.to_owned());
        let adverts = &mut self.adverts;
        if let Some(old) = adverts.by_key.remove(&key) {
            adverts.bytes -= size(name, Some(&old.object));
        }
        if !clusters.is_empty() {
            let bytes = adverts.bytes + size(name, Some(&object));
            if !kind.allows(name) {
                self.local.outbox.warn(format!("'{name:.48}' is not advertised: its name is empty or too long"));
            } else if bytes > limits::OWNER_BYTES {
                self.local.outbox.warn(format!("'{name:.48}' is not advertised: the cluster records are at 48 MiB"));
            } else {
                adverts.bytes = bytes;
                adverts.by_key.insert(key.clone(), Advert { clusters: clusters.into(), object, confirmed: true });
            }
        }
        self.publish(&key);
    }

    /// Withdraws what was loaded and has not been advertised since. Call it once every clustered object has been: an
    /// object's deletion may have been committed without the poll that withdrew it, and a backup may hold either.
    pub fn withdraw_unconfirmed(&mut self) {
        let stale = self.adverts.by_key.iter().filter(|(_, advert)| !advert.confirmed);
        for (kind, name) in stale.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.advertise(kind, &name, &[], Object::default());
        }
    }

    fn publish(&mut self, key: &Key) {
        let (advert, (kind, name)) = (self.adverts.by_key.get(key), key);
        let mut shown = false;
        for (cluster_name, cluster) in self.clusters.iter_mut().filter(|(_, cluster)| cluster.is_member()) {
            let object = advert.filter(|advert| advert.clusters.contains(cluster_name)).map(|advert| &advert.object);
            shown |= object.is_some();
            cluster.publish(&mut self.local, *kind, name, object);
        }
        if *kind == Kind::Queue {
            self.host(name, shown);
        }
    }

    /// Keeps a name subscribed while a queue here has it.
    fn host(&mut self, name: &str, hosted: bool) {
        let used_ms = self.local.names.interests.get(name).map(|interest| interest.used_ms);
        if hosted && used_ms.is_none() {
            self.subscribe(name, 0);
        }
        self.local.names.set_hosted(name, hosted);
        if !hosted && used_ms == Some(0) {
            self.unsubscribe(name);
        }
    }

    pub(crate) fn publish_all(&mut self) {
        for key in self.adverts.by_key.keys().cloned().collect::<Vec<_>>() {
            self.publish(&key);
        }
    }

    /// Takes the loaded records of this queue manager as its adverts.
    pub(crate) fn recall_adverts(&mut self) {
        let Adverts { by_key, bytes } = &mut self.adverts;
        let views = self.clusters.values().filter_map(|cluster| cluster.store.views.get(&self.local.name));
        for record in views.flat_map(|view| view.all()) {
            let advert = by_key.entry((record.kind, record.name.clone())).or_insert_with(|| {
                *bytes += size(&record.name, Some(&record.object));
                Advert { clusters: Vec::new(), object: record.object.clone(), confirmed: false }
            });
            advert.clusters.push(record.cluster.clone());
        }
        self.publish_all();
    }
}
