//! Publish and subscribe.

use std::time::Duration;

use keelmq_client::{Id, Input, Message, Reason, SubscribeAction, Subscription, Topic};

use crate::support::*;

/// The topic and the body of each publication that is there.
async fn arrived(input: &mut Input) -> Vec<String> {
    let mut publications = Vec::new();
    while let Some(message) = input.receive(Duration::ZERO).await.unwrap() {
        let retained = if message.is_retained() { " retained" } else { "" };
        publications.push(format!("{} {}{retained}", message.topic().unwrap(), text(&message)));
    }
    publications
}

#[tokio::test]
async fn subscriptions_retained_publications_and_an_open_unit_survive_a_failover() {
    let (mut fixture, session) = Fixture::started(3).await;
    let subscriber = fixture.connect().await;
    let mut passing = subscriber.subscribe("prices/#").await.unwrap();
    let durable = Subscription::new("prices/+").durable("AUDIT");
    subscriber.subscribe(durable.clone()).await.unwrap().close().await.unwrap();
    session.send(Topic::new("prices/apples").retain(), "30").await.unwrap();
    let pears = session.open_output(Topic::new("prices/pears")).await.unwrap();
    pears.put("45").await.unwrap();
    fixture.kill_active().await;
    pears.put("46").await.unwrap();
    session.commit().await.unwrap();
    pears.put("undone").await.unwrap();
    session.backout().await.unwrap();
    let all = ["prices/apples 30", "prices/pears 45", "prices/pears 46"];
    assert_eq!(arrived(&mut passing).await, all);
    assert_eq!(arrived(&mut subscriber.subscribe(durable).await.unwrap()).await, all);
    assert_eq!(arrived(&mut session.subscribe("#/apples").await.unwrap()).await, ["prices/apples 30 retained"]);

    subscriber.unsubscribe("AUDIT").await.unwrap();
    passing.close().await.unwrap();
    assert_eq!(reason(session.send(Topic::new("prices/pears").needs_subscriber(), "").await), Reason(2550));
    assert_eq!(reason(subscriber.unsubscribe("AUDIT").await), Reason(2428));
}

#[tokio::test]
async fn every_option_reaches_the_queue_manager() {
    let (_fixture, session) = Fixture::started(1).await;
    mqsc(&session, "DEFINE TOPIC(NEWS) TOPICSTR('news')").await;
    let subscribe = async |subscription: Subscription| session.subscribe(subscription).await.unwrap();
    session.send(Topic::new("old").under("NEWS").retain(), "0").await.unwrap();
    let mut new_only = subscribe(Subscription::new("#").under("NEWS").new_only().local_only()).await;
    let mut on_request = subscribe(Subscription::new("news/#").on_request()).await;
    let mut by_character = subscribe(Subscription::new("n?ws/s*").character_wildcards()).await;
    let mut selective = subscribe(Subscription::new("news/#").selector("goals > 2")).await;
    let marked = Subscription::new("news/sport").named("MARKED").user_data("mine").priority(8);
    let marked = marked.correlation_id(Id::new("c").unwrap()).lifetime(Duration::from_secs(3600));
    let mut holder = subscribe(marked.clone().on_queue("OUT").without_input()).await;
    for goals in [1, 3] {
        let message = Message::text(goals.to_string()).with_property("goals", goals);
        session.send(Topic::new("news/sport").local_only(), message).await.unwrap();
    }
    session.send(Topic::new("news/sport").not_to_own(), "for others").await.unwrap();

    assert_eq!(arrived(&mut new_only).await, ["news/sport 1", "news/sport 3"]);
    assert_eq!(arrived(&mut by_character).await, ["news/sport 1", "news/sport 3"]);
    assert_eq!(arrived(&mut selective).await, ["news/sport 3"]);
    assert_eq!(arrived(&mut on_request).await, [""; 0]);
    on_request.request_retained().await.unwrap();
    assert_eq!(arrived(&mut on_request).await, ["news/old 0 retained"]);
    let message = next(&mut session.open("OUT").await.unwrap()).await;
    assert_eq!((message.correlation_id(), message.descriptor().priority), (Id::new("c").unwrap(), Some(8)));
    assert_eq!(message.property("MQSubUserData"), Some(&"mine".into()));
    assert_eq!((holder.subscription().as_deref(), holder.queue().as_str()), (Some("MARKED"), "OUT"));
    assert_eq!(reason(holder.get().await), Reason::NOT_OPEN_FOR_INPUT);

    assert_eq!(reason(session.subscribe(marked.action(SubscribeAction::Create)).await), Reason(2432));
    assert_eq!(reason(session.subscribe(Subscription::new("a").selector("(")).await), Reason::SELECTOR_SYNTAX_ERROR);
    session.send(Topic::new("a".repeat(10_240)), "").await.unwrap();
    assert_eq!(reason(session.send(Topic::new("a".repeat(10_241)), "").await), Reason::TOPIC_STRING_ERROR);
}

#[tokio::test]
async fn the_commands_publish_and_subscribe() {
    let (fixture, _session) = Fixture::started(1).await;
    fixture.call("publish prices/apples --retain", "29\n30\n").await.succeeds();
    let mut passing = Process::start(fixture.client("subscribe prices/# --count 3"));
    passing.says("Subscribed to prices/#").await;
    let durable = "subscribe prices/# --durable AUDIT --selector grade>1";
    assert_eq!(fixture.call(&format!("{durable} --count 0"), "").await.succeeds(), "");
    fixture.call("publish prices/pears --property grade:int=1", "45\n").await.succeeds();
    fixture.call("publish prices/pears --property grade:int=2", "46\n").await.succeeds();
    assert_eq!(passing.finish().await.succeeds(), "30\n45\n46\n");
    let output = fixture.call("subscribe --durable AUDIT --wait 0s --json", "").await.succeeds();
    assert_eq!(serde_json::from_str::<serde_json::Value>(&output).unwrap()["body"], "46");
    assert_contains(&output, "prices/pears");
    fixture.call("unsubscribe AUDIT", "").await.succeeds();
    fixture.call("subscribe --durable AUDIT", "").await.fails(1, "2428");
}

#[tokio::test]
async fn a_session_that_moves_subscribes_again_and_keeps_the_name_of_its_temporary_queue() {
    let mut fixtures = [Fixture::named("QM1", 1), Fixture::named("QM2", 1)];
    fixtures[0].start_all().await.unwrap();
    let list = format!("{},{}", fixtures[0].connection_list(), fixtures[1].connection_list());
    let session = options(&list).queue_manager("*").connect().await.unwrap();
    let mut passing = session.subscribe("news").await.unwrap();
    let mut durable = session.subscribe(Subscription::new("news").durable("AUDIT")).await.unwrap();
    let mut temporary = session.temporary_queue().await.unwrap();
    let name = temporary.queue();
    fixtures[1].start_all().await.unwrap();
    fixtures[0].kill_all();
    until("the move", async || session.queue_manager() == "QM2").await;
    session.send(Topic::new("news"), "moved").await.unwrap();
    session.send(&name, "here").await.unwrap();
    assert_eq!(arrived(&mut passing).await, ["news moved"]);
    assert_eq!(text(&next(&mut temporary).await), "here");
    assert_eq!(reason(durable.get().await), Reason::RECONNECT_Q_MGR_REQD);
}
