//! Every call of a session, by every kind of caller.

use keelmq_client::OpenOptions;
use keelmq_client::protocol::SessionState;
use keelmq_model::operation::Action;
use keelmq_model::{
    Access, Context, Hello, Intent, Message, Open, PasswordCheck, Proof, Publication, Reason, Subscribe, Target, intent,
};

use super::{certified, of_queue_manager, operator, with_password, with_proof, with_user};
use crate::tests::world::{World, local};

type Call = fn(&mut SessionState) -> u64;

fn open(state: &mut SessionState, queue: &str, access: Access) -> u64 {
    state.open(queue, OpenOptions { access, ..OpenOptions::default() })
}

fn put(state: &mut SessionState, queue: &str, target: Target, message: Message) -> u64 {
    state.put_to(queue, Some(target), message, false, None).0
}

fn command(state: &mut SessionState, text: &str) -> u64 {
    state.command(keelmq_mqsc::command(text).unwrap())
}

fn intend(state: &mut SessionState, deed: intent::Deed) -> u64 {
    state.operate(Action::Intend(Intent { deed: deed.into(), detail: String::new() }))
}

fn publish(state: &mut SessionState) -> u64 {
    let publication = Some(Publication { topic: "news".into(), ..Publication::default() });
    put(state, "", Target { publication, ..Target::default() }, "x".into())
}

fn subscribe(state: &mut SessionState) -> u64 {
    let subscribe = Some(Box::new(Subscribe { topic: "news".into(), ..Subscribe::default() }));
    state.open_as(Open { subscribe, ..Open::default() }, OpenOptions::default())
}

fn put_far(state: &mut SessionState) -> u64 {
    put(state, "Q", Target { queue_manager: "FAR".into(), ..Target::default() }, "x".into())
}

fn put_with(state: &mut SessionState, context: Context) -> u64 {
    put(state, "OPEN", Target::default(), Message::from("x").with_context(context))
}

/// Each with the one grant that allows it, or `None` if only an administrator may.
const CALLS: &[(Option<&str>, Call)] = &[
    (Some("QUEUE A PUT"), |it| put(it, "A", Target::default(), "x".into())),
    (Some("QUEUE A PUT"), |it| it.put("A", "x".into(), true, None).0),
    (Some("QUEUE A PUT"), |it| it.open_output("A", Target::default())),
    (Some("QUEUE A GET"), |it| open(it, "A", Access::InputShared)),
    (Some("QUEUE A BROWSE"), |it| open(it, "A", Access::Browse)),
    (Some("QUEUE SYSTEM.AUDIT.QUEUE BROWSE"), |it| open(it, "SYSTEM.AUDIT.QUEUE", Access::Browse)),
    (Some("QUEUE SYSTEM.DEFAULT.MODEL.QUEUE GET"), |it| open(it, "SYSTEM.DEFAULT.MODEL.QUEUE", Access::Input)),
    (Some("QUEUE OPEN SETALL"), |it| put_with(it, Context::SetAll)),
    (Some("RQMNAME FAR PUT"), put_far),
    (Some("TOPIC NEWS PUB"), publish),
    (Some("TOPIC NEWS SUB"), subscribe),
    (Some("QUEUE B DSP"), |it| command(it, "DISPLAY QLOCAL(B)")),
    (Some("QUEUE B CHG"), |it| command(it, "ALTER QLOCAL(B) MAXDEPTH(9)")),
    (Some("QUEUE B CLR"), |it| command(it, "CLEAR QLOCAL(B)")),
    (Some("QUEUE GONE DLT"), |it| command(it, "DELETE QLOCAL(GONE)")),
    (Some("QUEUE NEW CRT"), |it| command(it, "DEFINE QLOCAL(NEW)")),
    (Some("CHANNEL C CTRL"), |it| command(it, "STOP CHANNEL(C)")),
    (Some("QMGR self DSP"), |it| command(it, "PING QMGR")),
    (Some("QMGR self DSP"), |it| it.operate(Action::Inquire(true))),
    (Some("QMGR self CTRL"), |it| it.operate(Action::SetQuiescing(false))),
    (Some("QMGR self CTRL"), |it| it.operate(Action::SetDeliveryHeld(false))),
    (None, |it| command(it, "DEFINE USER(eve)")),
    (None, |it| command(it, "SET AUTHREC PROFILE('Z') OBJTYPE(QUEUE) PRINCIPAL('ann') AUTHADD(GET)")),
    (None, |it| command(it, "SET CHLAUTH(Z) TYPE(ADDRESSMAP) ADDRESS('*') USERSRC(NOACCESS)")),
    (None, |it| command(it, "ALTER QMGR AUDITAGE(1)")),
    (None, |it| it.operate(Action::Mark(7))),
    (None, |it| it.operate(Action::RaiseFormatLevel(1))),
    (None, |it| intend(it, intent::Deed::Switchover)),
    (None, |it| intend(it, intent::Deed::ChangeMembers)),
    (None, |it| intend(it, intent::Deed::Backup)),
];

fn furnished() -> World {
    let mut world = with_user();
    world.script(
        "DEFINE QLOCAL(OPEN)
         DEFINE QLOCAL(GONE)
         DEFINE QLOCAL(FAR) USAGE(XMITQ)
         DEFINE TOPIC(NEWS) TOPICSTR('news')
         DEFINE CHANNEL(C) CHLTYPE(SVRCONN)
         DEFINE USER(boss) GROUPS(mqm)
         DEFINE USER(idle)",
    );
    world.grant("OPEN", "PUT");
    world
}

/// Whether each call is allowed. Nothing else may refuse one.
fn allowed(world: &mut World, hello: Hello) -> Vec<bool> {
    let client = world.add_client(hello);
    world.settle();
    let outcome = |(index, (_, call)): (usize, &(_, Call))| {
        let number = call(world.state(client));
        let outcome = world.outcome(client, number);
        assert!([Ok(()), Err(Reason::NOT_AUTHORIZED)].contains(&outcome), "call {index} gets {outcome:?}");
        outcome.is_ok()
    };
    CALLS.iter().enumerate().map(outcome).collect()
}

#[test]
fn administrators_may_do_everything_and_the_unproven_or_ungranted_nothing() {
    let local_ann =
        |hello: Hello| Hello { proof: hello.proof.map(|it| Proof { standing: local().standing, ..it }), ..hello };
    let callers = [
        ("an operator", operator(), true),
        ("anyone, at a member with no certificate", Hello::default(), true),
        ("a user in mqm", certified("boss"), true),
        ("a user by certificate", certified("ann"), false),
        ("a user by password", with_password("ann", PasswordCheck::Right), false),
        ("that user, at a member with no certificate", local_ann(with_password("ann", PasswordCheck::Right)), false),
        ("a user who may not connect", certified("idle"), false),
        ("an unknown certificate", certified("nobody"), false),
        ("a certificate that names the group", certified("mqm"), false),
        ("a queue manager's certificate", with_proof(of_queue_manager("QM1")), false),
        ("a stranger who claims to be in mqm", with_password("boss", PasswordCheck::None), false),
        ("a wrong password", with_password("boss", PasswordCheck::Wrong), false),
        ("a password that was not looked at", with_password("boss", PasswordCheck::Throttled), false),
        ("a password that was not hashed", with_password("boss", PasswordCheck::Skipped), false),
    ];
    for (who, hello, may) in callers {
        assert_eq!(allowed(&mut furnished(), hello), vec![may; CALLS.len()], "{who}");
    }
}

#[test]
fn each_grant_allows_its_calls_and_no_others() {
    for grant in CALLS.iter().filter_map(|call| call.0).collect::<std::collections::BTreeSet<_>>() {
        let [kind, profile, authority] = grant.split(' ').collect::<Vec<_>>()[..] else { panic!("{grant}") };
        let mut world = furnished();
        let profile = if kind == "QMGR" { String::new() } else { format!("PROFILE('{profile}')") };
        world.script(&format!("SET AUTHREC {profile} OBJTYPE({kind}) PRINCIPAL('ann') AUTHADD({authority})"));
        world.fail_over(0);
        let expected: Vec<_> = CALLS.iter().map(|call| call.0 == Some(grant)).collect();
        assert_eq!(allowed(&mut world, certified("ann")), expected, "{grant}");
    }
}
