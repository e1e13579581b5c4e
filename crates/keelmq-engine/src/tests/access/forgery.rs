//! What a client says of its own past, in frames that the library would not send.

use keelmq_model::request::Call;
use keelmq_model::response::Event;
use keelmq_model::{
    Access, ClientFrame, Close, Commit, Disposal, Get, Hello, Open, PresentedHold, Put, Request, Subscribe,
};

use super::{certified, with_user};
use crate::ConnectionId;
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
