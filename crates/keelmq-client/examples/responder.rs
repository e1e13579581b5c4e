//! Answers each request in upper case, until it is stopped. The `requester` example sends some.
//!
//! ```sh
//! keelmq dev &
//! printf 'DEFINE QLOCAL(REQUESTS)\nDEFINE QLOCAL(REPLIES)\n' | keelmq mqsc
//! cargo run -p keelmq-client --example responder
//! ```

use keelmq_client::{Options, Reason};

#[tokio::main(flavor = "current_thread")]
async fn main() -> keelmq_client::Result<()> {
    let session = Options::from_environment()?.connect().await?;
    let mut requests = session.consume("REQUESTS").await?;
    loop {
        let request = requests.get().await?;
        // Backing out a request that cannot be answered would only bring it back, so keep it for an operator.
        if let Err(error) =
            session.put(request.reply_destination(), request.reply(request.body.to_ascii_uppercase())).await
        {
            eprintln!("cannot answer {}: {error}", request.id());
            session.put("SYSTEM.DEAD.LETTER.QUEUE", request).await?;
        }
        // The request goes and its reply appears in one step.
        match session.commit().await {
            Err(error) if error.reason() == Reason::BACKED_OUT => eprintln!("the request will come again: {error}"),
            outcome => outcome?,
        }
    }
}
