//! Connecting to a host, and keeping plain text on this machine.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use keelmq_tls::Distrust;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::names::resolve;

/// A name may have several addresses, and a silent one must not hide the rest.
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);

pub(crate) async fn connect(address: &str, is_plain: bool) -> io::Result<TcpStream> {
    let mut targets = allowed(resolve(address).await?, is_plain)?.into_iter().peekable();
    let (mut attempts, mut failure) = (FuturesUnordered::new(), io::Error::other("the name has no address"));
    loop {
        attempts.extend(targets.next().map(TcpStream::connect));
        let patience = if targets.peek().is_some() { NEXT_ADDRESS_AFTER } else { Duration::MAX };
        match timeout(patience, attempts.next()).await {
            Ok(Some(Ok(stream))) => return stream.set_nodelay(true).map(|()| stream),
            Ok(Some(Err(error))) => failure = error,
            Ok(None) => return Err(failure),
            Err(_) => {}
        }
    }
}

/// What counts is where a name leads, and not what it is.
fn allowed(mut targets: Vec<SocketAddr>, is_plain: bool) -> io::Result<Vec<SocketAddr>> {
    if is_plain {
        targets.retain(|target| target.ip().to_canonical().is_loopback() || target.ip().is_unspecified());
        if targets.is_empty() {
            let cause = "it is not a loopback address, and plain text never crosses a network; use TLS (--tls-ca)";
            return Err(Distrust::error(cause));
        }
    }
    Ok(targets)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_goes_only_to_loopback() {
        let parse = |hosts: &[&str]| hosts.iter().map(|host| format!("{host}:1").parse().unwrap()).collect::<Vec<_>>();
        let near = parse(&["127.0.0.1", "127.8.9.1", "[::1]", "[::ffff:127.0.0.1]"]);
        let far = parse(&["192.0.2.1", "[2001:db8::1]", "[::ffff:192.0.2.1]"]);
        assert_eq!(allowed([&far[..], &near].concat(), true).unwrap(), near);
        assert!(Distrust::within(&allowed(far.clone(), true).unwrap_err()).is_some());
        assert_eq!(allowed(far.clone(), false).unwrap(), far);
    }
}
