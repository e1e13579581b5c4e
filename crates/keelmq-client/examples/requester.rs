//! Sends each argument as a request, and waits for its reply. Start the `responder` example first.
//!
//! ```sh
//! cargo run -p keelmq-client --example requester -- hello world
//! ```

use std::time::Duration;

use keelmq_client::{GetOptions, Message, Options};

#[tokio::main(flavor = "current_thread")]
async fn main() -> keelmq_client::Result<()> {
    let session = Options::from_environment()?.connect().await?;
    let mut replies = session.open("REPLIES").await?;
    for text in std::env::args().skip(1) {
        let id = session.send("REQUESTS", Message::text(&text).with_reply_to("REPLIES")).await?;
        // Matching on the request's id lets many requesters share one reply queue.
        match replies.get_with(GetOptions::default().correlation_id(id).wait(Duration::from_secs(10))).await? {
            Some(reply) => println!("{text} -> {}", String::from_utf8_lossy(&reply.body)),
            None => eprintln!("{text}: no reply in 10 s; is the responder running?"),
        }
        session.commit().await?;
    }
    session.close().await
}
