use keelmq_client::Browse::{First, Next, UnderCursor};
use keelmq_model::{Marking, Reason};

use super::*;
use crate::tests::calls::NO_WAIT;

const DISPATCH: GetOptions = NO_WAIT.unmarked().mark(Marking::Cooperative);

fn browser() -> OpenOptions {
    OpenOptions::default().browse_only()
}

#[test]
fn a_cursor_keeps_its_place_and_misses_what_lands_ahead_of_it() {
    in_every_trouble(|scene| {
        let (input, consumer) = (scene.open(browser()), scene.open(OpenOptions::default().exclusive()));
        scene.send(["a", "b", "c"]);
        assert_eq!(scene.browse(input, UnderCursor, NO_WAIT), "2034");
        assert_eq!(scene.browse(input, Next, NO_WAIT), "a");
        assert_eq!(scene.browse(input, UnderCursor, NO_WAIT), "a");
        assert_eq!(scene.gets(consumer, NO_WAIT, 2), "a b");
        assert_eq!(scene.browse(input, UnderCursor, NO_WAIT), "2034");
        scene.send([Message::text("urgent").with_priority(9)]);
        assert_eq!(scene.browses(input, Next, NO_WAIT, 2), "c -");
        scene.backout(consumer);
        assert_eq!(scene.browse(input, Next, GetOptions::ANY), "waits");
        scene.send(["d"]);
        assert_eq!(scene.browse(input, Next, GetOptions::ANY), "d");
        assert_eq!(scene.browse(input, First, NO_WAIT), "urgent");
        assert_eq!(scene.browses(input, Next, NO_WAIT, 5), "a b c d -");
        assert_eq!(scene.get(input, NO_WAIT), "2037");
        assert_eq!(scene.browse(consumer, First, NO_WAIT), "2036");
    });
}

#[test]
fn a_browser_is_no_consumer_but_has_its_queue_open() {
    let scene = &mut Scene::new(Trouble::None);
    let input = scene.open(browser());
    let shown = scene.world.mqsc(scene.putter, "DISPLAY QLOCAL(A) IPPROCS OPPROCS").unwrap();
    assert_eq!(["IPPROCS", "OPPROCS"].map(|keyword| shown.objects[0].integer(keyword)), [0, 0]);
    assert_eq!(scene.world.mqsc(scene.putter, "DELETE QLOCAL(A)"), Err(Reason::OBJECT_IN_USE));
    scene.world.close(input);
    scene.world.mqsc(scene.putter, "DELETE QLOCAL(A)").unwrap();
}

#[test]
fn read_ahead_browses_in_batches() {
    in_every_trouble(|scene| {
        scene.send(["a", "b", "c", "d"]);
        let input = scene.open(browser().read_ahead(100));
        assert_eq!(scene.browses(input, Next, NO_WAIT, 2), "a b");
        if scene.trouble == Trouble::None {
            assert!(scene.world.state(input.0).poll_browse(input.1, Next, &NO_WAIT).is_ready());
        }
        assert_eq!(scene.browse(input, First, NO_WAIT), "a");
        assert_eq!(scene.browses(input, Next, NO_WAIT, 4), "b c d -");
    });
}

#[test]
fn a_lock_hides_one_message_until_it_is_got_or_unlocked() {
    in_every_trouble(|scene| {
        let (locker, other) = (scene.open(OpenOptions::default().and_browse()), scene.open(browser()));
        scene.send(["a", "b", "c"]);
        assert_eq!(scene.browse(locker, First, NO_WAIT.lock()), "a");
        assert_eq!(scene.browse(locker, UnderCursor, NO_WAIT.lock()), "a");
        assert_eq!(scene.browse(other, First, NO_WAIT), "b");
        assert_eq!(scene.world.depth(scene.putter, "A"), 3);
        assert_eq!(scene.browse(locker, Next, NO_WAIT.lock()), "b");
        assert_eq!(scene.browse(other, First, NO_WAIT), "a");
        assert_eq!(scene.get(locker, NO_WAIT.under_cursor()), "b");
        scene.commit(locker);
        assert_eq!(scene.browse(locker, Next, NO_WAIT.lock()), "c");
        assert_eq!(scene.browse(other, Next, GetOptions::ANY), "waits");
        let unlock = scene.world.state(locker.0).unlock(locker.1).unwrap();
        scene.world.outcome(locker.0, unlock).unwrap();
        assert_eq!(scene.browse(other, Next, GetOptions::ANY), "c");
        assert_eq!(scene.world.state(locker.0).unlock(locker.1).unwrap_err().reason(), Reason::NO_MSG_LOCKED);

        assert_eq!(scene.browse(other, First, NO_WAIT.lock()), "a");
        scene.world.go_away(other.0);
        scene.world.wait(1000);
        assert_eq!(scene.world.drain("A"), "a c");
    });
}

#[test]
fn a_handle_mark_hides_a_message_only_from_its_own_handle() {
    in_every_trouble(|scene| {
        let (input, other) = (scene.open(browser()), scene.open(browser()));
        let marking = NO_WAIT.unmarked().mark(Marking::Handle);
        scene.send(["a", "b"]);
        assert_eq!(scene.browses(input, First, marking, 3), "a b -");
        assert_eq!(scene.browse(other, First, marking), "a");
        assert_eq!(scene.browse(other, First, DISPATCH), "2046");
        let token = scene.world.state(input.0).token(input.1).unwrap();
        let unmark = scene.world.state(input.0).unmark(input.1, token, Marking::Handle);
        scene.world.outcome(input.0, unmark).unwrap();
        assert_eq!(scene.browses(input, First, marking, 2), "b -");
        assert_eq!(scene.world.drain("A"), "a b");
    });
}

#[test]
fn dispatchers_share_a_queue_until_a_mark_lapses_or_its_get_is_backed_out() {
    in_every_trouble(|scene| {
        let [one, two] = [(); 2].map(|()| scene.open(browser().cooperative()));
        let worker = scene.open(OpenOptions::default());
        scene.send(["a", "b", "c"]);
        assert_eq!(scene.browse(two, First, DISPATCH), "a");
        assert_eq!(scene.browse(one, First, DISPATCH), "b");
        let token = scene.world.state(one.0).token(one.1).unwrap();
        assert_eq!(scene.browses(two, First, DISPATCH, 2), "c -");
        assert_eq!(scene.gets(worker, NO_WAIT.token(token), 2), "b -");
        scene.backout(worker);
        assert_eq!(scene.browses(two, First, DISPATCH, 2), "b -");
        assert_eq!(scene.get(worker, NO_WAIT.token(token)), "b");
        scene.commit(worker);

        let waiting = GetOptions { wait: None, ..DISPATCH };
        scene.world.wait(4999);
        assert_eq!(scene.browse(one, First, waiting), "waits");
        scene.world.wait(1);
        assert_eq!(scene.browses(one, First, waiting, 3), "a c waits");
    });
}

#[test]
fn after_a_failover_a_dispatcher_waits_for_the_marks_of_the_others() {
    let scene = &mut Scene::new(Trouble::None);
    let [slow, quick] = [(); 2].map(|()| scene.open(browser().cooperative()));
    scene.send(["a", "b", "c"]);
    assert_eq!(scene.browse(slow, First, DISPATCH), "a");
    scene.world.go_away(slow.0);
    scene.world.fail_over(0);
    assert_eq!(scene.browse(quick, First, DISPATCH), "waits");
    scene.world.come_back(slow.0);
    assert_eq!(scene.browse(quick, First, DISPATCH), "b");

    scene.world.go_away(slow.0);
    scene.world.fail_over(0);
    assert_eq!(scene.browse(quick, First, DISPATCH), "waits");
    scene.world.wait(1000);
    assert_eq!(scene.browses(quick, First, DISPATCH, 3), "a c -");
}

#[test]
fn a_message_that_the_application_never_saw_is_not_left_marked_or_locked() {
    for loses_stream in [false, true] {
        let scene = &mut Scene::new(Trouble::None);
        let [one, two] = [(); 2].map(|()| scene.open(browser().cooperative()));
        scene.send(["a"]);
        assert!(scene.world.state(one.0).poll_browse(one.1, First, &DISPATCH.lock()).is_pending());
        scene.world.settle();
        if loses_stream {
            scene.world.cut(one.0)
        } else {
            scene.world.state(one.0).cancel_get(one.1)
        }
        assert_eq!(scene.browse(two, First, DISPATCH), "a");
    }
}

#[test]
fn marks_end_with_the_last_handle_that_co_operates() {
    let scene = &mut Scene::new(Trouble::None);
    let [one, two] = [(); 2].map(|()| scene.open(browser().cooperative()));
    scene.send(["a"]);
    assert_eq!(scene.browse(one, First, DISPATCH), "a");
    scene.world.close(one);
    assert_eq!(scene.browse(two, First, DISPATCH), "-");
    scene.world.close(two);
    let three = scene.open(browser().cooperative());
    assert_eq!(scene.browse(three, First, DISPATCH), "a");
}

#[test]
fn a_waiting_browse_hears_that_its_temporary_queue_is_gone() {
    let scene = &mut Scene::new(Trouble::None);
    let owner = scene.world.open(scene.putter, "SYSTEM.DEFAULT.MODEL.QUEUE");
    let name = scene.world.state(owner.0).queue_of(owner.1).unwrap().to_owned();
    let client = scene.world.connect();
    let input = scene.world.open_with(client, &name, browser()).unwrap();
    scene.world.fill(client, &name, "a");
    assert_eq!(scene.browses(input, Next, GetOptions::ANY.mark(Marking::Handle), 2), "a waits");
    scene.world.close(owner);
    assert_eq!(scene.browses(input, Next, GetOptions::ANY, 2), "2052 2052");
}
