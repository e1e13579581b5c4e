use keelmq_model::Message;

use super::*;
use crate::charset::Coding;

/// 2024-02-29 23:59:58.76.
const TIME_MS: u64 = 1_709_251_198_760;

#[test]
fn a_dead_letter_header_has_ibms_layout_and_comes_off_again() {
    let original = Message::new(vec![0, b'a']).with_priority(3).with(|descriptor| {
        Coding { encoding: 273, character_set: 1200 }.describe(descriptor, "MQSTR");
    });
    let mut descriptor = original.descriptor().clone();
    let body = DeadLetterHeader::wrap(&mut descriptor, &original.body, 2053, "Q", "QM2", "QM1", TIME_MS + 9);
    let expected = format!(
        "DLH \x01\0\0\0\x05\x08\0\0{:48}{:48}\x11\x01\0\0?\x04\0\0MQSTR   \x07\0\0\0{:28}2024022923595876\0a",
        "Q", "QM2", "QM1"
    );
    let expected: Vec<_> = expected.bytes().map(|byte| if byte == b'?' { 0xb0 } else { byte }).collect();
    assert_eq!((body.len(), &body), (172 + 2, &expected));
    assert_eq!((descriptor.format.as_str(), Coding::of(&descriptor)), ("MQDEAD", Coding::NATIVE));

    let dead = Message { descriptor: Some(descriptor), body: body.into() };
    let (header, restored) = DeadLetterHeader::unwrap(&dead).unwrap();
    assert_eq!(restored, original);
    assert_eq!((header.reason, header.put_time_ms, header.put_application_type), (2053, TIME_MS, 7));
    assert_eq!([header.queue, header.queue_manager, header.put_application], ["Q", "QM2", "QM1"]);

    for length in 0..172 {
        let short = Message { body: dead.body.slice(..length), ..dead.clone() };
        assert_eq!(DeadLetterHeader::unwrap(&short).unwrap_err().reason, 2141);
    }
    assert!(DeadLetterHeader::unwrap(&dead.with(|descriptor| descriptor.encoding = 273)).is_err());
    assert!(DeadLetterHeader::unwrap(&original).is_err());
}

#[test]
fn structures_have_ibms_sizes() {
    for (format, size) in
        [("MQDEAD", 172), ("MQTRIG", 684), ("MQHRF2", 36), ("MQHMDE", 72), ("MQXMIT", 428), ("MQHWIH", 120)]
    {
        assert_eq!(layout::find(format).unwrap().size(), size, "{format}");
    }
}

#[test]
fn odd_times_are_survived() {
    assert_eq!(date_and_time(u64::MAX), ("99991231".into(), "23595999".into()));
    for (date, time) in [("", ""), ("20230229", "00000000"), ("202é101", "00000000"), ("19690101", "00000000")] {
        assert_eq!(time_ms(date, time), None);
    }
}

#[test]
fn a_trigger_message_reads_back_and_has_a_character_form() {
    let mut trigger = TriggerMessage {
        queue: "Q".into(),
        process: "P".into(),
        trigger_data: format!("x{}", "é".repeat(40)),
        application_type: 6,
        application_id: "job --now".into(),
        environment_data: "&".into(),
        user_data: "u".into(),
    };
    let (message, argument) = (trigger.to_message(), trigger.to_tmc2("QM1"));
    trigger.trigger_data.truncate(63);
    assert_eq!(message.body.len(), 684);
    assert_eq!(TriggerMessage::from_message(&message).as_ref(), Ok(&trigger));
    let (data, id) = (&trigger.trigger_data, &trigger.application_id);
    assert_eq!(argument, format!("TMC    2{:48}{:48}{data}     {id:256}{:128}{:128}{:48}", "Q", "P", "&", "u", "QM1"));
    assert_eq!(argument.len(), 732);
    assert_eq!(TriggerMessage::from_message(&Message::text("x")).unwrap_err().reason, 2265);
}
