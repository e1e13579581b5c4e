use keelmq_model::Message;

use crate::numbers::*;
use crate::{Data, MOST_DEPTH, Parameter, Parameters, Pcf, escape};

const BIG_ENDIAN: u32 = 273;
const EBCDIC: u32 = 500;

fn every_structure() -> Pcf {
    let data = [
        Data::Integer(-7),
        Data::Integer64(1 << 40),
        Data::Text("Zürich ".into()),
        Data::Text("東京".into()),
        Data::Bytes(vec![0, 1, 2]),
        Data::Integers(vec![1, -2]),
        Data::Integers64(vec![i64::MIN, 3]),
        Data::Texts(vec!["AB ".into(), "CDE".into()]),
        Data::Texts(Vec::new()),
        Data::Group(vec![Parameter::new(9, Data::Group(vec![Parameter::text(8, "")])), Parameter::integer(7, 1)]),
        Data::IntegerFilter(MQCFOP_GREATER, 5),
        Data::TextFilter(MQCFOP_LIKE, "A*".into()),
        Data::BytesFilter(MQCFOP_EQUAL, vec![255]),
    ];
    Pcf::command(MQCMD_INQUIRE_Q, (1..).zip(data).map(|(id, data)| Parameter::new(id, data)).collect())
}

fn raw(numbers: &[i32]) -> Message {
    let body: Vec<u8> = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
    Message::new(body).with(|descriptor| descriptor.format = "MQADMIN ".into())
}

#[test]
fn every_structure_survives_each_coding() {
    for (encoding, character_set) in [(546, 1208), (BIG_ENDIAN, 1208), (BIG_ENDIAN, EBCDIC), (546, 819), (546, 1200)] {
        let message = every_structure().message_in(encoding, character_set);
        assert_eq!(Pcf::read(&message), Ok(every_structure()), "{encoding} {character_set}");
    }
}

#[test]
fn a_message_is_converted_or_comes_as_it_is_with_a_warning() {
    let foreign = every_structure().message_in(BIG_ENDIAN, 1208);
    assert_eq!(crate::convert(foreign.clone(), 819, 0), (every_structure().message_in(546, 819), None));
    let (unchanged, warning) = crate::convert(foreign.clone(), 9999, 0);
    assert_eq!((unchanged, warning.map(|warning| warning.reason)), (foreign, Some(2115)));
}

#[test]
fn the_layout_is_ibms() {
    let pcf = Pcf::command(MQCMD_INQUIRE_Q, vec![Parameter::padded(MQCA_Q_NAME, "Q1", 3), Parameter::integer(20, 1)]);
    let expected = "00000001 00000024 00000001 0000000d 00000001 00000001 00000000 00000000 00000002 \
                    00000004 00000018 000007e0 000001f4 00000003 d8f14000 \
                    00000003 00000010 00000014 00000001";
    assert_eq!(hex::encode(pcf.message_in(BIG_ENDIAN, EBCDIC).body), expected.replace(' ', ""));
}

#[test]
fn a_null_ends_text() {
    let name = i32::from_le_bytes(*b"Q1\0\xff");
    let pcf = Pcf::read(&raw(&[1, 36, 1, 13, 1, 1, 0, 0, 1, 4, 24, 2016, 0, 4, name])).expect("it is valid");
    assert_eq!(pcf.text(MQCA_Q_NAME), Some("Q1"));
}

#[test]
fn each_fault_has_its_reason() {
    let with = |rest: &[i32]| raw(&[&[1, 36, 1, 13, 1, 1, 0, 0, 1], rest].concat());
    for (message, reason) in [
        (Message::text("DISPLAY QMGR"), MQRCCF_MD_FORMAT_ERROR),
        (with(&[]).with(|descriptor| descriptor.encoding = 16), MQRCCF_ENCODING_ERROR),
        (raw(&[1, 36]), MQRCCF_MSG_LENGTH_ERROR),
        (raw(&[1, 35, 1, 13, 1, 1, 0, 0, 0]), MQRCCF_CFH_LENGTH_ERROR),
        (raw(&[1, 36, 4, 13, 1, 1, 0, 0, 0]), MQRCCF_CFH_VERSION_ERROR),
        (raw(&[1, 36, 1, 13, 1, 2, 0, 0, 0]), MQRCCF_CFH_CONTROL_ERROR),
        (raw(&[1, 36, 1, 13, 1, 1, 0, 0, -1]), MQRCCF_CFH_PARM_COUNT_ERROR),
        (raw(&[1, 36, 1, 13, 1, 1, 0, 0, i32::MAX]), MQRCCF_PARM_COUNT_TOO_BIG),
        (with(&[3, 16, 20, 1, 0]), MQRCCF_MSG_LENGTH_ERROR),
        (with(&[99, 16, 20, 1]), MQRCCF_STRUCTURE_TYPE_ERROR),
        (with(&[3, 12, 20]), MQRCCF_CFIN_LENGTH_ERROR),
        (with(&[4, 400, 2016, 0, 0]), MQRCCF_CFST_LENGTH_ERROR),
        (with(&[4, 20, 2016, 0, 4]), MQRCCF_CFST_STRING_LENGTH_ERR),
        (with(&[4, 24, 2016, 9999, 4, 0x4141_4141]), MQRCCF_CCSID_ERROR),
        (with(&[5, 16, 1002, 2]), MQRCCF_CFIL_COUNT_ERROR),
        (with(&[6, 24, 2020, 0, i32::MAX, 0]), MQRCCF_PARM_COUNT_TOO_BIG),
        (with(&[20, 16, 8001, 1].repeat(MOST_DEPTH + 1)), MQRCCF_CFGR_PARM_COUNT_ERROR),
    ] {
        assert_eq!(Pcf::read(&message).map_err(|refusal| refusal.reason as i32), Err(reason));
    }
}

#[test]
fn a_damaged_message_is_refused_or_means_the_same_when_written_again() {
    let (mut random, whole) = (fastrand::Rng::with_seed(8), every_structure().message());
    for _ in 0..1000 {
        let mut body = whole.body.to_vec();
        let at = random.usize(..body.len());
        body[at] = random.u8(..);
        if let Ok(pcf) = Pcf::read(&Message { body: body.into(), ..whole.clone() }) {
            let written = pcf.message();
            assert_eq!(Pcf::read(&written).map(|pcf| pcf.message()), Ok(written));
        }
    }
}

#[test]
fn an_escape_reply_without_text_gives_its_reason() {
    let refused = Pcf::new(MQCFT_RESPONSE, MQCMD_ESCAPE, Vec::new()).with_reason(MQCC_FAILED, 2035).message();
    let reply = escape::reply(&refused).expect("it is valid");
    assert_eq!(
        (reply.text.as_str(), reply.reason, reply.last),
        ("not authorized (2035 MQRC_NOT_AUTHORIZED)", 2035, true)
    );
    assert_eq!(escape::reply(&escape::request("PING QMGR")).map(|reply| reply.text), Ok("PING QMGR".into()));
}
