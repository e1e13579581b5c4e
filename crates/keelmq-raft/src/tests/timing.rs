//! Measurements, which need a machine that is not starved: `cargo test -p keelmq-raft -- --ignored --nocapture`.

use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use super::group::{Group, free_address};

const ROUNDS: usize = 9;

fn report(what: &str, mut gaps: Vec<Duration>, limit: Duration) {
    gaps.sort();
    let (median, worst) = (gaps[gaps.len() / 2], gaps[gaps.len() - 1]);
    println!("{what}: median {median:?}, worst {worst:?}");
    assert!(median < limit);
}

#[tokio::test]
#[ignore = "measures time"]
async fn gaps() {
    let mut group = Group::new(3).started().await;
    let [mut killed, mut handed, mut frozen, mut cold] = [const { Vec::new() }; 4];
    for _ in 0..ROUNDS {
        let (leader, _) = group.settled().await;
        let start = Instant::now();
        group.kill(leader);
        group.write(1, 8).await;
        killed.push(start.elapsed());
        group.start(leader).await;

        let (leader, _) = group.settled().await;
        let start = Instant::now();
        group[leader].replica.hand_over(None).await.unwrap();
        group.write(1, 8).await;
        handed.push(start.elapsed());

        let (leader, term) = group.settled().await;
        let (thaw, start) = (group.freeze(leader).await, Instant::now());
        group.leader_after(term).await;
        group.write(1, 8).await;
        frozen.push(start.elapsed());
        drop(thaw);

        group.settled().await;
        (0..3).for_each(|index| group.kill(index));
        let start = Instant::now();
        for index in 0..3 {
            group.start(index).await;
        }
        group.write(1, 8).await;
        cold.push(start.elapsed());
    }
    report("killed", killed, Duration::from_millis(100));
    report("handed over", handed, Duration::from_millis(100));
    report("frozen", frozen, Duration::from_millis(900));
    report("cold start", cold, Duration::from_millis(500));
}

struct Released(keelmq_log::faults::FaultyDisk);

impl Drop for Released {
    fn drop(&mut self) {
        self.0.set_hung(false);
    }
}

async fn forward_late(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(1024);
    tokio::spawn(async move {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer).await
            && sender.send((tokio::time::Instant::now(), buffer[..length].to_vec())).await.is_ok()
        {}
    });
    while let Some((read_at, data)) = receiver.recv().await {
        tokio::time::sleep_until(read_at + Duration::from_millis(20)).await;
        if to.write_all(&data).await.is_err() {
            break;
        }
    }
}

#[tokio::test]
#[ignore = "measures time"]
async fn slow_links_and_slow_syncs_cause_no_election() {
    let mut group = Group::new(3).on_faulty_disks().tuned(|tuning| tuning.keep_bytes = 1 << 20);
    for listen in &mut group.listen {
        let front = TcpListener::bind(&*listen).await.unwrap();
        *listen = free_address();
        let back = listen.clone();
        tokio::spawn(async move {
            while let Ok((near, _)) = front.accept().await {
                let Ok(far) = TcpStream::connect(&back).await else { continue };
                near.set_nodelay(true).and(far.set_nodelay(true)).unwrap();
                let ((near_in, near_out), (far_in, far_out)) = (near.into_split(), far.into_split());
                tokio::spawn(forward_late(near_in, far_out));
                tokio::spawn(forward_late(far_in, near_out));
            }
        });
    }
    let mut group = group.started().await;
    let mut brakes = tokio::task::JoinSet::new();
    for disk in group.disks.iter().flatten().cloned() {
        let disk = Released(disk);
        brakes.spawn(async move {
            loop {
                disk.0.set_hung(true);
                while disk.0.hung_calls() == 0 {
                    sleep(Duration::from_millis(1)).await;
                }
                sleep(Duration::from_millis(50)).await;
                disk.0.set_hung(false);
                while disk.0.hung_calls() > 0 {
                    sleep(Duration::from_millis(1)).await;
                }
            }
        });
    }
    let before = group.settled().await;
    let leadership = group[before.0].replica.leadership();
    let (start, mut rounds) = (Instant::now(), 0);
    while start.elapsed() < Duration::from_secs(15) {
        group.write(16, 16 << 10).await;
        rounds += 1;
    }
    println!("{rounds} rounds");
    let (changed, after) = (leadership.has_changed().unwrap(), group.settled().await);
    brakes.shutdown().await;
    assert!(!changed);
    assert_eq!(after, before);
}

#[tokio::test]
#[ignore = "measures time"]
async fn the_largest_entry_causes_no_election() {
    let mut group = Group::new(3).started().await;
    let (before, start) = (group.settled().await, Instant::now());
    let written = group.write(1, crate::MAX_PAYLOAD_BYTES).await;
    println!("committed in {:?}", start.elapsed());
    assert_eq!(group.settled().await, before);
    assert_eq!(group[0].machine.contents(), written);
}
