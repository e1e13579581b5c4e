//! The example of `docs/patterns.md`.

#[path = "../crates/keelmq-client/examples/patterns.rs"]
#[expect(dead_code, reason = "its main function")]
mod example;

use crate::support::*;

#[tokio::test]
async fn the_example_does_what_the_page_says() {
    let (fixture, session) = Fixture::started(1).await;
    fixture.call("mqsc", include_str!("../crates/keelmq-client/examples/patterns.mqsc")).await.succeeds();
    let lines = soon("the example", example::run_all(&session)).await.unwrap();
    let expected = [
        "reply: pong",
        "reply with a copied descriptor: pong",
        r#"poison: "cannot be done" was moved after 3 attempts"#,
        "delay: now, then later",
        "reports: [Some(259), Some(260)]",
        r#"publications: ["prices/apples 30", "prices/pears 45"]"#,
        "callbacks: pong",
    ];
    assert_eq!(lines, expected);
}
