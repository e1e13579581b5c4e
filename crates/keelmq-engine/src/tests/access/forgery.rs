//! What a client says of its own past, in frames that the library would not send.

use keelmq_model::request::Call;
use keelmq_model::response::Event;
use keelmq_model::storage::Position;
use keelmq_model::{
    Access, ClientFrame, Close, Commit, Descriptor, Disposal, Envelope, Get, Hello, Id, Message, Open, PackedMessage,
    PresentedHold, Put, Request, Subscribe, TRANSMISSION_FORMAT,
};

use super::{certified, with_user};
use crate::ConnectionId;
use crate::tests::calls::NO_WAIT;
use crate::tests::network::SESSION;
use crate::tests::world::World;

struct Raw {
    world: World,
    client: usize,
    wire: ConnectionId,
    number: u64,
}

impl Raw {
    /// A session of `ann`, which has just resumed with a changed hello.
    fn new(mut world: World, change: impl FnOnce(&mut Hello)) -> Self {
        let client = world.enter(certified("ann")).unwrap();
        world.go_away(client);
        let mut raw = Self { world, client, wire: ConnectionId(0), number: 100 };
        raw.resume(change);
        raw
    }

    fn resume(&mut self, change: impl FnOnce(&mut Hello)) {
        let mut hello = self.world.state(self.client).hello();
        change(&mut hello);
        self.wire = self.world.greet(hello).unwrap();
    }

    /// The reason code, or 0.
    fn call(&mut self, call: Call) -> u32 {
        self.number += 1;
        let requests = vec![Request { number: self.number, call: Some(call) }];
        self.world
            .wires
            .get_mut(&self.wire)
            .unwrap()
            .up
            .push_back(Some(ClientFrame { requests, ..ClientFrame::default() }));
        self.world.settle();
        let frame = self.world.wires.get_mut(&self.wire).unwrap().down.pop_front().unwrap().unwrap();
        if let Some(Event::Refused(refused)) = &frame.responses[0].event {
            refused.refusal.as_ref().unwrap().reason
        } else {
            0
        }
    }

    fn get(&mut self, handle: u64) -> u32 {
        self.call(Call::Get(Get { handle, wait_ms: Some(0), ..Get::default() }))
    }

    fn put(&mut self, queue: &'static str, accepted: bool) -> u32 {
        self.call(Call::Put(Put { queue: queue.into(), syncpoint: true, accepted, ..Put::default() }))
    }
}

fn input(handle: u64, queue: &str) -> Open {
    Open { handle, queue: queue.into(), access: Access::InputShared.into(), ..Open::default() }
}

#[test]
fn a_presented_handle_needs_the_authority_of_an_open() {
    let mut world = with_user();
    world.script(
        "DEFINE SUB(THEIRS) TOPICSTR('t') DESTCLAS(MANAGED) VARUSER(FIXED)
         DEFINE SUB(MINE) TOPICSTR('t') DESTCLAS(MANAGED) SUBUSER(ann)
         SET AUTHREC PROFILE('SYSTEM.BASE.TOPIC') OBJTYPE(TOPIC) PRINCIPAL('ann') AUTHADD(SUB,RESUME)",
    );
    let theirs = world.mqsc(SESSION, "DISPLAY SUB(THEIRS) DEST").unwrap().objects[0].text("DEST").to_owned();
    let named = |name: &str| Some(Box::new(Subscribe { name: name.into(), ..Subscribe::default() }));
    let mut raw = Raw::new(world, |hello| {
        hello.handles = vec![
            input(1, "A"),
            Open { subscribe: named("THEIRS"), ..input(2, &theirs) },
            Open { subscribe: named("MINE"), ..input(3, &theirs) },
            Open { access: Access::Output.into(), ..input(4, "B") },
        ];
    });
    assert_eq!([1, 2, 3].map(|handle| raw.get(handle)), [2035; 3]);
    raw.world.script("DELETE QLOCAL(B)");
    let close = Close { disposal: Disposal::Purge.into(), subscription: "THEIRS".into(), ..Close::default() };
    assert_eq!(raw.call(Call::Close(close)), 2035);
}

#[test]
fn a_presented_hold_on_a_queue_that_was_never_open_removes_nothing() {
    let mut world = with_user();
    world.fill(SESSION, "A", "secret");
    let (key, _) = world.stored_messages().remove(0);
    let hold = keelmq_model::Hold { queue: key.queue, position: key.position.0, epoch: 1 };
    let mut raw = Raw::new(world, |hello| {
        (hello.handles, hello.holds) = (vec![input(1, "A")], vec![PresentedHold { hold: Some(hold), ended_by: 0 }]);
    });
    assert_eq!(raw.call(Call::Commit(Commit { holds: vec![hold], ..Commit::default() })), 2003);
    assert_eq!(raw.world.drain("A"), "secret");
}

#[test]
fn only_a_put_that_was_accepted_passes_a_full_queue() {
    let mut world = with_user();
    world.script("ALTER QLOCAL(A) MAXDEPTH(1)\nALTER QLOCAL(B) MAXDEPTH(0)");
    world.grant("*", "PUT");
    let mut raw = Raw::new(world, |_| {});
    assert_eq!([raw.put("B", true), raw.put("A", false)], [2053, 0]);
    raw.resume(|_| {});
    raw.world.fill(SESSION, "A", "full");
    assert_eq!([raw.put("B", true), raw.put("A", true), raw.put("A", true)], [2053, 0, 2053]);
}

#[test]
fn presented_handles_and_returning_sessions_do_not_pass_their_quotas_without_end() {
    let mut world = with_user();
    world.script("ALTER USER(ann) MAXHANDS(1) MAXINST(1)");
    world.grant("A", "GET");
    let gone = [(); 2].map(|()| {
        let client = world.enter(certified("ann")).unwrap();
        world.go_away(client);
        client
    });
    let mut raw = Raw::new(world, |hello| hello.handles = vec![input(1, "A"), input(2, "A")]);
    assert_eq!([raw.get(1), raw.get(2)], [2033, 2017]);
    let endings = gone.map(|client| {
        raw.world.come_back(client);
        raw.world.ending(client).map(|reason| reason.0)
    });
    assert_eq!(endings, [None, Some(2025)]);
}

#[test]
fn a_refused_handle_keeps_no_subscription_from_its_user() {
    let mut world = with_user();
    world.script("DEFINE SUB(THEIRS) TOPICSTR('t') DEST(B)");
    world.grant("A", "GET");
    let subscribe = Some(Box::new(Subscribe { name: "THEIRS".into(), ..Subscribe::default() }));
    let mut raw = Raw::new(world, |hello| hello.handles = vec![Open { subscribe, ..input(1, "B") }, input(1, "A")]);
    raw.world.script("DELETE SUB(THEIRS)");
}

#[test]
fn a_presented_get_of_its_own_put_touches_no_other_queue() {
    let mut world = with_user();
    world.fill(SESSION, "A", "one");
    let queue = world.stored_messages()[0].0.queue;
    world.put(SESSION, "A", "two").unwrap();
    let hold = Some(keelmq_model::Hold { queue, position: Position::of_put(7).0, epoch: 1 });
    let mut raw = Raw::new(world, |hello| hello.holds = vec![PresentedHold { hold, ended_by: 0 }]);
    assert_eq!(raw.world.depth(SESSION, "A"), 2);
}

#[test]
fn the_same_session_and_handle_give_each_user_another_dynamic_name() {
    let names = ["ann", "bob"].map(|user| {
        let mut world = with_user();
        world.script(&format!("DEFINE USER({user}) GROUPS(mqm) REPLACE"));
        let client = world.enter(certified(user)).unwrap();
        let input = world.open(client, "SYSTEM.DEFAULT.MODEL.QUEUE");
        world.state(client).queue_of(input.1).unwrap().to_owned()
    });
    assert_ne!(names[0], names[1]);
}

#[test]
fn a_backout_queue_does_not_make_a_body_into_an_address() {
    let mut world = with_user();
    world.script("DEFINE QLOCAL(FAR) USAGE(XMITQ)\nALTER QLOCAL(A) BOTHRESH(1) BOQNAME(FAR)");
    let inner =
        PackedMessage::pack([Id::NONE; 2], 0, &Descriptor { user: "boss".into(), ..Descriptor::default() }, &[], b"");
    let forged = Envelope { queue: "SECRET", queue_manager: "FAR", chosen: false, hops: 0 }.wrap(&inner);
    let message = Message { body: forged.shared_body(), ..Message::default() };
    world.send(SESSION, "A", message.with(|it| it.format = TRANSMISSION_FORMAT.into())).unwrap();
    let input = world.open(SESSION, "A");
    for _ in 0..2 {
        world.get_with(input, NO_WAIT).unwrap().unwrap();
        world.backout(SESSION);
    }
    assert_eq!(["FAR", "SYSTEM.DEAD.LETTER.QUEUE"].map(|queue| world.depth(SESSION, queue)), [0, 1]);
}
