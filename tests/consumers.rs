//! Consumers by callback.

use std::future::ready;
use std::time::Duration;

use keelmq_client::{Commits, ConsumerOptions, Event, Message, Notice, Reason, blocking};
use tokio::sync::mpsc::unbounded_channel;

use crate::support::*;

#[tokio::test]
async fn a_handler_replies_and_commits_a_thousand_times_through_a_failover() {
    let (mut fixture, session) = Fixture::started(3).await;
    send_all(&session, "IN", numbers(0..1000)).await;
    let worker = fixture.connect().await;
    let (tell, mut notices) = unbounded_channel();
    let consumers = worker.consumers().commits(Commits::Manual);
    let consumers = consumers.on_notice(move |notice, _| tell.send(notice).unwrap());
    let (pause, mut paused) = unbounded_channel();
    let input = worker.consume("IN").await.unwrap();
    let added = consumers.add(input, move |request, consumer| {
        let pause = pause.clone();
        async move {
            consumer.session().put("OUT", request.reply(request.body.clone())).await?;
            if text(&request) == "400" && request.backout_count() == 0 {
                let (go_on, killed) = tokio::sync::oneshot::channel();
                pause.send(go_on).unwrap();
                killed.await?;
            }
            consumer.session().commit().await?;
            if text(&request) == "999" {
                consumer.consumers().stop();
            }
            Ok(())
        }
    });
    added.unwrap();
    let running = tokio::spawn(async move { consumers.run().await });
    let go_on = soon("the handler", paused.recv()).await.unwrap();
    assert_eq!(reason(worker.consumers().run().await), Reason::HCONN_ASYNC_ACTIVE);
    fixture.kill_active().await;
    go_on.send(()).unwrap();
    soon("the consumers to stop", running).await.unwrap().unwrap();
    assert_drains(&session, "OUT", numbers(0..1000)).await;
    assert_empty(&session, "IN").await;
    let notices: Vec<_> = std::iter::from_fn(|| notices.try_recv().ok()).collect();
    assert!(notices.iter().any(|notice| matches!(notice, Notice::Connection(Event::Reconnecting { .. }))));
    assert!(notices.iter().any(|notice| matches!(notice, Notice::Connection(Event::Reconnected { .. }))));
}

#[tokio::test]
async fn a_failure_backs_the_batch_out_and_costs_its_other_messages_one_backout_at_most() {
    let (fixture, session) = Fixture::started(1).await;
    send_all(&session, "IN", numbers(0..50)).await;
    let worker = fixture.connect().await;
    let (tell, mut failures) = unbounded_channel();
    let consumers = worker.consumers().on_notice(move |notice, _| tell.send(notice.to_string()).unwrap());
    let added = consumers.add(worker.consume("IN").await.unwrap(), |message, consumer| async move {
        consumer.session().put("OUT", text(&message)).await?;
        match (text(&message).as_str(), message.backout_count()) {
            ("30", 0..3) => return Err("not yet".into()),
            ("30", _) => {}
            ("49", _) => consumer.consumers().stop(),
            (_, count) => assert!(count <= 1),
        }
        Ok(())
    });
    added.unwrap();
    soon("the consumers to stop", consumers.run()).await.unwrap();
    assert_drains(&session, "OUT", numbers(0..50)).await;
    let failures: Vec<_> = std::iter::from_fn(|| failures.try_recv().ok()).collect();
    assert_eq!(failures, ["the handler of IN failed: not yet"; 3]);
}

#[tokio::test]
async fn a_panic_or_a_failure_that_nobody_hears_of_ends_the_run_and_backs_out() {
    let (fixture, session) = Fixture::started(1).await;
    session.send("IN", "job").await.unwrap();
    let worker = fixture.connect().await;
    let consumers = worker.consumers();
    let added = consumers.add(worker.consume("IN").await.unwrap(), |message, consumer| async move {
        consumer.session().put("OUT", "half done").await?;
        assert_ne!(message.backout_count(), 0, "this panic is meant");
        consumer.session().put("MISSING", "").await?;
        Ok(())
    });
    added.unwrap();
    let same = consumers.clone();
    assert!(soon("the panic", tokio::spawn(async move { same.run().await })).await.unwrap_err().is_panic());
    assert_eq!(reason(soon("the failure", consumers.run()).await), Reason::UNKNOWN_OBJECT_NAME);
    worker.commit().await.unwrap();
    assert_empty(&session, "OUT").await;
    assert_eq!(next(&mut session.open("IN").await.unwrap()).await.backout_count(), 2);
}

#[tokio::test]
async fn a_busy_queue_does_not_keep_another_waiting() {
    let (_fixture, session) = Fixture::started(1).await;
    let consumers = session.consumers();
    let (tell, mut seen) = unbounded_channel();
    for queue in ["IN", "OUT"] {
        send_all(&session, queue, numbers(0..2000)).await;
        let tell = tell.clone();
        let added = consumers.add(session.consume(queue).await.unwrap(), move |message, consumer| {
            tell.send(queue).unwrap();
            if text(&message) == "1999" {
                consumer.remove().unwrap();
            }
            ready(Ok(()))
        });
        added.unwrap();
    }
    soon("the last consumer to go", consumers.run()).await.unwrap();
    let seen: Vec<_> = std::iter::from_fn(|| seen.try_recv().ok()).collect();
    let early = seen[..2000].iter().filter(|queue| **queue == "OUT").count();
    assert!(seen.len() == 4000 && (500..1500).contains(&early), "{early} of the first half, of {}", seen.len());
    assert_empty(&session, "IN").await;
    assert_empty(&session, "OUT").await;
}

#[tokio::test]
async fn a_suspended_consumer_gives_its_read_ahead_back_and_goes_on_when_resumed() {
    let (fixture, session) = Fixture::started(1).await;
    send_all(&session, "IN", numbers(0..20)).await;
    let worker = fixture.connect().await;
    let (tell, mut seen) = unbounded_channel();
    let consumers = worker.consumers().commits(Commits::EachMessage);
    let added = consumers.add(worker.consume("IN").await.unwrap(), move |message, consumer| {
        if text(&message) == "4" {
            consumer.suspend();
        }
        ready(tell.send(text(&message)).map_err(Into::into))
    });
    let consumer = added.unwrap();
    let running = tokio::spawn(async move { consumers.run().await });
    while soon("a message", seen.recv()).await.unwrap() != "4" {}
    await_depth(&session, "IN", 15).await;
    let mut input = session.open("IN").await.unwrap();
    let other = next(&mut input).await;
    assert_eq!((text(&other).as_str(), other.backout_count()), ("5", 0));
    session.commit().await.unwrap();

    consumer.consumers().suspend();
    consumer.resume();
    assert_waits(seen.recv()).await;
    consumer.consumers().resume();
    for expected in numbers(6..20) {
        assert_eq!(soon("a message", seen.recv()).await.unwrap(), expected);
    }
    consumer.consumers().stop();
    soon("the consumers to stop", running).await.unwrap().unwrap();
    send_all(&session, "IN", ["after"]).await;
    assert_drains(&session, "IN", ["after"]).await;
}

#[tokio::test]
async fn a_blocking_handler_adds_a_consumer_and_the_listener_hears_of_idleness_and_a_failed_get() {
    let (fixture, session) = Fixture::started(1).await;
    session.send("IN", "OUT").await.unwrap();
    let (options, (tell, mut seen)) = (fixture.options(), unbounded_channel());
    let running = tokio::task::spawn_blocking(move || {
        let worker = blocking::Session::connect_with(options)?;
        let heard = tell.clone();
        let consumers = worker.consumers().on_notice(move |notice, consumers| match notice {
            Notice::Idle(consumer) => {
                heard.send("idle".into()).unwrap();
                consumer.remove().unwrap().close().unwrap();
            }
            Notice::GetFailed(_, error) => {
                heard.send(error.reason().0.to_string()).unwrap();
                consumers.stop();
            }
            other => panic!("{other}"),
        });
        consumers.add(worker.open("IN")?, move |message, consumer| {
            let (queue, tell) = (text(&message), tell.clone());
            consumer.session().send(&queue, "added")?;
            let options = ConsumerOptions { get: Duration::from_secs(1).into(), outside_unit: true };
            let handler = move |message: Message, _| Ok(tell.send(text(&message))?);
            consumer.consumers().add_with(consumer.session().open(&queue)?, options, handler)?;
            Ok(())
        })?;
        consumers.run()?;
        worker.close()
    });
    assert_eq!(soon("the message", seen.recv()).await.unwrap(), "added");
    assert_eq!(soon("idleness", seen.recv()).await.unwrap(), "idle");
    mqsc(&session, "ALTER QLOCAL(IN) GET(DISABLED)").await;
    assert_eq!(soon("the failure", seen.recv()).await.unwrap(), "2016");
    soon("the consumers to stop", running).await.unwrap().unwrap();
    assert_empty(&session, "IN").await;
    assert_empty(&session, "OUT").await;
}
