//! Coming in, and coming back.

use std::sync::Arc;

use keelmq_client::GetOptions;
use keelmq_model::operation::Action;
use keelmq_model::response::Event;
use keelmq_model::{Hello, PasswordCheck, Reason, Refusal};

use super::{HASH, certified, operator, with_password, with_user};
use crate::tests::network::SESSION;
use crate::tests::world::World;

impl World {
    /// The answer to a hello that the library would not send.
    pub(super) fn greet(&mut self, hello: Hello) -> Result<crate::ConnectionId, Refusal> {
        let wire = self.new_wire(hello);
        self.settle();
        match self.wires.get_mut(&wire).unwrap().down.pop_front().unwrap().unwrap().responses.remove(0).event {
            Some(Event::Welcome(_)) => Ok(wire),
            Some(Event::Rejected(refusal)) => Err(refusal),
            other => panic!("{other:?}"),
        }
    }

    /// The hello with which a client that has gone would resume, with another's user and proof.
    fn resume_as(&mut self, client: usize, Hello { user, proof, .. }: Hello) -> Result<(), Reason> {
        self.go_away(client);
        let hello = Hello { user, proof, ..self.state(client).hello() };
        self.greet(hello).map(drop).map_err(|refusal| refusal.reason())
    }
}

#[test]
fn a_stranger_gets_one_answer_whatever_there_is_to_know() {
    let mut world = with_user();
    world.script(
        "DEFINE CHANNEL(SHUT) CHLTYPE(SVRCONN)\nSTOP CHANNEL(SHUT)\nDEFINE CHANNEL(FULL) CHLTYPE(SVRCONN) MAXINST(0)",
    );
    world.operate(SESSION, Action::SetQuiescing(true));
    let mut refusal = |hello: Hello| {
        let client = world.add_client(hello);
        world.settle();
        world.state(client).ended().cloned().unwrap()
    };
    let stranger = with_password("nobody", PasswordCheck::Wrong);
    let first = refusal(with_password("ann", PasswordCheck::Wrong));
    assert_eq!(first.reason(), Reason::NOT_AUTHORIZED);
    for channel in ["", "SHUT", "FULL", "MISSING"] {
        assert_eq!(refusal(Hello { channel: channel.into(), identity: 7, ..stranger.clone() }), first);
    }
    let lost = refusal(Hello { queue_manager: "QM9".into(), ..stranger });
    assert!(lost.reason() == Reason::Q_MGR_NAME_ERROR && !lost.detail.contains("QM1"), "{lost}");
    let known = refusal(Hello { channel: "MISSING".into(), administrative: true, ..certified("ann") });
    assert_eq!(known.reason(), Reason::UNKNOWN_CHANNEL_NAME);
}

#[test]
fn only_an_operator_and_a_local_administrator_need_no_channel() {
    let mut world = with_user();
    world.script("DEFINE USER(boss) GROUPS(mqm)\nSTOP CHANNEL(SYSTEM.DEF.SVRCONN)");
    let mut enter = |hello| world.enter(Hello { administrative: true, ..hello }).err();
    assert_eq!([enter(operator()), enter(Hello::default())], [None, None]);
    assert_eq!(enter(certified("boss")), Some(Reason::CHANNEL_NOT_AVAILABLE));
    world.script("SET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST('*')");
    let client = world.enter(Hello { channel: "SYSTEM.DEF.SVRCONN".into(), ..operator() }).unwrap();
    assert_eq!(world.send(client, "A", "x"), Ok(()));
}

#[test]
fn a_resume_needs_no_hash_but_only_its_opener_can_make_it() {
    let mut world = with_user();
    world.script("DEFINE USER(boss) GROUPS(mqm)");
    let client = world.enter(with_password("ann", PasswordCheck::Right)).unwrap();
    world.go_away(client);
    world.checkpoint_all();
    world.restart((world.active + 1) % 3);
    world.fail_over(0);
    let skipped = |user| with_password(user, PasswordCheck::Skipped);
    for other in [skipped("boss"), certified("boss"), operator(), with_password("ann", PasswordCheck::Wrong)] {
        assert_eq!(world.resume_as(client, other), Err(Reason::NOT_AUTHORIZED));
    }
    assert_eq!(world.resume_as(client, skipped("ann")), Ok(()));
    world.script(&format!("ALTER USER(ann) PWHASH('{HASH}x')"));
    assert_eq!(world.resume_as(client, skipped("ann")), Err(Reason::NOT_AUTHORIZED));
    world.wait(1000);
    world.wait(3_600_000);
    assert_eq!(world.resume_as(client, skipped("ann")), Err(Reason::CONNECTION_BROKEN));
}

#[test]
fn a_waiting_get_ends_with_its_authority_and_a_session_with_its_password() {
    let mut world = with_user();
    world.grant("A", "GET");
    let client = world.enter(with_password("ann", PasswordCheck::Right)).unwrap();
    let input = world.open(client, "A");
    assert!(world.try_get(input, GetOptions::default(), true).is_pending());
    world.script("SET AUTHREC PROFILE('A') OBJTYPE(QUEUE) PRINCIPAL('ann') AUTHRMV(GET)");
    assert_eq!(world.poll_get(input, GetOptions::default(), true), Err(Reason::NOT_AUTHORIZED).into());
    world.script("ALTER USER(ann) DESCR('the same password')");
    assert_eq!(world.ending(client), None);
    world.script(&format!("ALTER USER(ann) PWHASH('{HASH}x')"));
    assert_eq!(world.ending(client), Some(Reason::NOT_AUTHORIZED));
}

#[test]
fn a_commit_that_was_logged_before_a_revocation_is_still_reported() {
    let mut world = with_user();
    world.grant("A", "PUT");
    let client = world.enter(certified("ann")).unwrap();
    world.put(client, "A", "kept").unwrap();
    let commit = world.state(client).commit();
    world.run(|step| step != crate::tests::world::Step::ToClient(client));
    world.go_away(client);
    world.script("SET AUTHREC PROFILE('A') OBJTYPE(QUEUE) PRINCIPAL('ann') AUTHRMV(PUT)");
    world.fail_over(0);
    world.come_back(client);
    assert_eq!((world.outcome(client, commit), world.drain("A").as_str()), (Ok(()), "kept"));
}

#[test]
fn an_administrator_outlasts_the_rule_with_which_its_script_shuts_everyone_out() {
    let mut world = with_user();
    world.script("DEFINE USER(boss) GROUPS(mqm)");
    let [author, other] = [(); 2].map(|()| world.enter(certified("boss")).unwrap());
    world.mqsc(author, "SET CHLAUTH(*) TYPE(ADDRESSMAP) ADDRESS('*') USERSRC(NOACCESS)").unwrap();
    assert_eq!([author, other].map(|it| world.ending(it)), [None, Some(Reason::NOT_AUTHORIZED)]);
    world.mqsc(author, "DELETE USER(boss)").unwrap();
    assert_eq!(world.ending(author), Some(Reason::NOT_AUTHORIZED));
}

#[test]
fn a_standby_has_the_committed_rules_and_sessions() {
    let mut world = with_user();
    let (standby, hello) = ((world.active + 1) % 3, certified("ann"));
    let before = world.members[standby].engine.rules();
    assert!(before.sign_in(&hello).is_err());
    let client = world.enter(hello.clone()).unwrap();
    world.catch_up(standby);
    let rules = world.members[standby].engine.rules();
    assert!(!Arc::ptr_eq(&before, &rules));
    assert_eq!(rules.sign_in(&hello).unwrap().principal.name, "ann");
    assert!(rules.sign_in(&Hello { channel: "MISSING".into(), ..hello }).is_err());
    world.script("DEFINE QLOCAL(C)");
    world.catch_up(standby);
    assert!(Arc::ptr_eq(&rules, &world.members[standby].engine.rules()));
    let Hello { session, secret, .. } = world.state(client).hello();
    let knows = |secret: &[u8]| world.members[standby].engine.knows_session(&session, secret);
    assert_eq!([knows(&secret), knows(&[0; 16]), knows(&[])], [true, false, false]);
}

#[test]
fn a_change_of_its_own_does_not_carry_an_administrator_past_anothers() {
    let mut world = with_user();
    world.script("DEFINE USER(boss) GROUPS(mqm)");
    let boss = world.enter(certified("boss")).unwrap();
    let commands = [
        (SESSION, "SET CHLAUTH(*) TYPE(USERMAP) CLNTUSER('boss') USERSRC(NOACCESS)"),
        (boss, "ALTER USER(boss) DESCR('still here')"),
    ];
    // Both come before the next poll.
    for (client, text) in commands {
        world.state(client).command(keelmq_mqsc::command(text).unwrap());
        let (wire, frame) = (world.clients[client].wire.unwrap(), world.state(client).next_frame().unwrap());
        world.engine().receive(wire, frame);
    }
    world.poll();
    assert_eq!(world.ending(boss), Some(Reason::NOT_AUTHORIZED));
}

#[test]
fn no_rule_shuts_local_administration_out_of_a_member_with_no_certificate() {
    let local = || Hello { peer: "127.0.0.1".into(), ..Hello::default() };
    for text in [
        "SET CHLAUTH(*) TYPE(BLOCKUSER) USERLIST('*MQADMIN')",
        "SET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST('127.*')",
        "SET CHLAUTH(*) TYPE(ADDRESSMAP) ADDRESS('*') USERSRC(NOACCESS)",
        "SET CHLAUTH(*) TYPE(ADDRESSMAP) ADDRESS('*') MCAUSER('nobody')",
        "ALTER AUTHINFO(SYSTEM.DEFAULT.AUTHINFO.IDPWOS) AUTHTYPE(IDPWOS) CHCKCLNT(REQDADM)",
        "ALTER AUTHINFO(SYSTEM.DEFAULT.AUTHINFO.IDPWOS) AUTHTYPE(IDPWOS) CHCKLOCL(REQUIRED)",
    ] {
        let mut world = with_user();
        let tool = Hello { administrative: true, ..local() };
        let [author, other] = [(); 2].map(|()| world.enter(tool.clone()).unwrap());
        world.mqsc(author, text).unwrap();
        world.fail_over(0);
        let later = world.enter(tool.clone()).unwrap();
        for client in [author, other, later] {
            assert!(world.mqsc(client, "DEFINE GROUP(g) REPLACE").is_ok(), "{text}");
        }
        let by_channel = Hello { channel: "SYSTEM.DEF.SVRCONN".into(), ..tool };
        assert_eq!([local(), by_channel].map(|hello| world.enter(hello)), [Err(Reason::NOT_AUTHORIZED); 2], "{text}");
    }
}

#[test]
fn altering_a_channel_holds_its_sessions_to_it() {
    let mut world = with_user();
    world.script("DEFINE CHANNEL(OTHER) CHLTYPE(SVRCONN)");
    let clients = ["OTHER", ""].map(|it| world.enter(Hello { channel: it.into(), ..certified("ann") }).unwrap());
    world.script("ALTER CHANNEL(OTHER) CHLTYPE(SVRCONN) SSLPEER('CN=bob')");
    assert_eq!(clients.map(|client| world.ending(client)), [Some(Reason::NOT_AUTHORIZED), None]);
}

#[test]
fn an_administrator_who_is_demoted_commits_no_put() {
    let mut world = with_user();
    world.script("DEFINE CHANNEL(C) CHLTYPE(SVRCONN) MCAUSER(ann)\nALTER USER(ann) GROUPS(mqm)");
    let client = world.enter(Hello { channel: "C".into(), ..Hello::default() }).unwrap();
    world.put(client, "A", "late").unwrap();
    world.script("ALTER USER(ann) GROUPS(' ')");
    assert_eq!(world.commit(client), Err(Reason::BACKED_OUT));
}
