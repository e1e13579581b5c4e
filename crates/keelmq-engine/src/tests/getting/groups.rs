use keelmq_client::Browse::{First, Next};
use keelmq_model::message_flags::{IN_GROUP, LAST_IN_GROUP, LAST_SEGMENT, SEGMENT};
use keelmq_model::{Id, Reason};

use super::*;
use crate::tests::calls::NO_WAIT;

const LOGICAL: GetOptions = NO_WAIT.logical_order();

fn member(body: &str, group: &str, number: u32, flags: u32) -> Message {
    Message::text(body).with(|descriptor| {
        descriptor.group_id = Id::new(group).unwrap().into();
        (descriptor.sequence_number, descriptor.flags) = (Some(number), flags);
    })
}

/// `a2` is message 2 of group `a`, and a full stop ends a group.
fn members(words: &str) -> Vec<Message> {
    let flags = |word: &str| if word.ends_with('.') { LAST_IN_GROUP } else { IN_GROUP };
    words.split(' ').map(|word| member(word, &word[..1], word[1..2].parse().unwrap(), flags(word))).collect()
}

fn segment(body: &str, offset: u32, flags: u32) -> Message {
    member(body, "s", 1, flags).with(|descriptor| descriptor.offset = offset)
}

#[test]
fn logical_order_finishes_each_group_and_is_rewound_by_a_backout() {
    in_every_trouble(|scene| {
        let input = scene.open(OpenOptions::default().and_browse());
        scene.send(members("b2. a3. a1 b1"));
        scene.send(["alone"]);
        scene.send(members("a2"));
        assert_eq!(scene.browses(input, Next, LOGICAL, 7), "a1 a2 a3. b1 b2. alone -");
        assert_eq!(scene.browse(input, Next, NO_WAIT), "2259");
        assert_eq!(scene.get(input, LOGICAL), "a1");
        scene.commit(input);
        assert_eq!(scene.receive(input, LOGICAL), "2245");
        assert_eq!(scene.get(input, LOGICAL.group_id(Id::new("b").unwrap())), "2247");
        assert_eq!(scene.gets(input, LOGICAL, 3), "a2 a3. b1");
        scene.backout(input);
        assert_eq!(scene.gets(input, LOGICAL, 6), "a2 a3. b1 b2. alone -");
    });
}

#[test]
fn a_get_that_matches_its_way_into_a_group_can_go_on_in_logical_order() {
    in_every_trouble(|scene| {
        let input = scene.open(OpenOptions::default());
        scene.send(members("b1 a4. a3 a2 c5 b2."));
        assert_eq!(scene.get(input, NO_WAIT.group_id(Id::new("a").unwrap()).sequence_number(2)), "a2");
        assert_eq!(scene.gets(input, LOGICAL, 3), "a3 a4. b1");
        assert_eq!(scene.get(input, NO_WAIT.sequence_number(5)), "c5");
        assert_eq!(scene.world.state(input.0).warning(input.1), Some(Reason::INCOMPLETE_GROUP.into()));
        assert_eq!(scene.gets(input, NO_WAIT.group_id(Id::new("b").unwrap()), 2), "b2. -");
    });
}

#[test]
fn an_incomplete_group_is_held_back_until_its_last_part_is_free() {
    in_every_trouble(|scene| {
        let (input, other) = (scene.open(OpenOptions::default()), scene.open(OpenOptions::default()));
        let whole = GetOptions::ANY.logical_order().all_messages();
        scene.send(members("a1 a3. b1 b2. c1 c2."));
        assert_eq!(scene.get(other, NO_WAIT.group_id(Id::new("c").unwrap()).sequence_number(2)), "c2.");
        assert_eq!(scene.gets(input, whole, 3), "b1 b2. waits");
        scene.send(members("a2"));
        assert_eq!(scene.gets(input, whole, 4), "a1 a2 a3. waits");
        scene.backout(other);
        assert_eq!(scene.gets(input, whole, 2), "c1 c2.");
    });
}

#[test]
fn segments_are_joined_only_when_all_are_there() {
    in_every_trouble(|scene| {
        let input = scene.open(OpenOptions::default().and_browse());
        let complete = NO_WAIT.complete_message();
        scene.send([segment("gh", 6, LAST_SEGMENT), segment("abc", 0, SEGMENT), "alone".into()]);
        assert_eq!(scene.browse(input, First, NO_WAIT.all_segments()), "alone");
        assert_eq!(scene.gets(input, complete, 2), "alone -");
        scene.send([segment("def", 3, SEGMENT)]);
        assert_eq!(scene.browse(input, First, complete.lock()), "abcdefgh");
        assert_eq!(scene.get(input, complete.under_cursor()), "abcdefgh");
        scene.backout(input);
        assert_eq!(scene.gets(input, LOGICAL, 1), "abc");
        assert_eq!(scene.get(input, LOGICAL.complete_message()), "2242");
        scene.backout(input);
        assert_eq!(scene.receive(input, complete), "abcdefgh");
        assert_eq!(scene.world.depth(scene.putter, "A"), 1);
    });
}

#[test]
fn joining_loses_and_repeats_nothing_whatever_fails_in_the_middle() {
    for seed in crate::tests::seeds(30) {
        let (_seed, random) = (crate::tests::Seed(seed), &mut fastrand::Rng::with_seed(seed));
        let scene = &mut Scene::new(Trouble::None);
        let input = scene.open(OpenOptions::default());
        let mut segments: Vec<_> = (0..6).map(|at| segment(&at.to_string(), at, SEGMENT)).collect();
        segments.push(segment("6", 6, SEGMENT | LAST_SEGMENT));
        random.shuffle(&mut segments);
        scene.send(segments);
        let got =
            (0..100_000).find_map(|_| match scene.world.poll_get(input, NO_WAIT.complete_message(), seed % 2 == 0) {
                Poll::Ready(got) => got.unwrap(),
                Poll::Pending => {
                    scene.world.stumble(random);
                    None
                }
            });
        assert_eq!(got.map(|message| (text(&message), message.descriptor().flags)), Some(("0123456".into(), 0)));
        scene.commit(input);
        assert_eq!(scene.world.drain("A"), "");
    }
}

#[test]
fn a_stored_group_in_reverse_and_many_interleaved_groups_take_linear_work() {
    const COUNT: u32 = 600;
    let flags = |is_last| if is_last { LAST_IN_GROUP } else { IN_GROUP };
    let reversed = (1..=COUNT).rev().map(|number| member(&number.to_string(), "g", number, flags(number == COUNT)));
    let pair = |group: u32, at: u32| member(&(2 * group + at).to_string(), &format!("g{group}"), at, flags(at == 2));
    let interleaved = [1, 2].into_iter().flat_map(|at| (0..COUNT / 2).map(move |group| pair(group, at)));
    for messages in [reversed.collect::<Vec<_>>(), interleaved.collect()] {
        let scene = &mut Scene::new(Trouble::None);
        scene.send(messages);
        scene.world.checkpoint_all();
        let input = scene.open(OpenOptions::default());
        (1..=COUNT).for_each(|number| assert_eq!(scene.get(input, LOGICAL.all_messages()), number.to_string()));
        assert!(scene.world.reads < 2 * COUNT as usize, "{} reads", scene.world.reads);
    }
}
