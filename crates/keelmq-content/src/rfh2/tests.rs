use keelmq_model::PropertyValue;

use super::*;
use crate::convert::{convert, text};
use crate::headers::DeadLetterHeader;

/// Builds a big-endian header by hand, in front of `inner`.
fn wrap(folders: &[&str], folder_character_set: u32, inner: Message) -> Message {
    let mut data = Vec::new();
    for folder in folders {
        let mut bytes: Vec<u8> = match folder_character_set {
            1208 => folder.bytes().collect(),
            _ => folder.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        };
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        data.extend((bytes.len() as u32).to_be_bytes());
        data.extend(bytes);
    }
    let mut body = b"RFH ".to_vec();
    body.extend([2, 36 + data.len() as u32, 273, -2_i32 as u32].map(u32::to_be_bytes).concat());
    body.extend(format!("{:8}", inner.descriptor().format).bytes());
    body.extend([0, folder_character_set].map(u32::to_be_bytes).concat());
    Message::new([&body[..], &data, &inner.body].concat()).with(|descriptor| {
        Coding { encoding: 273, character_set: 1208 }.describe(descriptor, "MQHRF2  ");
    })
}

fn with_folders(folders: &[&str]) -> Message {
    wrap(folders, 1208, Message::text("body"))
}

fn listed(message: &Message) -> Vec<String> {
    message.descriptor().properties.iter().map(Property::to_string).collect()
}

fn contains(message: &Message, text: &str) -> bool {
    String::from_utf8_lossy(&message.body).contains(text)
}

#[test]
fn what_jms_writes_becomes_properties() {
    let folders = [
        "<mcd><Msd>jms_text</Msd></mcd>  ",
        "<jms>\r\n <Dst>queue:///Q</Dst> </jms>",
        "<usr><a> é&lt;&#x41;<![CDATA[&]]> </a><b dt=\"int\">-5</b><c xsi:nil='true'/><d dt='r8'>1.0E10</d><e/></usr>",
        "<app content='properties'><group><f dt='bin.hex'>0aFF</f></group></app>",
    ];
    for character_set in [1208, 1200, 13488] {
        let message = wrap(&folders, character_set, Message::text("body"));
        for message in [convert(message.clone(), 1047, 546).0, message] {
            let message = absorb(message);
            let expected = [
                "mcd.Msd=jms_text",
                "jms.Dst=queue:///Q",
                "a= é<A& ",
                "b:int64=-5",
                "c:null=null",
                "d:double=10000000000.0",
                "e=",
                "app.group.f:bytes=0aff",
            ];
            assert_eq!(listed(&message), expected);
            assert_eq!((message.descriptor().format.as_str(), text(&message).unwrap().as_str()), ("MQSTR", "body"));
        }
    }
}

#[test]
fn other_folders_stay_and_the_descriptor_wins() {
    let inner = with_folders(&["<psc><Command>Publish</Command></psc>", "<jms><Dlv>2</Dlv></jms>"]);
    let message = absorb(wrap(&["<usr><a>1</a><b>2</b></usr>"], 1208, inner).with_property("usr.a", 0));
    assert_eq!(listed(&message), ["usr.a:int32=0", "b=2", "jms.Dlv=2"]);
    assert_eq!(message.body.len(), 36 + 4 + 40 + 4);
    assert!(contains(&message, "<psc>") && message.descriptor().format == "MQHRF2");

    let forced = to_header(message.clone());
    assert_eq!(Chain::read(&forced).unwrap().headers.len(), 1);
    assert_eq!(absorb(forced).body, message.body);
}

#[test]
fn anything_malformed_is_left_alone() {
    let deep = format!("<usr>{}{}</usr>", "<a>".repeat(100_000), "</a>".repeat(100_000));
    let many: String = (0..5000).map(|number| format!("<p{number}/>")).collect();
    let many = format!("<usr>{many}</usr>");
    for folder in [
        "<usr><a>1</b></usr>",
        "<usr><a>1</a>",
        "<usr><a dt='i1'>128</a></usr>",
        "<usr><a dt='date'>1</a></usr>",
        "<usr><a>&e;</a></usr>",
        "<usr><a/><a/></usr>",
        "<usr><a-b/></usr>",
        "<usr><a.b/></usr>",
        "<usr>x<a/></usr>",
        "<usr><a/>x</usr>",
        "<usr/><usr/>",
        &deep,
        &many,
    ] {
        let message = with_folders(&["<jms><Dlv>2</Dlv></jms>", folder]);
        assert_eq!(absorb(message.clone()), message, "{folder:.40}");
    }
    let segment = with_folders(&["<usr><a/></usr>"]).with(|descriptor| descriptor.flags = 2);
    assert_eq!(absorb(segment.clone()), segment);
}

#[test]
fn damage_never_loses_the_message() {
    let sound = with_folders(&["<usr><a dt='i4'>1</a><b>&#65;&amp;</b></usr>", "<psc><c>d</c></psc>"]);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let mut body = sound.body.to_vec();
        body[random.usize(..sound.body.len())] = *random.choice(b"\0\x01\x04\xff<>&/' ").unwrap();
        if random.u8(..4) == 0 {
            body.truncate(random.usize(..body.len()));
        }
        let damaged = Message { body: body.into(), ..sound.clone() };
        let absorbed = absorb(damaged.clone());
        assert!(absorbed == damaged || !listed(&absorbed).is_empty());
        let (converted, warning) = convert(damaged.clone(), 500, 546);
        assert!(warning.is_none() || converted == damaged);
        assert!(listed(&to_header(damaged.with_property("z", 1))).is_empty());
    }
}

#[test]
fn a_round_trip_keeps_types_and_values() {
    let values: [PropertyValue; 15] = [
        PropertyValue::NULL,
        false.into(),
        vec![].into(),
        vec![0, 255].into(),
        i8::MIN.into(),
        i16::MAX.into(),
        7.into(),
        i64::MIN.into(),
        0.1_f32.into(),
        f64::NEG_INFINITY.into(),
        f64::MIN_POSITIVE.into(),
        "".into(),
        "12".into(),
        "inf é𝄞".into(),
        " <&>]]>'\"\r\n\t\0\x01 ".into(),
    ];
    let prefixes = ["", "app.x.", "jms.", "app.", "app.y.z.", "psc.", "app.x.q.", "usr.g."];
    let mut message = Message::text("body").with(|descriptor| Coding::NATIVE.describe(descriptor, "MQSTR"));
    for (number, value) in values.iter().enumerate() {
        for prefix in prefixes {
            message = message.with_property(format!("{prefix}p{number}"), value.clone());
        }
    }
    let forced = to_header(message.clone());
    assert!(listed(&forced).is_empty());
    assert!(contains(&forced, "<p12>12</p12><p13>inf é𝄞</p13>") && contains(&forced, "dt='r8'>-Infinity<"));
    assert!(Chain::read(&forced).unwrap().headers[0].folders.iter().all(|folder| folder.len() % 4 == 0));
    let sorted = |message: Message| message.with(|descriptor| descriptor.properties.sort_by_key(Property::to_string));
    assert_eq!(sorted(absorb(forced)), sorted(message));
}

#[test]
fn a_dead_letter_header_stays_first() {
    let mut message = Message::text("body").with_property("a", 1);
    message.body = DeadLetterHeader::wrap(message.descriptor.as_mut().unwrap(), b"body", 2053, "Q", "", "", 0).into();
    let forced = to_header(message.clone());
    assert_eq!(DeadLetterHeader::unwrap(&forced).unwrap().0.format, "MQHRF2");
    assert_eq!(absorb(forced), message);
}

#[test]
fn each_control_gives_what_ibm_mq_would() {
    let user = Message::text("body").with_property("a", 1);
    let topic = Message::text("body").with_property("MQTopicString", "t");
    let raw = with_folders(&["<usr><a>1</a></usr>"]);
    // For each of the three, without a handle and with one: a Header, Properties, or neither.
    for (word, expected) in
        [("COMPAT", "HP-PHP"), ("none", "-P-P-P"), ("ALL", "HPHPHP"), ("FORCE", "HHHHHH"), ("V6COMPAT", "-P-PHH")]
    {
        let control = PropertyControl::from_word(word).unwrap();
        let seen = [&user, &topic, &raw].into_iter().flat_map(|message| {
            [false, true].map(|handle| {
                let message = present(message.clone(), control, handle);
                match (message.body != "body", listed(&message).len()) {
                    (true, 0) => 'H',
                    (false, 1) => 'P',
                    (false, 0) => '-',
                    _ => '?',
                }
            })
        });
        assert_eq!(seen.collect::<String>(), expected, "{word}");
        assert_eq!(present(Message::new("plain"), control, false), Message::new("plain"));
    }
    assert_eq!(PropertyControl::from_word("SOME"), None);
}
