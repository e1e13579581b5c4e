//! Gets of many tokens at once, and giving messages back uncounted.

use keelmq_model::{Reason, Token};

use super::*;

impl Scene {
    fn tokens(&mut self, Input(client, handle): Input, count: usize) -> Vec<Token> {
        let next = |_| {
            self.browse(Input(client, handle), Browse::Next, GetOptions::ANY);
            self.world.state(client).token(handle).unwrap()
        };
        (0..count).map(next).collect()
    }

    /// The trouble strikes once the deliveries have arrived, and before they are taken.
    fn get_listed(&mut self, Input(client, handle): Input, tokens: &[Token]) -> Result<String, Reason> {
        assert!(self.world.state(client).poll_listed(handle, tokens).is_pending());
        self.trouble();
        for _ in 0..20 {
            if let Poll::Ready(result) = self.world.state(client).poll_listed(handle, tokens) {
                let taken = result.map_err(|refusal| refusal.reason())?;
                return Ok(taken.iter().map(|(_, message)| text(message)).collect::<Vec<_>>().join(" "));
            }
            self.world.settle();
        }
        panic!("the get was never answered");
    }

    fn backout_counts(&mut self) -> Vec<u32> {
        self.world.stored_messages().iter().map(|(_, queued)| queued.backout_count).collect()
    }
}

#[test]
fn a_list_takes_those_that_are_free_and_gives_back_what_is_not_wanted() {
    in_every_trouble(|scene| {
        scene.send(["a", "b", "c", "d", "e"]);
        let (input, other) = (scene.open(OpenOptions::default().and_browse()), scene.open(OpenOptions::default()));
        let tokens = scene.tokens(input, 5);
        assert_eq!(scene.get(other, GetOptions::ANY), "a");
        assert_eq!(scene.get_listed(input, &[tokens[4], tokens[0], tokens[1], tokens[3]]).unwrap(), "b d e");
        scene.world.state(input.0).release(input.1, &tokens[3..4]);
        scene.commit(input);
        scene.commit(other);
        assert_eq!(scene.backout_counts(), [0, 0]);
        assert_eq!(scene.gets(other, GetOptions::ANY, 2), "c d");
    });
}

#[test]
fn a_list_that_does_not_fit_the_unit_of_work_takes_nothing() {
    in_every_trouble(|scene| {
        scene.send(["a", "b", "c"]);
        scene.world.mqsc(scene.putter, "ALTER QMGR MAXUMSGS(2)").unwrap();
        let input = scene.open(OpenOptions::default().and_browse());
        let tokens = scene.tokens(input, 3);
        assert_eq!(scene.get_listed(input, &tokens), Err(Reason::SYNCPOINT_LIMIT_REACHED));
        assert_eq!(scene.get_listed(input, &tokens[1..2]).unwrap(), "b");
        scene.commit(input);
        assert_eq!(scene.backout_counts(), [0, 0]);
    });
}
