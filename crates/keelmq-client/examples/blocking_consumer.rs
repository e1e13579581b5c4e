//! Prints what the `orders` example places, without an async runtime. Kill a member to see it reconnect.
//!
//! ```sh
//! cargo run -p keelmq-client --example blocking_consumer
//! ```

use keelmq_client::blocking::Session;
use keelmq_client::{Event, Options, Reason};

fn main() -> keelmq_client::Result<()> {
    let options = Options::from_environment()?.reconnect_deadline(None).on_event(|event| match event {
        Event::Reconnecting { cause } => eprintln!("reconnecting: {cause}"),
        Event::Reconnected { address, gap } => eprintln!("reconnected to {address} after {gap:.0?}"),
        _ => {}
    });
    let session = Session::connect_with(options)?;
    let mut orders = session.consume("ORDERS")?;
    loop {
        let order = orders.get()?;
        println!("{}", String::from_utf8_lossy(&order.body));
        match session.commit() {
            Err(error) if error.reason() == Reason::BACKED_OUT => eprintln!("that order will come again: {error}"),
            outcome => outcome?,
        }
    }
}
