//! What every HTTP request but a probe must pass: a known `Host`, no other site's `Origin`, and a sign-in.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use keelmq_model::{Hello, Reason, Refusal, split_address};

use crate::caller::{Caller, visitor};
use crate::member::Member;
use crate::{Settings, console, gate};

pub(super) struct Guard {
    member: Arc<Member>,
    /// The names that this member goes by.
    hosts: Vec<String>,
}

impl Guard {
    pub(super) fn new(member: Arc<Member>, settings: &Settings) -> Arc<Self> {
        let members = settings.replica.members.iter().map(|(_, address)| address);
        let addresses = members.chain([&settings.listen]).chain(&settings.http);
        let hosts = addresses.filter_map(|address| split_address(address)).map(|(host, _)| host.to_owned());
        Arc::new(Self { member, hosts: hosts.chain(settings.http_hosts.iter().cloned()).collect() })
    }

    async fn admit(&self, request: &mut axum::http::request::Parts) -> Result<(), (StatusCode, Refusal)> {
        let unauthorized = |refusal: Refusal| match refusal.reason() {
            Reason::NOT_AUTHORIZED => (StatusCode::UNAUTHORIZED, refusal),
            _ => (StatusCode::SERVICE_UNAVAILABLE, refusal),
        };
        let visitor = visitor(&request.extensions).map_err(unauthorized)?;
        if let Err(cause) = check_site(&request.headers, &self.hosts, console::is_page(request)) {
            let who = Hello { peer: visitor.address.clone(), proof: Some(visitor.proof()), ..Hello::default() };
            gate::report(&self.member, &who, &format!("an HTTP request: {cause}"));
            return Err((StatusCode::FORBIDDEN, Reason::NOT_AUTHORIZED.because(cause)));
        }
        let mut caller = Caller::of(&self.member, &visitor, &request.headers).map_err(unauthorized)?;
        // It keeps its password, since the active member checks that for itself.
        request.extensions.insert(caller.clone());
        if !visitor.is_member {
            gate::sign_in(&self.member, &mut caller, "an HTTP request").await.map_err(unauthorized)?;
        }
        visitor.sign_in();
        Ok(())
    }
}

pub(super) async fn guard(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let plain = [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::CACHE_CONTROL, "no-store")];
    match guard.admit(&mut parts).await {
        Ok(()) => (plain, next.run(Request::from_parts(parts, body)).await).into_response(),
        Err((code, refusal)) => {
            let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="KeelMQ", charset="UTF-8""#)];
            (code, plain, (code == StatusCode::UNAUTHORIZED).then_some(challenge), format!("{refusal}\n"))
                .into_response()
        }
    }
}

/// A web page can make a browser call any address, and can point a name of its own at this machine.
fn check_site(headers: &HeaderMap, hosts: &[String], may_be_linked: bool) -> Result<(), &'static str> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    let is_ours = |authority: Authority| {
        let host = authority.host().trim_end_matches('.');
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || hosts
                .iter()
                .map(|it| it.trim_end_matches('.'))
                .chain(["localhost"])
                .any(|it| it.eq_ignore_ascii_case(host))
    };
    // No browser leaves the host out.
    let host = text("host");
    if host.is_some_and(|host| host.contains('@') || !host.parse().is_ok_and(is_ours)) {
        return Err("the Host is not one of this member's names; add it with --http-host");
    }
    let is_same =
        |origin: &str| origin.split_once("://").zip(host).is_some_and(|((_, it), host)| it.eq_ignore_ascii_case(host));
    // Images and scripts are fetched without an origin.
    let is_foreign = matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"));
    // A page that links to ours cannot read it or act in it.
    let is_link = may_be_linked && text("sec-fetch-dest") == Some("document");
    if is_foreign && !is_link || text("origin").is_some_and(|origin| !is_same(origin)) {
        return Err("the request comes from a page of another site");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(headers: &[(&'static str, &str)]) -> bool {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        check_site(&headers.collect(), &["mq.example".into()], true).is_ok()
    }

    #[test]
    fn only_addresses_and_the_members_names_are_hosts() {
        for host in ["127.0.0.1:80", "[::1]:80", "localhost", "MQ.example.:9443"] {
            assert!(passes(&[("host", host)]), "{host}");
        }
        for host in ["other.example", "mq.example.other.example", "127.0.0.1.other.example", "a@mq.example", ""] {
            assert!(!passes(&[("host", host)]), "{host}");
        }
    }

    #[test]
    fn only_the_members_own_pages_may_call_it() {
        let host = ("host", "localhost:80");
        assert!(passes(&[host, ("origin", "https://localhost:80"), ("sec-fetch-site", "same-origin")]));
        for other in [("origin", "https://localhost:81"), ("origin", "null"), ("sec-fetch-site", "cross-site")] {
            assert!(!passes(&[host, other]), "{other:?}");
        }
        let from_elsewhere = |into| passes(&[host, ("sec-fetch-site", "cross-site"), ("sec-fetch-dest", into)]);
        assert_eq!(["document", "iframe", "script"].map(from_elsewhere), [true, false, false]);
    }
}
