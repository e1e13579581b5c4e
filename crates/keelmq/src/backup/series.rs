//! A directory of backups that are named by their time, of which only the newest are kept.

use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Starts the name of a backup that is still being written.
pub(super) const PARTIAL_PREFIX: &str = ".keelmq-backup-";
/// A partial file that has not grown for this long was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// Such as `QM1-20270131T020000.000Z.backup`, so that one queue manager's backups sort by time.
pub(super) fn name(queue_manager: &str, time: SystemTime) -> String {
    let time = humantime::format_rfc3339_millis(time).to_string().replace(['-', ':'], "");
    format!("{}-{time}.backup", queue_manager.replace('/', "-"))
}

/// Whether two names differ only in the digits of their time.
fn is_same_series(one: &str, other: &str) -> bool {
    let shape = |name: &str| {
        let (queue_manager, time) = name.rsplit_once('-')?;
        Some((queue_manager.to_owned(), time.replace(|it: char| it.is_ascii_digit(), "0")))
    };
    shape(one) == shape(other)
}

/// Leaves `keep` backups of the series of `written`, and returns those that it deleted. `written` stays even if the
/// clock has gone back.
pub(super) fn prune(directory: &Path, written: &str, keep: NonZeroUsize) -> io::Result<Vec<PathBuf>> {
    let (mut others, mut deleted) = (Vec::new(), Vec::new());
    for entry in std::fs::read_dir(directory)? {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else { continue };
        let idle = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if name.starts_with(PARTIAL_PREFIX) && idle() > Some(ABANDONED_AFTER) {
            deleted.push(entry.path());
        } else if name != written && is_same_series(&name, written) {
            others.push(entry.path());
        }
    }
    others.sort();
    deleted.extend(others.into_iter().rev().skip(keep.get() - 1));
    deleted.iter().try_for_each(std::fs::remove_file)?;
    Ok(deleted)
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::time::UNIX_EPOCH;

    use super::*;

    #[test]
    fn only_the_oldest_of_one_series_and_abandoned_files_are_deleted() {
        let directory = tempfile::tempdir().unwrap();
        let at = |queue_manager, seconds| name(queue_manager, UNIX_EPOCH + Duration::from_secs(seconds));
        let (written, abandoned) = (at("A/1", 0), format!("{PARTIAL_PREFIX}old"));
        let going = [abandoned.clone(), at("A/1", 2), at("A/1", 1)];
        let strangers = [at("A/2", 1), at("A", 1), "A-1-before.backup".into(), format!("{PARTIAL_PREFIX}new")];
        let staying = [&strangers[..], &[written.clone(), at("A/1", 3)]].concat();
        for name in going.iter().chain(&staying) {
            let file = File::create(directory.path().join(name)).unwrap();
            if *name == abandoned {
                file.set_modified(UNIX_EPOCH).unwrap();
            }
        }
        let deleted = prune(directory.path(), &written, NonZeroUsize::new(2).unwrap()).unwrap();
        assert_eq!(deleted, going.map(|name| directory.path().join(name)));
        assert_eq!(std::fs::read_dir(directory.path()).unwrap().count(), staying.len());
    }
}
