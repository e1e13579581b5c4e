//! A user's quotas, on real members.

use keelmq_client::Reason;

use crate::support::*;

#[tokio::test]
async fn a_user_at_its_quotas_keeps_its_work_through_a_failover_and_hinders_nobody() {
    let (mut fixture, administrator) = Fixture::started(3).await;
    for command in [
        "DEFINE USER(ann) PASSWORD('open sesame') MAXINST(2) MAXHANDS(1) MAXUMSGS(2)",
        "SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('ann') AUTHADD(CONNECT)",
        "SET AUTHREC PROFILE('*') OBJTYPE(QUEUE) PRINCIPAL('ann') AUTHADD(GET,PUT)",
    ] {
        mqsc(&administrator, command).await;
    }
    let ann = fixture.options().user("ann", "open sesame");
    let (first, second) = (ann.clone().connect().await.unwrap(), ann.clone().connect().await.unwrap());
    let _input = first.open("IN").await.unwrap();
    first.put("OUT", "one").await.unwrap();
    second.put("OUT", "two").await.unwrap();

    fixture.kill_active().await;
    // Each is answered only once its session is back.
    first.send("IN", "back").await.unwrap();
    second.send("IN", "back").await.unwrap();
    assert_eq!(reason(ann.connect().await), Reason::MAX_CONNS_LIMIT_REACHED);
    assert_eq!(reason(second.open("IN").await), Reason::HANDLE_NOT_AVAILABLE);
    assert_eq!(reason(second.put("OUT", "three").await), Reason::SYNCPOINT_LIMIT_REACHED);
    administrator.put("IN", "another's").await.unwrap();
    administrator.commit().await.unwrap();
    first.commit().await.unwrap();
    second.commit().await.unwrap();
    assert_drains(&administrator, "OUT", ["one", "two"]).await;
}
