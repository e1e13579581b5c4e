//! Addresses, in IBM MQ's spelling and in the usual one.

use std::net::Ipv6Addr;

const DEFAULT_PORT: u16 = 1414;

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not an address: {cause}; write host:port or host(port)")]
pub struct InvalidAddress {
    text: String,
    cause: &'static str,
}

/// Turns `host`, `host:port` or `host(port)` into `host:port`.
pub fn parse_address(text: &str) -> Result<String, InvalidAddress> {
    let text = text.trim();
    let invalid = |cause| InvalidAddress { text: text.into(), cause };
    let (host, port) = match text.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
        Some((host, port)) => (host.trim(), Some(port.trim())),
        None if text.ends_with(']') || text.parse::<Ipv6Addr>().is_ok() => (text, None),
        None => text.rsplit_once(':').map_or((text, None), |(host, port)| (host, Some(port))),
    };
    let port =
        port.map_or(Ok(DEFAULT_PORT), str::parse).map_err(|_| invalid("the port is not a number up to 65535"))?;
    if let Ok(address) = host.trim_start_matches('[').trim_end_matches(']').parse::<Ipv6Addr>() {
        return Ok(format!("[{address}]:{port}"));
    }
    if host.is_empty() || !host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)) {
        return Err(invalid("the host is neither a name nor an IP address"));
    }
    Ok(format!("{host}:{port}"))
}

/// Reads a comma-separated list of addresses, alone or at the end of an `MQSERVER` value.
pub fn parse_connection_list(text: &str) -> Result<Vec<String>, InvalidAddress> {
    let list = match text.split('/').collect::<Vec<_>>()[..] {
        [_channel, .., transport, list] if transport.trim().eq_ignore_ascii_case("tcp") => list,
        _ => text,
    };
    list.trim().trim_end_matches(',').split(',').map(parse_address).collect()
}

/// The host and port of an address from [`parse_address`].
pub fn split_address(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    Some((host.trim_matches(['[', ']']), port.parse().ok()?))
}

/// Addresses from [`parse_address`] as a `CONNAME`, in IBM MQ's spelling.
pub fn connection_name(addresses: &[String]) -> String {
    let parts = addresses.iter().filter_map(|address| split_address(address));
    parts.map(|(host, port)| format!("{host}({port})")).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::parse_connection_list;

    #[test]
    fn every_spelling_gives_the_same_list() {
        for text in ["h1(1414),h2(1500)", "h1:1414, h2:1500", " h1 ,h2 ( 1500 ),", "APP.SVRCONN/TCP/h1(1414),h2(1500)"]
        {
            assert_eq!(parse_connection_list(text).unwrap(), ["h1:1414", "h2:1500"], "{text}");
        }
        assert_eq!(parse_connection_list("::1,[::1]:9,::1(9)").unwrap(), ["[::1]:1414", "[::1]:9", "[::1]:9"]);
    }

    #[test]
    fn errors_name_the_cause() {
        for (text, cause) in [("h:99999", "port"), ("h(x)", "port"), ("", "host"), ("http://h:1", "host")] {
            assert!(parse_connection_list(text).unwrap_err().to_string().contains(&format!(": the {cause}")), "{text}");
        }
    }
}
