use serde_json::{Value, json};

use super::*;

fn channel(queue_manager: &str, port: u16, management: Value) -> Value {
    json!({
        "name": "APP",
        "type": "clientConnection",
        "clientConnection": {"queueManager": queue_manager, "connection": [{"host": "h", "port": port}]},
        "connectionManagement": management,
    })
}

fn read_bytes(bytes: impl AsRef<[u8]>) -> Result<Table> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Table::read(file.path().into())
}

fn read(channels: &[Value]) -> Result<Table> {
    read_bytes(json!({"channel": channels}).to_string())
}

fn first_addresses(entries: &[Arc<Entry>]) -> Vec<&str> {
    entries.iter().map(|entry| &*entry.addresses[0]).collect()
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let text = r#"{"channel": [
        {"name": "TO.B", "type": "sender"},
        {"name": "A/B", "type": "clientConnection", "stray": [1], "general": {"description": "é"},
         "clientConnection": {"queueManager": "G", "connection": [{"host": "a"}, {"host": "::1", "port": "15"}]},
         "transmissionSecurity": {"cipherSpecification": "", "certificateLabel": "mine"},
         "connectionManagement": {"clientWeight": 7, "affinity": "NONE", "defaultReconnect": "queueManager"}}]}"#;
    let expected = Entry {
        channel: "A/B".into(),
        queue_manager: "G".into(),
        addresses: vec!["a:1414".into(), "[::1]:15".into()],
        weight: 7,
        draws_anew: true,
        reconnect: Reconnect::SameQueueManager,
        needs_tls: false,
        peer_name: String::new(),
        obstacle: None,
    };
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let latin = text.chars().map(|character| character as u8).collect();
    for bytes in [text.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), latin] {
        assert_eq!(read_bytes(bytes).unwrap().entries, [Arc::new(expected.clone())]);
    }
}

#[test]
fn a_bad_table_is_refused_with_its_cause() {
    let managed = |management| read(&[channel("", 1, json!({})), channel("", 1, management)]);
    for (result, cause) in [
        (read_bytes(b"AMQR\x08\0\0\0"), "keelmq ccdt"),
        (read_bytes("{\n\"channel\": [,]}"), "line 2"),
        (read_bytes("[".repeat(100_000)), "not JSON"),
        (read_bytes(" ".repeat((4 << 20) + 1)), "4 MiB"),
        (read_bytes("{}"), "no \"channel\""),
        (read(&[json!({"type": "clientConnection"})]), "channel 1: it has no \"name\""),
        (managed(json!({"clientWeight": 100})), "channel 2: \"clientWeight\""),
        (managed(json!({"affinity": "some"})), "\"affinity\""),
        (managed(json!({"defaultReconnect": true})), "\"defaultReconnect\""),
        (Table::read("no/such/table".into()), "no/such/table: cannot read"),
    ] {
        let refusal = result.unwrap_err();
        assert!(refusal.reason() == Reason::CCDT_URL_ERROR && refusal.detail.contains(cause), "{refusal}");
    }
}

#[test]
fn a_cipher_or_a_peer_name_asks_for_tls() {
    for (key, value, peer_name) in [("cipherSpecification", "ANY_TLS12", ""), ("certificatePeerName", "O=x", "O=x")] {
        let mut protected = channel("G", 1, json!({}));
        protected["transmissionSecurity"] = json!({key: value});
        let entry = read(&[protected]).unwrap().select("G", "").unwrap().remove(0);
        assert_eq!((entry.needs_tls, &*entry.peer_name), (true, peer_name));
    }
}

#[test]
fn an_entry_that_asks_for_other_protection_is_never_used() {
    for (key, value, cause) in [
        ("transmissionSecurity", json!({"certificatePeerName": "nobody"}), "certificatePeerName"),
        ("TransmissionSecurity", json!({"cipherSpec": "ANY"}), "TLS"),
        ("exits", json!({"send": [{"name": "encrypt"}]}), "exit"),
    ] {
        let mut protected = channel("G", 1, json!({}));
        protected[key] = value;
        let refusal = read(&[protected.clone()]).unwrap().select("G", "").unwrap_err();
        assert!(refusal.reason() == Reason::CHANNEL_CONFIG_ERROR && refusal.detail.contains(cause), "{refusal}");
        let mixed = read(&[protected, channel("G", 2, json!({}))]).unwrap();
        assert_eq!(first_addresses(&mixed.select("G", "").unwrap()), ["h:2"]);
    }
}

#[test]
fn a_name_selects_its_own_entries() {
    let table = read(&[channel("G", 1, json!({})), channel("", 2, json!({})), channel("*G", 3, json!({}))]).unwrap();
    assert_eq!(first_addresses(&table.select("G", "APP").unwrap()), ["h:1", "h:3"]);
    assert_eq!(first_addresses(&table.select("", "").unwrap()), ["h:2"]);
    assert_eq!(table.select("g", "").unwrap_err().reason(), Reason::Q_MGR_NAME_ERROR);
    assert_eq!(table.select("G", "OTHER").unwrap_err().reason(), Reason::UNKNOWN_CHANNEL_NAME);
}

#[test]
fn mqserver_names_the_channel() {
    for (list, given, channel) in [("A/B/TCP/h(1)", "", "A/B"), ("h:1", "", ""), ("A/tcp/h", "MINE", "MINE")] {
        assert_eq!(Table::of_list(list).unwrap().select("QM1", given).unwrap()[0].channel, channel);
    }
}

#[test]
fn only_file_urls_are_followed() {
    for url in ["/a b/c", "file:///a%20b/c", "FILE://localhost/a b/c", "file:/a%20b/c"] {
        assert_eq!(path_of_url(url).unwrap(), PathBuf::from("/a b/c"));
    }
    assert!(path_of_url("file://server/c").unwrap_err().detail.contains("names a host"));
    let refusal = path_of_url("ftp://me:secret@server/c").unwrap_err();
    assert!(refusal.detail.contains("ftp:") && !refusal.detail.contains("secret"), "{refusal}");
}

#[test]
fn unweighted_entries_go_first_and_the_rest_by_weight() {
    let weighted = |port, weight| channel("", port, json!({"clientWeight": weight, "affinity": "none"}));
    let table = read(&[weighted(1, 75), weighted(2, 0), weighted(3, 25), weighted(4, 0)]).unwrap();
    let mut heavy_first = 0;
    for seed in 0..10_000 {
        let entries = order(table.entries.clone(), seed);
        assert_eq!(first_addresses(&entries)[..2], ["h:2", "h:4"]);
        heavy_first += usize::from(entries[2].weight == 75);
    }
    assert!((7300..7700).contains(&heavy_first), "{heavy_first}");
}

#[test]
fn affinity_keeps_one_order_until_an_entry_fails() {
    let channels: Vec<_> = (1..9).map(|port| channel("STICKY", port, json!({"clientWeight": 5}))).collect();
    let entries = read(&channels).unwrap().entries;
    let mut expected = order(entries.clone(), 1);
    assert_eq!(order(entries.clone(), 2), expected);
    note_failure(&expected[0]);
    expected.rotate_left(1);
    assert_eq!(order(entries, 3), expected);
}
