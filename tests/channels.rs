//! Channels between two queue managers, through failures of either.

mod transport;

use std::fs;
use std::time::{Duration, Instant};

use keelmq_client::Session;

use crate::membership::command;
use crate::support::*;

/// QM1, whose queue `FAR` is QM2's `IN`, by way of the transmission queue `QM2`.
struct Pair {
    near: Fixture,
    far: Fixture,
    sender: Session,
    receiver: Session,
}

impl Pair {
    /// With no channel yet.
    async fn started(near_members: usize, far_members: usize) -> Self {
        Self::with(Fixture::new(near_members), Fixture::named("QM2", far_members)).await
    }

    async fn with(mut near: Fixture, mut far: Fixture) -> Self {
        tokio::try_join!(near.start_all(), far.start_all()).unwrap();
        let (sender, receiver) = tokio::join!(near.connect(), far.connect());
        mqsc(&sender, "DEFINE QLOCAL(QM2) USAGE(XMITQ)").await;
        mqsc(&sender, "DEFINE QREMOTE(FAR) RNAME(IN) RQMNAME(QM2)").await;
        define_queues(&receiver).await;
        Self { near, far, sender, receiver }
    }

    /// Starts the channel `LINK`, and sees a message through it.
    async fn join(&self, address: &str, attributes: &str) {
        mqsc(&self.receiver, &format!("DEFINE CHANNEL(LINK) CHLTYPE(RCVR) {attributes}")).await;
        let sender = format!("DEFINE CHANNEL(LINK) CHLTYPE(SDR) XMITQ(QM2) CONNAME('{address}') {attributes}");
        mqsc(&self.sender, &sender).await;
        mqsc(&self.sender, "START CHANNEL(LINK)").await;
        self.assert_delivers(0..1).await;
    }

    async fn assert_delivers(&self, range: std::ops::Range<usize>) {
        send_all(&self.sender, "FAR", numbers(range.clone())).await;
        self.assert_arrives(numbers(range)).await;
    }

    /// Once the transmission queue is empty, no repeat can follow.
    async fn assert_arrives(&self, bodies: Vec<String>) {
        await_depth(&self.receiver, "IN", bodies.len()).await;
        await_depth(&self.sender, "QM2", 0).await;
        assert_drains(&self.receiver, "IN", bodies).await;
    }

    async fn status(&self, keyword: &str) -> String {
        let shown = show(&self.sender, &format!("DISPLAY CHSTATUS(LINK) {keyword}"), keyword).await;
        shown.into_iter().next().unwrap_or_default()
    }

    /// The partner is not the one that the channel knew: it must wait for an operator, and lose nothing meanwhile.
    async fn assert_waits_for_a_reset(&self) {
        send_all(&self.sender, "FAR", numbers(100..110)).await;
        for _ in 0..2 {
            until("the channel to stop", async || self.status("STATUS").await == "STOPPED").await;
            assert_contains(&self.status("PROBLEM").await, "RESET CHANNEL");
            assert_empty(&self.receiver, "IN").await;
            // Starting it is not enough.
            mqsc(&self.sender, "START CHANNEL(LINK)").await;
        }
        until("the channel to stop", async || self.status("STATUS").await == "STOPPED").await;
        mqsc(&self.sender, "RESET CHANNEL(LINK)").await;
        mqsc(&self.sender, "START CHANNEL(LINK)").await;
        self.assert_arrives(numbers(100..110)).await;
    }
}

/// Keeps putting numbered messages to `FAR` while `work` runs, and returns them.
async fn while_sending(sender: &Session, work: impl Future<Output = ()>) -> Vec<String> {
    let (mut count, done) = (0, std::cell::Cell::new(false));
    let load = async {
        while !done.get() {
            send_all(sender, "FAR", numbers(count..count + 20)).await;
            count += 20;
            // Spares the machine.
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::join!(load, async {
        work.await;
        done.set(true);
    });
    numbers(0..count)
}

async fn await_more(receiver: &Session) {
    let depth = attribute(receiver, "IN", "CURDEPTH").await;
    until("more messages", async || attribute(receiver, "IN", "CURDEPTH").await > depth + 100).await;
}

#[tokio::test]
async fn messages_arrive_once_and_in_order_through_kills_of_either_end_and_both() {
    let mut pair = Pair::started(3, 3).await;
    pair.join(&pair.far.connection_name(), "").await;
    let sent = while_sending(&pair.sender, async {
        for (near, far) in [(true, false), (false, true), (true, true)] {
            await_more(&pair.receiver).await;
            let actives = tokio::try_join!(pair.near.active(), pair.far.active()).unwrap();
            if near {
                pair.near.members[actives.0].kill();
            }
            if far {
                pair.far.members[actives.1].kill();
            }
            await_more(&pair.receiver).await;
            tokio::try_join!(pair.near.start_all(), pair.far.start_all()).unwrap();
        }
    })
    .await;
    pair.assert_arrives(sent).await;
}

#[tokio::test]
async fn naming_one_member_is_enough_even_when_it_is_a_standby_and_then_dies() {
    let mut pair = Pair::started(1, 3).await;
    let active = pair.far.active().await.unwrap();
    let named = pair.far.others(active)[0];
    pair.join(&pair.far.members[named].address, "").await;
    pair.far.make_active(named).await;
    pair.assert_delivers(0..10).await;
    pair.far.members[named].kill();
    pair.assert_delivers(10..20).await;
    // The other members' addresses are on disk.
    pair.near.crash_and_restart().await;
    pair.assert_delivers(20..30).await;
}

#[tokio::test]
async fn a_channel_leaves_a_frozen_member_as_soon_as_it_has_a_successor() {
    let mut pair = Pair::started(1, 3).await;
    let frozen = pair.far.active().await.unwrap();
    pair.join(&pair.far.members[frozen].address, "").await;
    pair.far.freeze(&[frozen]);
    send_all(&pair.sender, "FAR", numbers(0..10)).await;
    // This returns once there is a successor.
    attribute(&pair.receiver, "IN", "CURDEPTH").await;
    let elected = Instant::now();
    await_depth(&pair.receiver, "IN", 10).await;
    // Unanswered pings would take longer.
    assert!(elected.elapsed() < keelmq_proto::PING_TIMEOUT / 2, "it took {:?}", elected.elapsed());
    pair.far.thaw(&[frozen]);
    pair.far.start_all().await.unwrap();
    pair.assert_arrives(numbers(0..10)).await;
}

#[tokio::test]
async fn a_standby_relays_a_channel_that_cannot_reach_the_active_member() {
    let (mut far, mut proxies) = (Fixture::named("QM2", 3), Vec::new());
    for member in &mut far.members {
        proxies.push(Proxy::to(&member.address).await);
        member.advertised = proxies.last().map(|proxy| proxy.address.clone());
    }
    let mut pair = Pair::with(Fixture::new(1), far).await;
    let active = pair.far.active().await.unwrap();
    // The members' own connections are open already, so this is the channel's. The relay's comes after it.
    proxies[active].refuse_next();
    pair.join(&pair.far.members[pair.far.others(active)[0]].address, "").await;
    assert_eq!(proxies[active].turned_away(), 1);
    pair.assert_delivers(0..1000).await;
    assert_eq!(show(&pair.receiver, "DISPLAY CHSTATUS(LINK) CONNAME", "CONNAME").await, ["127.0.0.1"]);
}

#[tokio::test]
async fn compression_shrinks_what_travels_and_changes_nothing() {
    for compression in ["NONE", "LZ4FAST", "ZLIBFAST", "ZLIBHIGH"] {
        let pair = Pair::started(1, 1).await;
        pair.join(&pair.far.connection_name(), &format!("COMPMSG({compression})")).await;
        let bodies: Vec<_> = (0..20).map(|number| format!("order {number:04}").repeat(1000)).collect();
        send_all(&pair.sender, "FAR", bodies.clone()).await;
        pair.assert_arrives(bodies).await;
        let bytes: usize = pair.status("BYTSSENT").await.parse().unwrap();
        let expected = if compression == "NONE" { 200_000..220_000 } else { 100..20_000 };
        assert!(expected.contains(&bytes), "{compression}: {bytes}");
    }
}

#[tokio::test]
async fn a_requester_fetches_from_a_server_that_fails_over() {
    let mut pair = Pair::started(3, 1).await;
    mqsc(&pair.sender, "DEFINE CHANNEL(LINK) CHLTYPE(SVR) XMITQ(QM2)").await;
    let address = &pair.near.members[0].address;
    mqsc(&pair.receiver, &format!("DEFINE CHANNEL(LINK) CHLTYPE(RQSTR) CONNAME('{address}')")).await;
    mqsc(&pair.receiver, "START CHANNEL(LINK)").await;
    let sent = while_sending(&pair.sender, async {
        await_more(&pair.receiver).await;
        pair.near.kill_active().await;
        pair.near.active().await.unwrap();
        await_more(&pair.receiver).await;
    })
    .await;
    pair.assert_arrives(sent).await;
}

#[tokio::test]
async fn a_restored_partner_stops_the_channel_until_it_is_reset() {
    let mut pair = Pair::started(1, 1).await;
    pair.join(&pair.far.connection_name(), "").await;
    let (file, data) = (pair.far.directory.path().join("backup"), pair.far.members[0].data.clone());
    command(&pair.far, &format!("backup {}", file.display())).await.succeeds();
    pair.assert_delivers(0..10).await;
    pair.far.kill_all();
    fs::remove_dir_all(&data).unwrap();
    run(keelmq(["restore", file.to_str().unwrap(), "--data", data.to_str().unwrap()]), "").await.succeeds();
    pair.far.start_all().await.unwrap();
    command(&pair.far, "delivery release").await.succeeds();
    pair.receiver = pair.far.connect().await;
    pair.assert_waits_for_a_reset().await;
}

#[tokio::test]
async fn a_rebuilt_partner_stops_the_channel_until_it_is_reset() {
    let mut pair = Pair::started(1, 1).await;
    pair.join(&pair.far.connection_name(), "").await;
    pair.far.kill_all();
    fs::remove_dir_all(&pair.far.members[0].data).unwrap();
    pair.far.start_all().await.unwrap();
    pair.receiver = pair.far.connect().await;
    define_queues(&pair.receiver).await;
    mqsc(&pair.receiver, "DEFINE CHANNEL(LINK) CHLTYPE(RCVR)").await;
    pair.assert_waits_for_a_reset().await;
}

#[tokio::test]
async fn an_edge_takes_puts_while_its_link_is_mostly_down_and_delivers_each_once() {
    let pair = Pair::started(1, 1).await;
    let proxy = Proxy::to(&pair.far.members[0].address).await;
    pair.join(&proxy.address, "").await;
    let sent = while_sending(&pair.sender, async {
        for _ in 0..5 {
            // Each time the link goes down, messages have arrived whose confirmation has not.
            proxy.lose_answers();
            let waiting = attribute(&pair.sender, "QM2", "CURDEPTH").await;
            until("puts", async || attribute(&pair.sender, "QM2", "CURDEPTH").await > waiting + 100).await;
            proxy.go_down();
            until("puts", async || attribute(&pair.sender, "QM2", "CURDEPTH").await > waiting + 1000).await;
            proxy.cut();
            await_more(&pair.receiver).await;
        }
    })
    .await;
    pair.assert_arrives(sent).await;
}

#[tokio::test]
async fn a_backlog_crosses_a_link_on_which_a_whole_frame_would_outlast_the_pings() {
    let pair = Pair::started(1, 1).await;
    let proxy = Proxy::to(&pair.far.members[0].address).await;
    pair.join(&proxy.address, "BATCHSZ(1000)").await;
    mqsc(&pair.sender, "STOP CHANNEL(LINK)").await;
    let bodies: Vec<_> = (0..500).map(|number| format!("{number:1000}")).collect();
    send_all(&pair.sender, "FAR", bodies.clone()).await;
    proxy.throttle(80_000);
    mqsc(&pair.sender, "START CHANNEL(LINK)").await;
    pair.assert_arrives(bodies).await;
}
