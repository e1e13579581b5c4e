use keelmq_model::{Publication, Target};

use super::*;

#[test]
fn a_topic_shows_its_publishers_and_subscribers() {
    let (mut world, admin) = World::with_queues();
    world.mqsc(admin, "DEFINE SUB(S) TOPICSTR('news/#') DEST(A)").unwrap();
    let app = world.connect();
    let publication = Some(Publication { topic: "news/local".into(), ..Publication::default() });
    let target = Target { publication, ..Target::default() };
    let handle = world.state(app).open_output("", target.clone());
    world.outcome(app, handle).unwrap();
    let number = world.state(app).put_to("", Some(target), "hello".into(), false, None).0;
    world.outcome(app, number).unwrap();

    assert_eq!(world.line(admin, "DIS TPSTATUS('news/+') PUBCOUNT SUBCOUNT"), "PUBCOUNT(1) SUBCOUNT(1)");
    assert_eq!(
        world.line(admin, "DIS TPSTATUS('news/#') TYPE(PUB) NUMPUBS LPUBTIME ACTCONN"),
        "NUMPUBS(1) LPUBTIME(08.00.00) ACTCONN(4B45454C4D51202000000000000000000000000000000002)"
    );
    let delivered = "NUMMSGS(1) LMSGTIME(08.00.00)";
    assert_eq!(world.line(admin, "DIS TPSTATUS('news/local') TYPE(SUB) NUMMSGS LMSGTIME"), delivered);
    assert_eq!(world.line(admin, "DIS SBSTATUS(S) NUMMSGS LMSGTIME"), delivered);
    assert_eq!(world.line(admin, "DIS CONN(*) TYPE(HANDLE) OBJTYPE TOPICSTR"), "OBJTYPE(TOPIC) TOPICSTR(news/local)");
    world.close(Input(app, handle));
    assert_eq!(world.show(admin, "DIS TPSTATUS('#') TYPE(PUB)"), Err(Reason::UNKNOWN_OBJECT_NAME));
}
