//! Places orders in units of work: an order and its invoice appear together, or not at all.
//!
//! ```sh
//! keelmq dev &
//! printf 'DEFINE QLOCAL(ORDERS)\nDEFINE QLOCAL(INVOICES)\n' | keelmq mqsc
//! cargo run -p keelmq-client --example orders
//! ```

use keelmq_client::Options;

#[tokio::main(flavor = "current_thread")]
async fn main() -> keelmq_client::Result<()> {
    let session = Options::from_environment()?.connect().await?;
    for order in 1..=10 {
        let id = session.put("ORDERS", format!("order {order}")).await?;
        session.put("INVOICES", format!("invoice for order {order}")).await?;
        // If the active member dies here, the commit carries on at the next one.
        session.commit().await?;
        println!("placed order {order} as {id}");
    }
    session.close().await
}
