use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::group::Group;
use crate::{DataDirectory, Settings};

fn refusal(settings: &Settings) -> String {
    DataDirectory::open(settings).unwrap_err().to_string()
}

#[test]
fn is_private_locked_and_keeps_its_id() {
    let group = Group::new(3);
    let settings = &group.settings[0];
    let first = DataDirectory::open(settings).unwrap();
    assert_eq!(fs::metadata(&settings.directory).unwrap().permissions().mode() & 0o777, 0o700);
    assert!(refusal(settings).contains("is in use"));
    let id = first.identity.id;
    drop(first);
    assert_eq!(DataDirectory::open(settings).unwrap().identity.id, id);
    fs::remove_dir_all(&settings.directory).unwrap();
    assert_ne!(DataDirectory::open(settings).unwrap().identity.id, id);
}

#[test]
fn refuses_another_owner() {
    let group = Group::new(3);
    let settings = &group.settings[0];
    DataDirectory::open(settings).unwrap();
    let other = Settings { queue_manager: "QM2".to_owned(), ..settings.clone() };
    assert!(refusal(&other).contains("belongs to queue manager QM1, not QM2"));
    assert!(refusal(&Settings { name: "b".to_owned(), ..settings.clone() }).contains("belongs to member a, not b"));
    DataDirectory::open(settings).unwrap();
}

#[test]
fn refuses_a_newer_identity_file_and_notices_a_damaged_one() {
    let group = Group::new(1);
    let settings = &group.settings[0];
    DataDirectory::open(settings).unwrap();
    let path = settings.directory.join("identity");
    let sound = fs::read(&path).unwrap();
    for position in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[position] ^= 2;
        for damaged in [&flipped[..], &sound[..position]] {
            fs::write(&path, damaged).unwrap();
            assert!(DataDirectory::open(settings).unwrap().unfit.is_some(), "at {position}");
            assert_eq!(fs::read(&path).unwrap(), damaged);
        }
    }
    fs::write(&path, b"format 2\n\xff").unwrap();
    assert!(refusal(settings).contains("has format 2, newer than format 1"));
}

#[test]
fn refuses_a_foreign_directory_but_not_a_fresh_volume() {
    let group = Group::new(1);
    let settings = &group.settings[0];
    fs::create_dir_all(settings.directory.join("lost+found")).unwrap();
    fs::write(settings.directory.join("thesis.tex"), "").unwrap();
    assert!(refusal(settings).contains("it holds \"thesis.tex\" but no identity file"));
    assert_eq!(fs::read_dir(&settings.directory).unwrap().count(), 2);
    fs::remove_file(settings.directory.join("thesis.tex")).unwrap();
    DataDirectory::open(settings).unwrap();
}

#[test]
fn refuses_bad_settings_before_creating_anything() {
    let group = Group::new(3);
    let check = |change: fn(&mut Settings), expected: &str| {
        let mut settings = group.settings[0].clone();
        change(&mut settings);
        assert!(refusal(&settings).contains(expected), "{}", refusal(&settings));
        assert!(!settings.directory.exists());
    };
    check(|it| it.members = [&it.members[..]; 3].concat(), "1, 3 or 5 members, not 9");
    check(|it| it.members[2].0 = "b".to_owned(), "b is listed twice");
    check(|it| it.name = "z".to_owned(), "z, is not among the members a, b, c");
    check(|it| it.members[1].1 = "localhost".to_owned(), "is not host:port");
    check(|it| it.members[1].1 = "localhost:1/path".to_owned(), "is not host:port");
    check(|it| it.members[1].1 = it.members[2].1.clone(), "b and c have the same address");
    check(|it| it.queue_manager = "Q\nM".to_owned(), "control character");
    check(|it| it.tuning.heartbeat = it.tuning.election_max, "bad replication timeouts");
}
