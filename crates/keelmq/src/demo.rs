//! `keelmq demo`: orders flow through two queues while the active member is killed in the middle of a unit of work.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use keelmq_client::{Event, Message, Options, Session};
use keelmq_local::{LocalQueueManager, free_addresses};

use crate::status;

const ORDERS_PER_UNIT: u64 = 10;
/// Slow enough to watch.
const PACE: Duration = Duration::from_millis(3);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// How many orders to place
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(100..=10_000_000))]
    orders: u64,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let stop = crate::stop_signal()?;
    let directory = tempfile::Builder::new().prefix("keelmq-demo-").tempdir()?;
    let mut local = LocalQueueManager::new(&std::env::current_exe()?, "QM1", directory.path(), free_addresses(3)?);
    tokio::select! {
        result = demonstrate(&mut local, arguments.orders) => result,
        () = stop => bail!("interrupted"),
    }
}

async fn demonstrate(local: &mut LocalQueueManager, orders: u64) -> Result<()> {
    println!("Starting three members.\n");
    local.start_all().await?;
    println!("{}", status::table(&local.await_status(|_| true).await?));

    let options = Options::new(&local.connection_list())?;
    let shop = options.clone().connect().await?;
    for queue in ["ORDERS", "SHIPPED"] {
        shop.command(keelmq_mqsc::command(&format!("DEFINE QLOCAL({queue})"))?).await?;
    }
    let warehouse = options.clone().on_event(|event| {
        if let Event::Reconnected { address, gap } = event {
            println!("  The warehouse reconnected by itself, to {address}, in {gap:.0?}.");
        }
    });
    let (warehouse, auditor) = (warehouse.connect().await?, options.connect().await?);
    println!("A shop puts {orders} orders on ORDERS. A warehouse moves them to SHIPPED. Both commit");
    println!("{ORDERS_PER_UNIT} orders in each unit of work, and neither has any code for retrying.\n");
    tokio::try_join!(place(&shop, orders), ship(&warehouse, orders, local))?;

    println!("\nRestarting the member that was killed.\n");
    local.start_all().await?;
    println!("{}", status::table(&local.await_status(|_| true).await?));
    audit(&auditor, orders).await
}

async fn place(shop: &Session, orders: u64) -> Result<()> {
    for order in 1..=orders {
        shop.put("ORDERS", order.to_string()).await?;
        if order % ORDERS_PER_UNIT == 0 || order == orders {
            shop.commit().await?;
            tokio::time::sleep(PACE).await;
        }
    }
    Ok(())
}

async fn ship(warehouse: &Session, orders: u64, local: &mut LocalQueueManager) -> Result<()> {
    let kill_at = orders / 2 / ORDERS_PER_UNIT * ORDERS_PER_UNIT + ORDERS_PER_UNIT / 2;
    let mut killed_at = None;
    let mut incoming = warehouse.consume("ORDERS").await?;
    for count in 1..=orders {
        let order = incoming.get_with(Duration::from_secs(30)).await?.context("an order never came")?;
        warehouse.put("SHIPPED", Message::new(order.body)).await?;
        if count == kill_at {
            let active = local.active().await?;
            let member = &mut local.members[active];
            let open = count % ORDERS_PER_UNIT;
            println!(
                "\n  SIGKILL to the active member, {}, with {open} gets and {open} puts uncommitted.",
                member.name
            );
            killed_at = Some(Instant::now());
            member.kill();
        }
        if count % ORDERS_PER_UNIT == 0 || count == orders {
            warehouse.commit().await?;
            if let Some(killed_at) = killed_at.take() {
                println!("  That same unit of work committed {:.0?} after the kill.\n", killed_at.elapsed());
            }
        }
        if count % (orders / 10) == 0 {
            println!("  {count:>8} shipped");
        }
    }
    Ok(())
}

/// Reads all that is on both queues, and compares it with what was placed.
async fn audit(auditor: &Session, orders: u64) -> Result<()> {
    let mut times_seen = vec![0_u32; orders as usize];
    let (mut arrived, mut out_of_order, mut previous) = (0, 0, 0);
    let mut shipped = auditor.consume("SHIPPED").await?;
    while let Some(message) = shipped.get_with(Duration::ZERO).await? {
        let order: usize = std::str::from_utf8(&message.body)?.parse()?;
        *times_seen.get_mut(order.wrapping_sub(1)).context("an order that nobody placed")? += 1;
        out_of_order += usize::from(order < std::mem::replace(&mut previous, order));
        arrived += 1;
        if arrived % 1000 == 0 {
            auditor.commit().await?;
        }
    }
    let left_over = auditor.open("ORDERS").await?.get_with(Duration::ZERO).await?.is_some();
    auditor.commit().await?;
    let lost = times_seen.iter().filter(|times| **times == 0).count();
    let repeated = times_seen.iter().filter(|times| **times > 1).count();
    println!("{orders} placed, {arrived} arrived: {lost} lost, {repeated} repeated, {out_of_order} out of order.");
    if lost + repeated + out_of_order > 0 || left_over {
        bail!("the orders do not add up");
    }
    println!("Every order arrived exactly once, and in order.");
    Ok(())
}
