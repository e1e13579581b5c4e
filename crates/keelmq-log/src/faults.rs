//! An in-memory disk that drops, tears, reorders, flips, fails, fills and hangs on demand.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Disk, DiskFile};

/// What a power loss does to writes that were not synced.
#[derive(Clone, Copy, Debug)]
pub enum Loss {
    /// None survives, nor does any unsynced change of name.
    Everything,
    /// A prefix of each survives, cut at any byte.
    Torn,
    /// Each 4 KiB block survives or not, whatever the order of writing.
    Blocks,
    /// Each 512-byte sector survives or not.
    Sectors,
}

/// A kind of call that can be made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Read,
    Write,
    /// As on Linux, a failed sync leaves its data readable, but no later sync writes it.
    Sync,
    Names,
}

#[derive(Clone, Default)]
struct Content {
    visible: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<(usize, Vec<u8>)>,
}

fn overwrite(bytes: &mut Vec<u8>, offset: usize, data: &[u8]) {
    grow(bytes, offset + data.len());
    bytes[offset..][..data.len()].copy_from_slice(data);
}

fn grow(bytes: &mut Vec<u8>, size: usize) {
    // Unlike `resize`, this is quick in an unoptimised build.
    bytes.extend_from_slice(&vec![0; size.saturating_sub(bytes.len())]);
}

impl Content {
    fn sync(&mut self) {
        grow(&mut self.durable, self.visible.len());
        self.unsynced.drain(..).for_each(|(offset, data)| overwrite(&mut self.durable, offset, &data));
    }

    fn lose(&mut self, loss: Loss, random: &mut fastrand::Rng) {
        for (offset, data) in self.unsynced.drain(..) {
            match loss {
                Loss::Everything => {}
                Loss::Torn => overwrite(&mut self.durable, offset, &data[..random.usize(..=data.len())]),
                Loss::Blocks | Loss::Sectors => {
                    let (unit, odds) = if matches!(loss, Loss::Blocks) { (4096, 2) } else { (512, 12) };
                    for (number, part) in data.chunks(unit).enumerate().filter(|_| random.u8(..odds) > 0) {
                        overwrite(&mut self.durable, offset + number * unit, part);
                    }
                }
            }
        }
        self.visible.clone_from(&self.durable);
    }
}

type Names = BTreeMap<String, Arc<Mutex<Content>>>;

#[derive(Default)]
struct State {
    random: fastrand::Rng,
    names: Names,
    /// The names as last synced, then as they were after each change since.
    history: Vec<Names>,
    failing: Option<(Operation, String)>,
    calls_left: Option<u64>,
    capacity: Option<u64>,
    is_hung: bool,
    hung_calls: usize,
    syncs: BTreeMap<String, u64>,
}

impl State {
    fn record_names(&mut self) {
        self.history.push(self.names.clone());
    }
}

/// A directory in memory. Clones share it.
#[derive(Clone)]
pub struct FaultyDisk(Arc<(Mutex<State>, Condvar)>);

impl FaultyDisk {
    /// An empty disk, whose losses follow from `seed`.
    pub fn new(seed: u64) -> Self {
        Self::with(State { random: fastrand::Rng::with_seed(seed), history: vec![Names::new()], ..State::default() })
    }

    fn with(state: State) -> Self {
        Self(Arc::new((Mutex::new(state), Condvar::new())))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.0.lock()
    }

    /// Ends the process: every call on this disk fails from now on. Returns the disk as the next process finds it,
    /// with unsynced writes still readable and still unsynced.
    #[must_use]
    pub fn kill(&self) -> FaultyDisk {
        let mut state = self.state();
        state.calls_left = Some(0);
        state.is_hung = false;
        self.0.1.notify_all();
        let mut copies = BTreeMap::new();
        let mut copy = |names: &Names| -> Names {
            let mut copy_file = |file: &Arc<Mutex<Content>>| {
                copies.entry(Arc::as_ptr(file)).or_insert_with(|| Arc::new(Mutex::new(file.lock().clone()))).clone()
            };
            names.iter().map(|(name, file)| (name.clone(), copy_file(file))).collect()
        };
        let (names, history) = (copy(&state.names), state.history.iter().map(&mut copy).collect());
        Self::with(State { random: state.random.fork(), names, history, capacity: state.capacity, ..State::default() })
    }

    /// As [`FaultyDisk::kill`], but the machine goes down too.
    #[must_use]
    pub fn power_loss(&self, loss: Loss) -> FaultyDisk {
        let disk = self.kill();
        {
            let state = &mut *disk.state();
            let kept = if matches!(loss, Loss::Everything) { 0 } else { state.random.usize(..state.history.len()) };
            state.names = state.history.swap_remove(kept);
            state.history = vec![state.names.clone()];
            state.names.values().for_each(|file| file.lock().lose(loss, &mut state.random));
        }
        disk
    }

    /// Lets `calls` more calls through. All later ones fail and change nothing, which fixes the instant of a crash.
    pub fn stop_after(&self, calls: u64) {
        self.state().calls_left = Some(calls);
    }

    /// Fails, once, the next such call on a file whose name ends with `suffix`.
    pub fn fail_next(&self, operation: Operation, suffix: &str) {
        self.state().failing = Some((operation, suffix.to_owned()));
    }

    /// Refuses to allocate past this many bytes in all.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.state().capacity = bytes;
    }

    /// While set, every sync of a file waits.
    pub fn set_hung(&self, is_hung: bool) {
        self.state().is_hung = is_hung;
        self.0.1.notify_all();
    }

    /// How many syncs are waiting now.
    pub fn hung_calls(&self) -> usize {
        self.state().hung_calls
    }

    /// How many syncs have finished on files whose names end with `suffix`.
    pub fn syncs(&self, suffix: &str) -> u64 {
        self.state().syncs.iter().filter(|(name, _)| name.ends_with(suffix)).map(|(_, count)| count).sum()
    }

    /// Every file, as a reader sees it.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        self.state().names.iter().map(|(name, file)| (name.clone(), file.lock().visible.clone())).collect()
    }

    /// Syncs a file, then changes it behind the log's back. Panics if there is no such file.
    pub fn damage(&self, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let state = self.state();
        let file = &mut *state.names[name].lock();
        file.sync();
        change(&mut file.durable);
        file.visible.clone_from(&file.durable);
    }

    /// Flips the lowest bit of one byte.
    pub fn flip_bit(&self, name: &str, offset: usize) {
        self.damage(name, |bytes| bytes[offset] ^= 1);
    }

    /// Admits a call, or fails it. The guard makes the call atomic with respect to a crash.
    fn enter(&self, operation: Operation, name: &str) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        while state.is_hung && operation == Operation::Sync {
            state.hung_calls += 1;
            self.0.1.wait(&mut state);
            state.hung_calls -= 1;
        }
        if let Some(left) = &mut state.calls_left {
            *left = left.checked_sub(1).ok_or_else(|| io::Error::other("the disk has stopped"))?;
        }
        if state.failing.take_if(|(failing, suffix)| *failing == operation && name.ends_with(&**suffix)).is_some() {
            if let (Operation::Sync, Some(file)) = (operation, state.names.get(name)) {
                file.lock().unsynced.clear();
            }
            return Err(io::Error::other("injected fault"));
        }
        Ok(state)
    }
}

impl Disk for FaultyDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.enter(Operation::Names, "")?.names.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let mut state = self.enter(Operation::Names, name)?;
        let content = Arc::<Mutex<Content>>::default();
        state.names.insert(name.to_owned(), content.clone());
        state.record_names();
        Ok(Arc::new(FaultyFile { disk: self.clone(), content }))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let state = self.enter(Operation::Sync, name)?;
        let content = state.names.get(name).ok_or(ErrorKind::NotFound)?.clone();
        {
            let file = &mut *content.lock();
            file.sync();
            file.visible.clone_from(&file.durable);
        }
        Ok(Arc::new(FaultyFile { disk: self.clone(), content }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.enter(Operation::Names, from)?;
        let content = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
        state.names.insert(to.to_owned(), content);
        state.record_names();
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.enter(Operation::Names, name)?;
        state.names.remove(name).ok_or(ErrorKind::NotFound)?;
        state.record_names();
        Ok(())
    }

    fn sync_names(&self) -> io::Result<()> {
        let mut state = self.enter(Operation::Names, "")?;
        state.history.clear();
        state.record_names();
        Ok(())
    }
}

struct FaultyFile {
    disk: FaultyDisk,
    content: Arc<Mutex<Content>>,
}

impl FaultyFile {
    /// Empty once the file is removed.
    fn name(&self) -> String {
        let state = self.disk.state();
        let found = state.names.iter().find(|(_, content)| Arc::ptr_eq(content, &self.content));
        found.map(|(name, _)| name.clone()).unwrap_or_default()
    }
}

impl DiskFile for FaultyFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.content.lock().visible.len() as u64)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let state = self.disk.enter(Operation::Write, &self.name())?;
        let used: u64 = state.names.values().map(|file| file.lock().visible.len() as u64).sum();
        let mut file = self.content.lock();
        if state.capacity.is_some_and(|capacity| used + size.saturating_sub(file.visible.len() as u64) > capacity) {
            return Err(ErrorKind::StorageFull.into());
        }
        grow(&mut file.visible, size as usize);
        Ok(())
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let _state = self.disk.enter(Operation::Read, &self.name())?;
        let (file, offset) = (self.content.lock(), offset as usize);
        buffer.copy_from_slice(file.visible.get(offset..offset + buffer.len()).ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let _state = self.disk.enter(Operation::Write, &self.name())?;
        let mut file = self.content.lock();
        overwrite(&mut file.visible, offset as usize, data);
        file.unsynced.push((offset as usize, data.to_vec()));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let name = self.name();
        let mut state = self.disk.enter(Operation::Sync, &name)?;
        self.content.lock().sync();
        *state.syncs.entry(name).or_default() += 1;
        Ok(())
    }
}
