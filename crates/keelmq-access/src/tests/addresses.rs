use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{for_seeds, pick};
use crate::address::{AddressPattern, parse_address};

fn pattern(text: &str) -> AddressPattern {
    AddressPattern::parse(text).unwrap()
}

#[test]
fn a_pattern_takes_its_addresses_and_not_their_neighbours() {
    for (text, inside, outside) in [
        ("10.1.2.3", "::ffff:10.1.2.3", "10.1.2.30"),
        ("10.1.*", "10.1.255.0", "10.10.0.0"),
        ("10.*.3", "10.9.9.3", "10.3.3.4"),
        ("10.1.2.1-50", "10.1.2.50", "10.1.2.51"),
        ("10.1-2.*", "10.1.0.0", "10.0.255.255"),
        ("*.*.*.*", "0.0.0.0", "::1"),
        ("2001:DB8:*", "2001:db8::7", "2001:db9::7"),
        ("fe80::1-f", "fe80::a%eth0", "fe80::10"),
        ("::1", "0:0:0:0:0:0:0:1", "0.0.0.1"),
    ] {
        assert_eq!([inside, outside].map(|it| pattern(text).matches(parse_address(it))), [true, false], "{text}");
    }
}

#[test]
fn only_a_lone_star_takes_a_caller_with_no_address() {
    assert_eq!(["*", "*.*", "*:*"].map(|text| pattern(text).matches(None)), [true, false, false]);
}

#[test]
fn what_is_unclear_is_refused() {
    for text in [
        "",
        "host.example",
        "10.1.2",
        "10.1.2.3.4",
        "10.256.*",
        "10.5-1.*",
        "10.1*",
        "*.1.*.",
        "*.*.1",
        "1::*",
        "1::2::3",
    ] {
        assert!(AddressPattern::parse(text).is_err(), "{text}");
    }
}

#[test]
fn narrower_from_the_left_is_more_specific() {
    let order = ["*", "*.1.2.3", "10.*", "10.1-9.*", "10.1.*", "10.1.2.0-99", "10.1.2.3-4", "10.1.2.3"];
    assert!(order.map(|text| pattern(text).specificity()).is_sorted_by(|one, other| one < other));
}

#[test]
fn a_pattern_means_its_ranges_however_it_is_written() {
    for_seeds(2000, |seed, random| {
        let is_six = random.bool();
        let (length, most, separator) = if is_six { (8, u16::MAX, ":") } else { (4, 255, ".") };
        // From 1, so that none is an IPv4 address within IPv6.
        let parts: Vec<u16> = (0..length).map(|_| random.u16(1..5)).collect();
        let ranges: Vec<_> = (parts.iter())
            .map(|&part| pick(random, &[(part, part), (part, part), (0, most), (0, most), (1, part), (2, 3)]))
            .collect();
        let word = |&(low, high): &(u16, u16)| match () {
            () if high == most => "*".to_owned(),
            () if low == high => low.to_string(),
            () => format!("{low}-{high}"),
        };
        let text = ranges.iter().map(word).collect::<Vec<_>>().join(separator);
        let address: IpAddr = match is_six {
            true => Ipv6Addr::from(std::array::from_fn::<u16, 8, _>(|index| parts[index])).into(),
            false => Ipv4Addr::from(std::array::from_fn::<u8, 4, _>(|index| parts[index] as u8)).into(),
        };
        let is_inside = parts.iter().zip(&ranges).all(|(part, (low, high))| (low..=high).contains(&part));
        assert_eq!(pattern(&text).matches(Some(address)), is_inside, "seed {seed}: {text} {address}");
        assert_eq!(pattern(&pattern(&text).to_string()), pattern(&text), "seed {seed}");
        if let Some(start) = text.strip_suffix(&format!("{separator}*{separator}*")) {
            assert_eq!(pattern(&format!("{start}{separator}*")), pattern(&text), "seed {seed}");
        }
    });
}
