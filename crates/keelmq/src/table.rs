//! `keelmq ccdt`: a JSON channel table of the queue manager's CLNTCONN channels.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use keelmq_client::blocking::Session;
use keelmq_model::{Command, Object, ObjectKind, Reason, Verb, parse_connection_list};
use serde_json::{Value, json};

use crate::Connect;

/// It only gives defaults.
const TEMPLATE: &str = "SYSTEM.DEF.CLNTCONN";

pub(crate) fn run(connect: &Connect) -> Result<()> {
    let session = Session::connect_with(connect.reporting_options()?.administrative())?;
    let channels = session.command(Command {
        verb: Verb::Display.into(),
        kind: ObjectKind::ClientConnectionChannel.into(),
        name: "*".into(),
        all: true,
        ..Command::default()
    });
    let channels = match channels {
        Err(refusal) if refusal.reason() == Reason::UNKNOWN_OBJECT_NAME => Vec::new(),
        channels => channels?,
    };
    let entries = (channels.iter().filter(|channel| channel.name != TEMPLATE))
        .map(|channel| entry(channel).with_context(|| format!("channel {}", channel.name)))
        .collect::<Result<Vec<_>>>()?;
    ensure!(
        !entries.is_empty(),
        "{} has no client channels; use DEFINE CHANNEL(name) CHLTYPE(CLNTCONN) CONNAME('host(port)') QMNAME(name)",
        session.queue_manager()
    );
    Ok(writeln!(io::stdout(), "{:#}", json!({"channel": entries}))?)
}

fn entry(channel: &Object) -> Result<Value> {
    let addresses = parse_connection_list(channel.text("CONNAME"))?;
    let connections: Vec<_> = (addresses.iter().filter_map(|address| keelmq_model::split_address(address)))
        .map(|(host, port)| json!({"host": host, "port": port}))
        .collect();
    let reconnect = match channel.text("DEFRECON") {
        "QMGR" => "queueManager".into(),
        word => word.to_lowercase(),
    };
    let mut entry = json!({
        "name": channel.name,
        "type": "clientConnection",
        "clientConnection": {"queueManager": channel.text("QMNAME"), "connection": connections},
        "connectionManagement": {
            "affinity": channel.text("AFFINITY").to_lowercase(),
            "clientWeight": channel.integer("CLNTWGHT"),
            "defaultReconnect": reconnect,
        },
    });
    // A client must learn of all protection that the channel asks for, so as not to connect without it.
    for (keyword, object, key) in [
        ("DESCR", "general", "description"),
        ("SSLCIPH", "transmissionSecurity", "cipherSpecification"),
        ("CERTLABL", "transmissionSecurity", "certificateLabel"),
        ("SSLPEER", "transmissionSecurity", "certificatePeerName"),
        ("SCYEXIT", "exits", "security"),
        ("SENDEXIT", "exits", "send"),
        ("RCVEXIT", "exits", "receive"),
    ] {
        entry[object][key] = match (channel.text(keyword), key) {
            ("", _) => continue,
            (name, "security") => json!({"name": name}),
            (names, "send" | "receive") => names.split(',').map(|name| json!({"name": name})).collect(),
            (text, _) => text.into(),
        };
    }
    Ok(entry)
}

#[cfg(test)]
mod tests {
    use keelmq_client::Options;

    use super::*;

    #[test]
    fn a_client_reads_what_is_written_and_learns_of_its_protection() {
        let channel = |name: &str| {
            let channel = Object::new(ObjectKind::ClientConnectionChannel, "APP").with("QMNAME", name);
            channel.with("CONNAME", "a,::1(15)").with("DEFRECON", "QMGR").with("DESCR", "orders")
        };
        let protected = ["SSLPEER", "SCYEXIT", "SENDEXIT", "RCVEXIT"];
        let channels = protected
            .map(|keyword| channel(keyword).with(keyword, "X"))
            .into_iter()
            .chain([channel("G"), channel("T").with("SSLCIPH", "ANY")]);
        let entries: Vec<_> = channels.map(|channel| entry(&channel).unwrap()).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, json!({"channel": entries}).to_string()).unwrap();
        let asking = |name| Options::channel_table(file.path()).unwrap().queue_manager(name);
        assert_eq!(asking("*G").addresses(), ["a:1414", "[::1]:15"]);
        assert!(asking("*G").dialer().unwrap().tls().is_none());
        // It fails on a system that trusts no CA.
        assert!(asking("T").dialer().ok().is_none_or(|dialer| dialer.tls().is_some()));
        for name in protected {
            assert_eq!(asking(name).check().unwrap_err().reason(), Reason::CHANNEL_CONFIG_ERROR, "{name}");
        }
    }
}
