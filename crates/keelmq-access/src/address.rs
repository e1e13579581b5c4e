//! Generic IP addresses, as in `10.1.*`, `10.1.2.1-50` and `2001:db8:*`.

use std::fmt;
use std::net::IpAddr;

/// The lowest and highest value of each part: 4 for IPv4, 8 for IPv6, and none for any address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct AddressPattern(Vec<(u16, u16)>);

/// An IPv4 caller of a socket that takes both versions counts as IPv4.
pub(crate) fn parse_address(text: &str) -> Option<IpAddr> {
    Some(text.split('%').next()?.parse::<IpAddr>().ok()?.to_canonical())
}

fn parts(address: IpAddr) -> Vec<u16> {
    match address {
        IpAddr::V4(address) => address.octets().map(u16::from).into(),
        IpAddr::V6(address) => address.segments().into(),
    }
}

impl From<IpAddr> for AddressPattern {
    fn from(address: IpAddr) -> Self {
        Self(parts(address).into_iter().map(|part| (part, part)).collect())
    }
}

impl AddressPattern {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        match (text, parse_address(text)) {
            ("*", _) => Ok(Self::default()),
            (_, Some(address)) => Ok(address.into()),
            _ => Self::generic(text).ok_or_else(|| {
                format!("{:?} is not an IP address such as 10.1.2.3, 10.1.*, 10.1.2.1-50 or 2001:db8:*; host names are never looked up", format!("{text:.64}"))
            }),
        }
    }

    fn generic(text: &str) -> Option<Self> {
        let (separator, radix, length, most) =
            if text.contains(':') { (':', 16, 8, u16::MAX) } else { ('.', 10, 4, 255) };
        let number = |digits: &str| u16::from_str_radix(digits, radix).ok().filter(|number| *number <= most);
        let range = |part: &str| match (part, part.split_once('-').unwrap_or((part, part))) {
            ("*", _) => Some((0, most)),
            (_, (low, high)) => Some((number(low)?, number(high)?)).filter(|(low, high)| low <= high),
        };
        let split = |text| str::split(text, separator).filter(move |_| !str::is_empty(text));
        let (mut words, gap): (Vec<_>, _) = match text.split_once("::") {
            // Either could stand for the missing parts.
            Some(_) if text.ends_with('*') => return None,
            Some((before, after)) => (split(before).chain(split(after)).collect(), Some((split(before).count(), "0"))),
            None => {
                let star = split(text).collect::<Vec<_>>().iter().rposition(|word| *word == "*");
                let is_clear = text.ends_with('*') || text.matches('*').count() == 1;
                (split(text).collect(), star.filter(|_| is_clear).map(|star| (star, "*")))
            }
        };
        while words.len() < length {
            let (place, filler) = gap?;
            words.insert(place, filler);
        }
        let ranges: Option<Vec<_>> = words.into_iter().map(range).collect();
        ranges.filter(|ranges| ranges.len() == length).map(Self)
    }

    pub(crate) fn matches(&self, address: Option<IpAddr>) -> bool {
        self.0.is_empty()
            || address.map(parts).is_some_and(|parts| {
                parts.len() == self.0.len()
                    && parts.iter().zip(&self.0).all(|(part, (low, high))| (low..=high).contains(&part))
            })
    }

    pub(crate) fn is_exact(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|(low, high)| low == high)
    }

    /// Greater for the pattern that is narrower, from the left.
    pub(crate) fn specificity(&self) -> Vec<u16> {
        self.0.iter().map(|(low, high)| u16::MAX - (high - low)).collect()
    }
}

/// The same for all the ways to write one pattern.
impl fmt::Display for AddressPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_six = self.0.len() == 8;
        let number = |number: u16| if is_six { format!("{number:x}") } else { number.to_string() };
        let part = |&(low, high): &(u16, u16)| match (low, high, is_six) {
            (0, 255, false) | (0, u16::MAX, true) => "*".into(),
            _ if low == high => number(low),
            _ => format!("{}-{}", number(low), number(high)),
        };
        let parts: Vec<_> = self.0.iter().map(part).collect();
        formatter.write_str(&if parts.is_empty() { "*".into() } else { parts.join(if is_six { ":" } else { "." }) })
    }
}
