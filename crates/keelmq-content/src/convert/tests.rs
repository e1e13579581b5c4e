use std::io::Write;
use std::process::{Command, Stdio};

use super::*;
use crate::headers::{DeadLetterHeader, TriggerMessage};
use crate::rfh2;

fn iconv(from: &str, to: &str, input: &[u8]) -> Vec<u8> {
    let mut child = Command::new("iconv")
        .args(["-c", "-f", from, "-t", to])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap().stdout
}

fn string(bytes: &[u8], character_set: u32, encoding: u32) -> Message {
    Message::new(bytes.to_vec()).with(|descriptor| Coding { encoding, character_set }.describe(descriptor, "MQSTR"))
}

fn converts(message: Message, character_set: u32, encoding: u32) -> Message {
    let (message, warning) = convert(message, character_set, encoding);
    assert_eq!(warning, None);
    assert_eq!(Coding::of(message.descriptor()), Coding { encoding, character_set });
    message
}

#[test]
fn every_byte_of_every_page_agrees_with_iconv() {
    let pages = [
        (37, "IBM037"),
        (273, "IBM273"),
        (285, "IBM285"),
        (367, "ASCII"),
        (437, "IBM437"),
        (500, "IBM500"),
        (819, "ISO-8859-1"),
        (850, "IBM850"),
        (912, "ISO-8859-2"),
        (923, "ISO-8859-15"),
        (1047, "IBM1047"),
        (1140, "IBM1140"),
        (1252, "CP1252"),
    ];
    assert_eq!((0..1 << 16).filter(|number| is_supported(*number)).count(), pages.len() + 6);
    for (number, name) in pages {
        // Zeros between the bytes show which of them iconv drops.
        let separated: Vec<_> = (1..=255).flat_map(|byte| [byte, 0]).collect();
        let expected = String::from_utf8(iconv(name, "UTF-8", &separated)).unwrap();
        let expected: Vec<_> = std::iter::once("\0").chain(expected.split_terminator('\0')).collect();
        assert_eq!(expected.len(), 256, "{name}");
        for (byte, expected) in (0..=255).zip(&expected) {
            assert_eq!(text(&string(&[byte], number, 546)).unwrap_or_default(), *expected, "{name} {byte:#x}");
        }
        let all = expected.concat();
        assert_eq!(converts(Message::text(&all), number, 546).body, iconv("UTF-8", name, all.as_bytes()), "{name}");
    }
}

#[test]
fn utf_16_follows_the_encoding_unless_its_number_or_a_mark_says_otherwise() {
    let sample = "a€𝄞";
    let (big, little) = (iconv("UTF-8", "UTF-16BE", sample.as_bytes()), iconv("UTF-8", "UTF-16LE", sample.as_bytes()));
    for (number, encoding, bytes) in [
        (1200, 273, &big),
        (1200, 546, &little),
        (13488, 785, &big),
        (17584, 546, &little),
        (1201, 546, &big),
        (1202, 273, &little),
    ] {
        let message = converts(Message::text(sample), number, encoding);
        assert_eq!(message.body, bytes);
        assert_eq!(text(&message).unwrap(), sample);
    }
    assert_eq!(converts(string(&big, 1200, 273), 1200, 546).body, little);
    assert_eq!(text(&string(&[0xfe, 0xff, 0, b'a'], 1200, 546)).unwrap(), "\u{feff}a");
}

#[test]
fn what_cannot_be_converted_comes_back_unchanged_with_a_warning() {
    let trigger = |data: &str| TriggerMessage { trigger_data: data.into(), ..TriggerMessage::default() }.to_message();
    let mut full = converts(trigger(""), 819, 546);
    full.body = [&full.body[..104], &[0xe9; 64], &full.body[168..]].concat().into();
    for (message, character_set, encoding, reason) in [
        (Message::new("binary"), 500, 546, 2110),
        (string(b"a", 930, 546), 1208, 546, 2111),
        (string(b"a\0", 1200, 0x300), 1208, 546, 2112),
        (Message::text("a"), 930, 546, 2115),
        (trigger(""), 1200, 546, 2115),
        (trigger(""), 500, 0x300, 2116),
        (Message::text("€"), 37, 546, 2119),
        (trigger("€"), 37, 546, 2119),
        (string(b"\xff", 1208, 546), 819, 546, 2119),
        (string(b"a", 1200, 546), 1208, 546, 2119),
        (string(b"\0\xd8", 1200, 546), 1208, 546, 2119),
        (Message::text("short").with(|descriptor| descriptor.format = "MQDEAD".into()), 500, 546, 2142),
        (full, 1208, 546, 2190),
    ] {
        let (returned, warning) = convert(message.clone(), character_set, encoding);
        assert_eq!((returned, warning.map(|warning| warning.reason)), (message, Some(reason)));
    }
    for message in [Message::new("binary"), Message::text("a")] {
        assert_eq!(convert(message.clone(), 0, 0), (message, None));
    }
    assert_eq!(converts(string(b"a", 930, 273), 930, 546).body, "a");
}

fn dead_letter(mut message: Message) -> Message {
    let descriptor = message.descriptor.get_or_insert_default();
    message.body = DeadLetterHeader::wrap(descriptor, &message.body, 2053, "Q", "QM2", "QM1", 0).into();
    message
}

#[test]
fn a_chain_of_headers_goes_to_a_mainframe_and_back() {
    let original = dead_letter(rfh2::to_header(Message::text("größe").with_property("a", "é")));
    let mainframe = converts(original.clone(), 500, 785);
    assert_eq!(mainframe.body[..12], *b"\xc4\xd3\xc8\x40\0\0\0\x01\0\0\x08\x05");
    assert_eq!(mainframe.body[172..180], *b"\xd9\xc6\xc8\x40\0\0\0\x02");
    assert!(mainframe.body.ends_with(&iconv("UTF-8", "IBM500", "größe".as_bytes())));
    assert_eq!(text(&mainframe).unwrap(), "größe");

    let (header, inner) = DeadLetterHeader::unwrap(&mainframe).unwrap();
    assert_eq!((header.queue.as_str(), header.character_set, header.encoding), ("Q", 500, 785));
    assert_eq!(rfh2::absorb(inner).property("a"), Some(&"é".into()));
    assert_eq!(converts(mainframe, 1208, 546), original);

    let trigger = TriggerMessage { queue: "Q".into(), application_type: 6, ..TriggerMessage::default() };
    assert_eq!(TriggerMessage::from_message(&converts(trigger.to_message(), 37, 273)), Ok(trigger));
}

#[test]
fn a_chain_has_a_limit() {
    let nested = |count| (0..count).fold(Message::text("a"), |message, _| dead_letter(message));
    converts(nested(32), 500, 273);
    assert_eq!(convert(nested(33), 500, 273).1.unwrap().reason, 2142);
}
