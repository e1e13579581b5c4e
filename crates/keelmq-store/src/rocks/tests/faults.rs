//! Crashes, damage and bad requests.

use super::*;
use crate::rocks::directory::{CREATING, CURRENT, INCOMING, STAGED};

type Fault = fn(&Path);

/// Leaves a closed store with `count` messages.
fn create(root: &Path, count: u64) {
    RocksStore::open(root).unwrap().write(&adding(1, 0..count, 1000)).unwrap();
}

fn assert_holds(store: &RocksStore, count: u64) {
    let expected = adding(1, 0..count, 1000);
    assert_eq!(store.mark().unwrap(), Some(expected.mark));
    assert!(head(store, 1).unwrap() == expected.added);
}

#[test]
fn every_crash_state_of_an_install_opens_as_the_new_store() {
    let crashes: [Fault; 4] = [
        |_| {},
        |current| fs::remove_file(current.join("CURRENT")).unwrap(),
        |current| files(current).iter().for_each(|(_, path)| fs::remove_file(path).unwrap()),
        |current| fs::remove_dir_all(current).unwrap(),
    ];
    for crash in crashes {
        let scratch = tempfile::tempdir().unwrap();
        let [old, new, export] = ["old", "new", "export"].map(|name| scratch.path().join(name));
        create(&old, 3);
        create(&new, 5);
        RocksStore::open(&new).unwrap().export(&export).unwrap();
        directory::prepare(&export).unwrap();
        assert_holds(&RocksStore::open(&old).unwrap(), 3);
        directory::move_in(&export, &old).unwrap();
        crash(&old.join(CURRENT));
        assert_holds(&RocksStore::open(&old).unwrap(), 5);
        assert!(!old.join(INCOMING).exists());
    }
}

#[test]
fn a_crash_during_creation_opens_as_an_empty_store() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join(CREATING)).unwrap();
    fs::write(root.path().join(CREATING).join("CURRENT"), "torn").unwrap();
    assert_eq!(RocksStore::open(root.path()).unwrap().mark().unwrap(), None);
}

#[test]
fn a_crash_before_the_commit_leaves_no_trace() {
    let root = tempfile::tempdir().unwrap();
    create(root.path(), 3);
    let store = RocksStore::open(root.path()).unwrap();
    crate::rocks::bundle::write(&store.shared.database().unwrap(), 1, |writer| writer.append(&[1; 500_000])).unwrap();
    drop(store);
    // An ingestion links its file before it unlinks the staged name.
    fs::hard_link(files(&root.path().join(CURRENT)).pop().unwrap().1, root.path().join(STAGED)).unwrap();
    let store = RocksStore::open(root.path()).unwrap();
    assert_holds(&store, 3);
    assert!(table_bytes(root.path()) < 100_000 && !root.path().join(STAGED).exists());
    store.write(&adding(1, 3..5, 1000)).unwrap();
    assert_holds(&store, 5);
}

#[test]
fn an_incomplete_export_is_refused() {
    let scratch = tempfile::tempdir().unwrap();
    let [root, export] = ["store", "export"].map(|name| scratch.path().join(name));
    create(&root, 300);
    let store = RocksStore::open(&root).unwrap();
    store.export(&export).unwrap();
    fs::remove_file(files(&export).pop().unwrap().1).unwrap();
    assert!(!store.install(&export).unwrap_err().is_damage());
    assert_holds(&store, 300);
}

#[test]
fn a_bad_checkpoint_is_refused_and_changes_nothing() {
    let root = tempfile::tempdir().unwrap();
    create(root.path(), 3);
    let store = RocksStore::open(root.path()).unwrap();
    let repeated_row = Checkpoint { rows: vec![("a".into(), None); 2], ..adding(1, 3..4, 1) };
    for checkpoint in [removing(1, 0..4), removing(1, (0..3).rev()), repeated_row] {
        assert!(!store.write(&checkpoint).unwrap_err().is_damage());
        assert_holds(&store, 3);
    }
    store.write(&removing(1, 0..3)).unwrap();
    assert_eq!(store.shared.database().unwrap().bundles().unwrap(), []);
}

#[test]
fn damage_to_any_file_is_reported_as_damage() {
    let damages: [(&str, Fault); 3] = [
        ("deleted", |path| fs::remove_file(path).unwrap()),
        ("emptied", |path| fs::write(path, "").unwrap()),
        ("flipped", |path| {
            let mut bytes = fs::read(path).unwrap();
            bytes[10] ^= 1;
            fs::write(path, bytes).unwrap();
        }),
    ];
    for (name, damage) in damages {
        // The bundle, the catalog, the manifest and the pointer to it.
        for victim in 0..4 {
            let root = tempfile::tempdir().unwrap();
            create(root.path(), 300);
            let mut paths: Vec<_> = files(&root.path().join(CURRENT)).into_iter().map(|(_, path)| path).collect();
            let essential = |name: &str| name.ends_with(".sst") || name.starts_with("MANIFEST") || name == "CURRENT";
            paths.retain(|path| essential(path.file_name().unwrap().to_str().unwrap()));
            assert_eq!(paths.len(), 4);
            damage(&paths[victim]);
            let outcome = RocksStore::open(root.path()).and_then(|store| head(&store, 1)).map(|found| found.len());
            assert!(outcome.as_ref().is_err_and(StoreError::is_damage), "{name} {:?}: {outcome:?}", paths[victim]);
        }
    }
}

#[test]
fn a_scrub_finds_damage_that_no_read_has_reached() {
    let root = tempfile::tempdir().unwrap();
    create(root.path(), 3000);
    let steps = || {
        let store = RocksStore::open(root.path())?;
        let (mut next, mut steps) = (Some(crate::Scrub::default()), 0);
        while let Some(from) = next {
            (next, steps) = (store.scrub(from, 1)?, steps + 1);
        }
        Ok::<_, StoreError>(steps)
    };
    assert!(steps().unwrap() > 4);
    let tables = files(&root.path().join(CURRENT)).into_iter().map(|(_, path)| path);
    let tables = tables.filter(|path| path.extension().is_some_and(|extension| extension == "sst"));
    let bundle = tables.max_by_key(|path| path.metadata().unwrap().len()).unwrap();
    let mut bytes = fs::read(&bundle).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(bundle, bytes).unwrap();
    assert!(steps().unwrap_err().is_damage());
}
