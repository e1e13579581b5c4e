//! What a get asks of its message.

use keelmq_model::storage::{Index, Key, Position};
use keelmq_model::{Get, Id, Look, Marking, PackedMessage, Part, Place, Reason, Refusal, Token, limits};

use super::handle::Handle;
use super::own::OwnPut;

/// A scan that has refused a message under these need not look at it again.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Criteria {
    message_id: Id,
    correlation_id: Id,
    pub(super) group: Id,
    pub(super) sequence_number: Option<u32>,
    pub(super) offset: Option<u32>,
    pub(super) all_messages: bool,
    pub(super) all_segments: bool,
    pub(super) unmarked: bool,
    /// The handle's selector does not apply.
    pub(super) continues: bool,
}

/// A get that does not just take the first message.
#[derive(Clone, Copy, Default)]
pub(super) struct Search {
    pub(super) criteria: Criteria,
    pub(super) token: Option<Key>,
    /// It takes all that its get lists.
    pub(super) is_listed: bool,
    pub(super) look: Option<Look>,
    pub(super) own: Option<OwnPut>,
    /// Nothing before this is wanted.
    pub(super) floor: Position,
    /// Within a group, all before this were refused in the present pass.
    pub(super) refused_until: Position,
    /// The view's, when that pass began.
    pub(super) arrivals: u64,
}

pub(super) fn key_of(token: Token) -> Key {
    Key { queue: token.queue, position: Position(token.position) }
}

pub(super) fn token_of(key: Key) -> Token {
    Token { queue: key.queue, position: key.position.0 }
}

impl Search {
    /// `None` for a get that takes any message that its handle's selector does.
    pub(super) fn new(get: &Get, handle: &Handle) -> Result<Option<Box<Self>>, Refusal> {
        let look = get.choice.as_ref().and_then(|choice| choice.look);
        match look {
            None if !handle.input => return Err(Reason::NOT_OPEN_FOR_INPUT.into()),
            Some(_) if !handle.browses => return Err(Reason::NOT_OPEN_FOR_BROWSE.into()),
            Some(look) if look.marking() == Marking::Cooperative && !handle.cooperates => {
                return Err(Reason::OPTIONS_ERROR.because("a co-operative mark needs a handle that co-operates"));
            }
            _ => {}
        }
        let id = |bytes| Id::new(bytes).map_err(|error| Reason::MD_ERROR.because(error.to_string()));
        let (message_id, correlation_id) = (id(&get.message_id)?, id(&get.correlation_id)?);
        if message_id.is_none() && correlation_id.is_none() && get.choice.is_none() {
            return Ok(None);
        }
        if handle.read_ahead > 0 {
            return Err(Reason::OPTIONS_ERROR.because("a get that chooses needs a handle without read-ahead"));
        }
        let choice = get.choice.as_deref().cloned().unwrap_or_default();
        if choice.listed.len() > limits::READ_AHEAD_MESSAGES as usize || (look.is_some() && !choice.listed.is_empty()) {
            let detail = format!("a get can list {} messages, and a browse none", limits::READ_AHEAD_MESSAGES);
            return Err(Reason::MATCH_OPTIONS_ERROR.because(detail));
        }
        let criteria = Criteria {
            message_id,
            correlation_id,
            group: id(&choice.group_id)?,
            sequence_number: choice.sequence_number,
            offset: choice.offset,
            all_messages: choice.all_messages,
            all_segments: choice.all_segments,
            unmarked: look.is_some_and(|look| look.unmarked),
            continues: choice.continues,
        };
        let after = look.and_then(|look| look.after).filter(|after| after.queue == handle.queue);
        let floor = after.map_or(Position::START, |after| Position(after.position).next());
        Ok(Some(Box::new(Self {
            criteria,
            token: choice.token.map(key_of),
            is_listed: !choice.listed.is_empty(),
            look,
            own: None,
            floor,
            refused_until: floor,
            arrivals: 0,
        })))
    }
}

impl Criteria {
    /// The id to look up. A message id narrows it down more.
    pub(super) fn key(&self) -> Option<(Index, Id)> {
        let ids = [(Index::MessageId, self.message_id), (Index::CorrelationId, self.correlation_id)];
        ids.into_iter().find(|(_, id)| !id.is_none())
    }

    pub(super) fn needs_whole(&self) -> bool {
        self.all_messages || self.all_segments
    }

    /// Whether a message is, without any other, as whole as is needed.
    pub(super) fn is_met_by_itself(&self, part: &Part) -> bool {
        part.is_alone() || (!self.all_messages && part.place.offset == 0 && part.next_segment().is_none())
    }

    pub(super) fn accepts_place(&self, place: Place) -> bool {
        self.sequence_number.is_none_or(|wanted| wanted == place.sequence_number)
            && self.offset.is_none_or(|wanted| wanted == place.offset)
    }

    /// By what is in the message itself.
    pub(super) fn accepts(&self, message: &PackedMessage) -> bool {
        let accepts = |wanted: Id, id: Id| wanted.is_none() || wanted == id;
        let any_part = self.group.is_none() && self.sequence_number.is_none() && self.offset.is_none();
        let accepts_part = |part: Part| accepts(self.group, part.group) && self.accepts_place(part.place);
        accepts(self.message_id, message.message_id())
            && accepts(self.correlation_id, message.correlation_id())
            && (any_part || accepts_part(Part::of(message)))
    }
}
