use std::time::Duration;

use keelmq_model::{Id, Reason};

use super::*;
use crate::tests::calls::NO_WAIT;
use crate::tests::world::Step;

fn coloured(words: &str) -> Vec<Message> {
    words.split(' ').map(|word| Message::text(word).with_property("colour", &word[..1])).collect()
}

fn red() -> OpenOptions {
    OpenOptions::default().selector("colour = 'r'")
}

#[test]
fn a_selector_takes_only_its_own_messages_with_and_without_read_ahead() {
    for read_ahead in [0, 10] {
        in_every_trouble(|scene| {
            let input = scene.open(red().read_ahead(read_ahead));
            scene.send(coloured("b1 r1 b2 r2 r3"));
            assert_eq!(scene.gets(input, NO_WAIT, 2), "r1 r2");
            scene.backout(input);
            assert_eq!(scene.gets(input, NO_WAIT, 4), "r1 r2 r3 -");
            assert_eq!(scene.get(input, GetOptions::ANY), "waits");
            scene.send(coloured("b3 r4"));
            assert_eq!(scene.get(input, GetOptions::ANY), "r4");
            scene.commit(input);
            assert_eq!(scene.world.drain("A"), "b1 b2 b3");
        });
    }
}

#[test]
fn a_bad_selector_is_refused_at_the_open() {
    let (mut world, client) = World::with_queues();
    let opened = world.open_with(client, "A", OpenOptions::default().selector("colour = = 1"));
    assert_eq!(opened, Err(Reason::SELECTOR_SYNTAX_ERROR));
}

#[test]
fn a_selector_never_reads_again_what_it_has_refused() {
    let scene = &mut Scene::new(Trouble::None);
    scene.send(coloured(&["b"; 200].join(" ")));
    scene.world.checkpoint_all();
    let input = scene.open(red());
    assert_eq!(scene.get(input, NO_WAIT), "-");
    let reads = scene.world.reads;
    assert!(reads > 20);
    for _ in 0..5 {
        assert_eq!(scene.get(input, NO_WAIT), "-");
        scene.send(coloured("b r"));
        assert_eq!(scene.get(input, NO_WAIT), "r");
        scene.commit(input);
    }
    assert_eq!(scene.world.reads, reads);
}

#[test]
fn an_id_or_a_high_priority_is_found_without_a_scan() {
    let scene = &mut Scene::new(Trouble::None);
    scene.send(["plain"; 200]);
    scene.send([Message::text("named").with_correlation_id(Id::new([0xAB]).unwrap())]);
    scene.send([Message::text("urgent").with_priority(9)]);
    scene.world.checkpoint_all();
    let by_id = format!("JMSCorrelationID = 'ID:{}'", Id::new([0xAB]).unwrap());
    for (selector, body) in [(by_id.as_str(), "named"), ("JMSPriority = 9", "urgent")] {
        let (input, reads) = (scene.open(OpenOptions::default().selector(selector)), scene.world.reads);
        assert_eq!(scene.get(input, NO_WAIT), body);
        assert!(scene.world.reads - reads <= 2, "{selector}");
    }
}

#[test]
fn a_long_scan_lets_other_work_go_first() {
    let scene = &mut Scene::new(Trouble::None);
    (0..3).for_each(|_| scene.send(["plain"; 10_000]));
    scene.send(coloured("r"));
    let input = scene.open(red());
    assert!(scene.world.poll_get(input, GetOptions::ANY, true).is_pending());
    scene.world.run(|step| step != Step::Poll);
    assert!(scene.world.poll_get(input, GetOptions::ANY, true).is_pending());
    assert_eq!(scene.get(input, GetOptions::ANY), "r");
}

#[test]
fn waiting_selectors_take_turns_and_pass_over_what_has_expired() {
    let scene = &mut Scene::new(Trouble::None);
    scene.send(coloured("r0").into_iter().map(|message| message.with_expiry(Duration::from_millis(5))));
    scene.world.wait(10);
    let inputs = [(); 2].map(|()| scene.open(red()));
    let mut served = [0; 2];
    for _ in 0..4 {
        inputs.iter().for_each(|input| assert_eq!(scene.get(*input, GetOptions::ANY), "waits"));
        scene.send(coloured("r"));
        (0..2).for_each(|index| served[index] += usize::from(scene.get(inputs[index], GetOptions::ANY) == "r"));
    }
    assert_eq!(served, [2, 2]);
}
