use std::fs;
use std::path::Path;

use keelmq_model::{Message, Token};

use super::*;
use crate::{Found, Progress, Selection};

fn header() -> Header {
    Header { job: 7, key: "key".into(), ..Header::default() }
}

fn message(number: u64) -> Message {
    Message::text(number.to_string()).with_property("number", number as u32)
}

/// Carries on until the file has six messages, in batches of two.
fn unload(path: &Path, removed: Option<&Progress>) -> Result<(), FileError> {
    let (mut unloader, mut progress) = Unloader::open(path, header(), false, removed)?;
    while progress.done < 6 {
        let found = |ordinal| Found { token: Token::default(), ordinal, message: message(ordinal), origin: None };
        let batch = (progress.done..progress.done + 2).map(found).collect();
        progress.done += 2;
        unloader.stream.write_batch(batch, &progress)?;
    }
    unloader.finish()
}

fn load(bytes: &[u8], is_partial: bool) -> Result<Vec<Message>, FileError> {
    let all = Selection::default();
    let mut loader = Loader::open(bytes, &all, is_partial)?;
    std::iter::from_fn(|| loader.next_message().transpose()).collect()
}

fn whole() -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    unload(&directory.path().join("file"), None).unwrap();
    fs::read(directory.path().join("file")).unwrap()
}

#[test]
fn no_cut_flipped_or_added_byte_goes_unnoticed() {
    let (whole, all) = (whole(), Vec::from_iter((0..6).map(message)));
    assert_eq!(load(&whole, false).unwrap(), all);
    assert!(load(&[&whole[..], &whole].concat(), false).is_err());
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        for bad in [&flipped[..], &whole[..at]] {
            assert!(load(bad, false).is_err(), "at {at}");
            assert!(all.starts_with(&load(bad, true).unwrap_or_default()), "at {at}");
        }
    }
}

#[test]
fn an_unload_that_stopped_anywhere_gives_the_same_file() {
    let (whole, directory) = (whole(), tempfile::tempdir().unwrap());
    for length in (0..=whole.len()).rev().step_by(7) {
        let path = directory.path().join(length.to_string());
        fs::write(path.with_extension("part"), &whole[..length]).unwrap();
        unload(&path, None).unwrap();
        assert_eq!(fs::read(path).unwrap(), whole, "from {length}");
    }
}

#[test]
fn nothing_that_may_be_the_only_copy_is_overwritten() {
    let (mut damaged, directory) = (whole(), tempfile::tempdir().unwrap());
    let (path, part) = (directory.path().join("file"), directory.path().join("file.part"));
    let middle = damaged.len() / 2;
    damaged[middle] ^= 1;
    fs::write(&part, &damaged).unwrap();
    let removed = Progress { job: 7, done: 6, ..Progress::default() };
    assert!(matches!(unload(&path, Some(&removed)), Err(FileError::Lost { removed: 6, .. })));
    let other = Header { key: "other".into(), ..header() };
    assert!(matches!(Unloader::open(&path, other, true, None), Err(FileError::Unrelated(_))));
    assert_eq!(fs::read(&part).unwrap(), damaged);
    fs::write(&path, "mine").unwrap();
    assert!(matches!(unload(&path, None), Err(FileError::Exists(_))));
}

#[test]
fn another_format_is_named() {
    let mut newer = whole();
    newer[16] = 2;
    assert!(matches!(load(&newer, true), Err(FileError::Newer(2))));
    assert!(matches!(load(b"* DMPMQMSG Version", true), Err(FileError::Foreign)));
}
