//! A machine whose state is the checksum of each payload, kept in one file.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bytes::{Buf, BufMut, Bytes};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use crate::Machine;

/// Makes an exported file span several chunks.
const BALLAST: usize = (2 << 20) + 7;

pub(super) struct Checksums {
    directory: PathBuf,
    pub applied: watch::Sender<Vec<u32>>,
    pub mark: Mutex<Option<Bytes>>,
    pub installs: AtomicU64,
    /// An install that has become durable never returns, as if the process died there.
    pub hang_after_install: AtomicBool,
    pub fail_checkpoints: AtomicBool,
}

impl Checksums {
    pub(super) fn open(directory: &Path) -> Self {
        fs::create_dir_all(directory).unwrap();
        let machine = Self {
            directory: directory.to_owned(),
            applied: watch::Sender::default(),
            mark: Mutex::default(),
            installs: AtomicU64::default(),
            hang_after_install: AtomicBool::default(),
            fail_checkpoints: AtomicBool::default(),
        };
        machine.load();
        machine
    }

    fn load(&self) {
        let Ok(mut contents) = fs::read(self.directory.join("checkpoint")).map(Bytes::from) else { return };
        let length = contents.get_u32() as usize;
        *self.mark.lock() = Some(contents.split_to(length));
        self.applied.send_replace(contents.chunks(4).map(|mut sum| sum.get_u32()).collect());
    }

    pub(super) fn contents(&self) -> Vec<u32> {
        self.applied.borrow().clone()
    }
}

impl Machine for Checksums {
    async fn apply(&self, payload: Bytes) -> io::Result<()> {
        self.applied.send_modify(|applied| applied.push(crc32fast::hash(&payload)));
        Ok(())
    }

    async fn checkpoint(&self, mark: Bytes) -> io::Result<oneshot::Receiver<io::Result<()>>> {
        let (sender, receiver) = oneshot::channel();
        if self.fail_checkpoints.load(Relaxed) {
            sender.send(Err(io::Error::other("the state disk is on fire"))).unwrap();
            return Ok(receiver);
        }
        let mut contents = Vec::new();
        contents.put_u32(mark.len() as u32);
        contents.put_slice(&mark);
        self.contents().into_iter().for_each(|sum| contents.put_u32(sum));
        fs::write(self.directory.join("new"), contents)?;
        fs::rename(self.directory.join("new"), self.directory.join("checkpoint"))?;
        *self.mark.lock() = Some(mark);
        sender.send(Ok(())).unwrap();
        Ok(receiver)
    }

    async fn mark(&self) -> io::Result<Option<Bytes>> {
        Ok(self.mark.lock().clone())
    }

    async fn export(&self, directory: PathBuf) -> io::Result<Bytes> {
        fs::create_dir(&directory)?;
        fs::hard_link(self.directory.join("checkpoint"), directory.join("checkpoint"))?;
        fs::write(directory.join("ballast"), vec![7; BALLAST])?;
        fs::write(directory.join("empty"), [])?;
        Ok(self.mark.lock().clone().unwrap())
    }

    async fn verify(&self, directory: PathBuf) -> io::Result<Bytes> {
        Ok(Self::open(&directory).mark.lock().clone().unwrap())
    }

    async fn install(&self, directory: PathBuf) -> io::Result<()> {
        assert!(fs::read(directory.join("ballast"))? == vec![7; BALLAST]);
        assert!(fs::read(directory.join("empty"))?.is_empty());
        fs::rename(directory.join("checkpoint"), self.directory.join("checkpoint"))?;
        self.load();
        self.installs.fetch_add(1, Relaxed);
        if self.hang_after_install.load(Relaxed) {
            std::future::pending::<()>().await;
        }
        Ok(())
    }
}
