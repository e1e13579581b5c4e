use keelmq_model::report;

use super::*;
use crate::tests::calls::NO_WAIT;

#[test]
fn a_put_and_its_get_cancel_out() {
    in_every_trouble(|scene| {
        let (input, other) = (scene.open(OpenOptions::default()), scene.open(OpenOptions::default()));
        scene.send(["old"]);
        let reported =
            Message::text("a").with_report(report::COA_WITH_DATA | report::COD_WITH_DATA).with_reports_to("B");
        for message in [reported, "b".into(), Message::text("urgent").with_priority(9)] {
            scene.world.put(input.0, "A", message).unwrap();
        }
        assert_eq!(scene.gets(input, NO_WAIT, 3), "urgent old a");
        assert_eq!(scene.get(other, NO_WAIT), "-");
        assert_eq!(scene.receive(input, NO_WAIT), "-");
        assert_eq!(scene.world.depth(scene.putter, "A"), 1);
        scene.commit(input);
        assert_eq!(scene.world.drain("A"), "b");
        assert_eq!(scene.world.drain("B"), "a a");

        scene.world.put(input.0, "A", "c").unwrap();
        assert_eq!(scene.gets(input, NO_WAIT, 2), "c -");
        scene.backout(input);
        assert_eq!(scene.world.depth(scene.putter, "A"), 0);
    });
}

#[test]
fn an_own_put_that_the_application_never_took_is_not_lost() {
    let scene = &mut Scene::new(Trouble::None);
    let input = scene.open(OpenOptions::default());
    for is_cancelled in [true, false] {
        scene.world.put(input.0, "A", "a").unwrap();
        assert!(scene.world.poll_get(input, NO_WAIT, true).is_pending());
        scene.world.settle();
        if is_cancelled {
            scene.world.state(input.0).cancel_get(input.1)
        } else {
            scene.commit(input)
        }
        assert_eq!(scene.gets(input, NO_WAIT, 2), "a -");
        scene.commit(input);
        assert_eq!(scene.world.depth(scene.putter, "A"), 0);
    }
}
