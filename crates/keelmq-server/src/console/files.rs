//! The console's page and its files, which are built into the binary.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};

use super::State;
use crate::status::status;

/// Only these files run, no string can become markup, and no other page can frame ours.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; base-uri 'none'; \
    form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'; \
    connect-src 'self'";

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files!(
    "api.js" "chart.js" "csv.js" "dialogs.js" "dom.js" "format.js" "graphics.css" "health.js" "history.js"
    "icon.svg" "layout.css" "main.js" "pages/acts.js" "pages/browser.js" "pages/channels.js" "pages/connections.js"
    "pages/dead-letters.js" "pages/map.js" "pages/members.js" "pages/message.js" "pages/mqsc.js" "pages/overview.js"
    "pages/put.js" "pages/queue.js" "pages/queues.js" "pages/topics.js" "parts.css" "parts.js" "poll.js" "table.js"
);

pub(super) async fn page(console: State) -> Response {
    // When this member is gone, the page looks for another to go to. A policy cannot name an IPv6 address.
    let urls = status(&console.member).await.members.into_iter().map(|member| member.http_url);
    let probes: String =
        urls.filter(|url| !url.is_empty() && !url.contains('[')).map(|url| format!(" {url}healthz")).collect();
    let headers = [
        ("content-security-policy", format!("{POLICY}{probes}")),
        ("x-frame-options", "DENY".into()),
        ("referrer-policy", "same-origin".into()),
        ("cross-origin-opener-policy", "same-origin".into()),
    ];
    (headers, Html(include_str!("../../console/index.html"))).into_response()
}

pub(super) async fn file(Path(name): Path<String>) -> Response {
    let Some((_, content)) = FILES.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    ([(header::CONTENT_TYPE, kind)], *content).into_response()
}

#[cfg(test)]
mod tests {
    use super::FILES;

    #[test]
    fn every_module_that_is_imported_is_built_in() {
        let imports = FILES.iter().flat_map(|(name, content)| {
            let paths =
                content.lines().filter(|line| line.starts_with("import ")).filter_map(|it| it.split('"').nth(1));
            paths.map(move |path| match (path.strip_prefix("./"), name.rsplit_once('/')) {
                (Some(file), Some((directory, _))) => format!("{directory}/{file}"),
                _ => path.trim_start_matches(['.', '/']).to_owned(),
            })
        });
        let imports: Vec<_> = imports.collect();
        assert!(imports.len() > FILES.len());
        for import in imports {
            assert!(FILES.iter().any(|(name, _)| *name == import), "{import}");
        }
    }
}
