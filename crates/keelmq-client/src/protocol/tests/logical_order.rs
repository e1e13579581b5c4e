use keelmq_model::message_flags::*;
use keelmq_model::{Refused, Target};

use super::*;

struct Ordered {
    state: SessionState,
    handle: u64,
}

impl Ordered {
    fn new() -> Self {
        let (mut state, _) = session();
        let handle = state.open_output("OUT", Target::default());
        accept_all(&mut state);
        state.start_logical_order(handle);
        Self { state, handle }
    }

    /// The descriptor that was sent.
    fn put_message(&mut self, message: Message, syncpoint: bool) -> Result<Descriptor, Reason> {
        let (number, _) = self.state.put_through(self.handle, message, syncpoint, None);
        let calls = sent(&mut self.state);
        calls.iter().for_each(|(number, _)| accept(&mut self.state, *number));
        outcome(&mut self.state, number)?;
        let Some((_, Call::Put(put))) = calls.last() else { panic!() };
        Ok(Descriptor::decode(put.descriptor.clone()).unwrap())
    }

    fn put(&mut self, flags: u32) -> Result<(u32, u32), Reason> {
        let descriptor = self.put_message(Message::new("abc").with_flags(flags), true)?;
        Ok((descriptor.sequence_number.unwrap(), descriptor.offset))
    }

    fn group(&self) -> Id {
        self.state.last_place(self.handle).unwrap().group_id
    }

    fn refuse(&mut self, number: u64) {
        sent(&mut self.state);
        let refusal = Some(Reason::BACKED_OUT.into());
        tell(&mut self.state, Event::Refused(Refused { number, refusal, transient: false }));
        outcome(&mut self.state, number).unwrap_err();
    }
}

#[test]
fn the_flags_decide_the_place() {
    let mut output = Ordered::new();
    assert_eq!((output.put(0), output.group()), (Ok((1, 0)), Id::NONE));
    assert_eq!(output.put(IN_GROUP), Ok((1, 0)));
    let group = output.group();
    assert_eq!(output.put(IN_GROUP | SEGMENT), Ok((2, 0)));
    assert_eq!(output.put(IN_GROUP | LAST_SEGMENT), Ok((2, 3)));
    assert_eq!(output.put(LAST_IN_GROUP | SEGMENT), Ok((3, 0)));
    let last = output.put_message(Message::new("").with_flags(LAST_IN_GROUP | LAST_SEGMENT), true).unwrap();
    assert_eq!((&last.group_id[..], last.sequence_number, last.offset), (&group.0[..], Some(3), 3));
    assert_eq!(last.flags, IN_GROUP | LAST_IN_GROUP | SEGMENT | LAST_SEGMENT);
    assert_eq!(output.put(SEGMENTATION_ALLOWED), Ok((1, 0)));
    assert!(![Id::NONE, group].contains(&output.group()));
    output.state.end_logical_order(output.handle).unwrap();
}

#[test]
fn a_put_that_breaks_the_order_is_refused_and_uses_no_place() {
    let mut output = Ordered::new();
    output.put(IN_GROUP).unwrap();
    assert_eq!(output.put(0), Err(Reason::INCOMPLETE_GROUP));
    let member = Message::new("abc").with_flags(IN_GROUP);
    assert_eq!(output.put_message(member.clone(), false), Err(Reason::INCONSISTENT_UOW));
    let persistent = member.with(|descriptor| descriptor.persistent = Some(true));
    assert_eq!(output.put_message(persistent, true), Err(Reason::INCONSISTENT_PERSISTENCE));
    assert_eq!(
        output.put_message(Message::new("").with_flags(IN_GROUP | SEGMENT), true),
        Err(Reason::SEGMENT_LENGTH_ZERO)
    );
    assert_eq!(output.put(IN_GROUP | SEGMENT), Ok((2, 0)));
    assert_eq!(output.put(IN_GROUP), Err(Reason::INCOMPLETE_MSG));
    assert_eq!(output.state.end_logical_order(output.handle).unwrap_err().reason(), Reason::INCOMPLETE_MSG);
}

#[test]
fn a_backout_or_a_refusal_takes_the_handle_back() {
    let mut output = Ordered::new();
    output.put(IN_GROUP).unwrap();
    output.state.commit();
    assert_eq!([output.put(IN_GROUP), output.put(IN_GROUP)], [Ok((2, 0)), Ok((3, 0))]);
    output.state.backout();
    assert_eq!([output.put(IN_GROUP), output.put(IN_GROUP)], [Ok((2, 0)), Ok((3, 0))]);
    let commit = output.state.commit();
    output.refuse(commit);
    let (put, _) = output.state.put_through(output.handle, Message::new("").with_flags(LAST_IN_GROUP), true, None);
    output.refuse(put);
    assert_eq!(output.put(IN_GROUP), Ok((2, 0)));
    assert_eq!(output.state.end_logical_order(output.handle).unwrap_err().reason(), Reason::INCOMPLETE_GROUP);
}
