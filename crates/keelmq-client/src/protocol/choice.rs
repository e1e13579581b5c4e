//! What a get asks the member for, given its options and where its handle stands.

use std::time::Duration;

use keelmq_model::{Choice, Delivery, Get, Id, Look, Marking, Part, Place, Reason, Token};

use crate::{Browse, GetOptions, Result};

/// A handle's place in a group that it has not finished.
#[derive(Clone, Copy)]
pub(super) struct InGroup {
    group: Id,
    next: Place,
    /// The last get was in logical order.
    pub(super) logical: bool,
    syncpoint: bool,
}

impl InGroup {
    pub(super) fn after(part: Part, logical: bool, syncpoint: bool) -> Option<Self> {
        part.next.map(|next| Self { group: part.group, next, logical, syncpoint })
    }

    fn incomplete(&self) -> Reason {
        if self.next.offset > 0 { Reason::INCOMPLETE_MSG } else { Reason::INCOMPLETE_GROUP }
    }

    /// The warning for a get that has left logical order with this message.
    pub(super) fn left_for(&self, part: Part) -> Option<Reason> {
        (self.logical && (part.group, part.place) != (self.group, self.next)).then(|| self.incomplete())
    }
}

/// Where a handle's browsing stands.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub(super) under: Token,
    pub(super) place: Place,
    /// In logical order the first message of the group, and otherwise `under`.
    pub(super) after: Token,
    pub(super) in_group: Option<InGroup>,
    pub(super) logical: bool,
}

pub(super) fn token_of(delivery: &Delivery) -> Token {
    Token { queue: delivery.queue, position: delivery.position }
}

/// A get, less its handle and its counts.
fn plain(options: &GetOptions) -> Get {
    Get {
        wait_ms: options.wait.map(|wait| wait.as_micros().div_ceil(1000).try_into().unwrap_or(u64::MAX)),
        message_id: options.message_id.into(),
        correlation_id: options.correlation_id.into(),
        ..Get::default()
    }
}

/// The get for the rest of a message whose segments are being joined.
pub(super) fn next_segment(group: Id, Place { sequence_number, offset }: Place, look: Option<Look>) -> Get {
    let (sequence_number, offset) = (Some(sequence_number), Some(offset));
    let choice = Choice { group_id: group.into(), sequence_number, offset, continues: true, look, ..Choice::default() };
    Get { wait_ms: Some(0), choice: Some(Box::new(choice)), ..Get::default() }
}

pub(super) fn removing(
    options: &GetOptions,
    syncpoint: bool,
    in_group: Option<InGroup>,
    cursor: Option<Cursor>,
) -> Result<Get> {
    if options.lock || options.unmarked || options.mark != Marking::None {
        return Err(Reason::OPTIONS_ERROR.because("only a browse can lock a message, or heed marks"));
    }
    if options.logical_order && in_group.is_some_and(|group| group.syncpoint != syncpoint) {
        return Err(Reason::INCONSISTENT_UOW.because("a group is got all inside units of work, or all outside them"));
    }
    if !options.under_cursor {
        return choosing(options, in_group, None);
    }
    if options.logical_order {
        let wanted = in_group.map_or(Place::FIRST, |group| group.next);
        if cursor.is_some_and(|cursor| cursor.place != wanted) {
            return Err(Reason::INVALID_MSG_UNDER_CURSOR.because("the message is not the next in logical order"));
        }
    }
    under_cursor(options, cursor, None)
}

pub(super) fn browsing(browse: Browse, options: &GetOptions, cursor: Option<Cursor>, read_ahead: u32) -> Result<Get> {
    if options.under_cursor {
        return Err(Reason::OPTIONS_ERROR.because("a browse under the cursor is Browse::UnderCursor"));
    }
    let look = Look { lock: options.lock, marking: options.mark.into(), unmarked: options.unmarked, ..Look::default() };
    let cursor = cursor.filter(|_| browse != Browse::First);
    if browse == Browse::UnderCursor {
        return under_cursor(options, cursor, Some(look));
    }
    if cursor.is_some_and(|cursor| cursor.logical != options.logical_order) {
        return Err(Reason::INCONSISTENT_BROWSE.because("to change the order, browse from the first message"));
    }
    let in_group = cursor.and_then(|cursor| cursor.in_group);
    let after = cursor.filter(|_| in_group.is_none()).map(|cursor| cursor.after);
    let read_ahead = if options.logical_order || options.complete_message { 0 } else { read_ahead };
    choosing(options, in_group, Some(Look { after, read_ahead, ..look }))
}

fn under_cursor(options: &GetOptions, cursor: Option<Cursor>, look: Option<Look>) -> Result<Get> {
    let cursor = cursor.ok_or_else(|| Reason::NO_MSG_UNDER_CURSOR.because("the handle has not browsed a message"))?;
    if options.token.is_some() {
        return Err(Reason::MATCH_OPTIONS_ERROR.because("a token and the cursor cannot both name the message"));
    }
    if options.complete_message && cursor.place.offset > 0 {
        return Err(Reason::INVALID_MSG_UNDER_CURSOR.because("the cursor is not at the first segment"));
    }
    let by_token = GetOptions { complete_message: options.complete_message, ..GetOptions::ANY };
    let mut get = choosing(&by_token.token(cursor.under).wait(Duration::ZERO), None, look)?;
    // It is a segment that the handle has chosen before.
    get.choice.iter_mut().for_each(|choice| choice.continues = cursor.place.offset > 0 && look.is_none());
    Ok(get)
}

fn choosing(options: &GetOptions, in_group: Option<InGroup>, look: Option<Look>) -> Result<Get> {
    let mut choice = Choice {
        group_id: options.group_id.into(),
        sequence_number: options.sequence_number,
        offset: options.offset,
        token: options.token,
        all_messages: options.all_messages,
        all_segments: options.all_segments || options.complete_message,
        continues: false,
        look,
        listed: Vec::new(),
    };
    let clash = |detail| Err(Reason::MATCH_OPTIONS_ERROR.because(detail));
    if options.logical_order {
        let next = in_group.map_or(Place::FIRST, |group| group.next);
        let differs = |given: Option<u32>, wanted| given.is_some_and(|given| given != wanted);
        if differs(options.sequence_number, next.sequence_number) || differs(options.offset, next.offset) {
            return clash("in logical order, the handle decides the sequence number and the offset");
        }
        (choice.sequence_number, choice.offset) = (Some(next.sequence_number), Some(next.offset));
        if let Some(in_group) = in_group {
            if options.group_id.or(in_group.group) != in_group.group {
                return clash("in logical order, the handle's group must be finished first");
            }
            if options.complete_message && next.offset > 0 {
                return Err(in_group.incomplete().because("some segments of the next message were got singly"));
            }
            choice.group_id = in_group.group.into();
            choice.all_segments = (choice.all_segments || choice.all_messages) && next.offset == 0;
            choice.all_messages = false;
            choice.continues = next.offset > 0 && look.is_none();
        }
    } else if options.complete_message && choice.offset.replace(0).is_some_and(|offset| offset > 0) {
        return clash("a complete message starts at offset 0");
    }
    Ok(Get { choice: (choice != Choice::default()).then(|| Box::new(choice)), ..plain(options) })
}
