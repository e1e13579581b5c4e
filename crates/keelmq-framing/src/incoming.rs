//! The body of a request or a response as a stream of messages.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;

use bytes::{Buf, BufMut, Bytes};
use futures_util::{Stream, stream};
use http_body::Body as _;
use prost::Message;
use tokio::time::timeout_at;
use tonic::body::Body;
use tonic::codegen::http::HeaderMap;
use tonic::{Code, Status};

use crate::pace::Pace;
use crate::rope::Rope;
use crate::{Budget, HTTP2_FRAME_BYTES, PREFIX_BYTES, Share};

/// A longer message needs a share of the budget, and is joined as it arrives, so that no one copy takes long.
const LARGE_BYTES: usize = HTTP2_FRAME_BYTES as usize;
/// Each piece keeps a read buffer alive, so a message that comes in more is joined too.
const MOST_PIECES: usize = 16;

pub struct Incoming<T> {
    /// `None` after its end, or after an error.
    body: Option<Body>,
    /// Read from the body, and not yet part of a message.
    unread: Bytes,
    prefix: Vec<u8>,
    parts: Parts,
    limit: usize,
    budget: Option<Budget>,
    share: Share,
    /// While a message that has a share is arriving.
    pace: Option<Box<Pace>>,
    message: PhantomData<fn() -> T>,
}

/// What has arrived of one message.
enum Parts {
    None,
    Shared(Rope, usize),
    Joined(Vec<u8>),
}

impl Parts {
    fn length(&self) -> usize {
        match self {
            Self::None => 0,
            Self::Shared(rope, _) => rope.remaining(),
            Self::Joined(joined) => joined.len(),
        }
    }

    fn push(&mut self, piece: Bytes, whole: usize) {
        match self {
            Self::None => *self = Self::Shared(Rope::default(), 0),
            Self::Shared(rope, count) if whole <= LARGE_BYTES && *count < MOST_PIECES => {
                *count += 1;
                return rope.push(piece);
            }
            Self::Shared(rope, _) => {
                let mut joined = Vec::with_capacity(whole);
                joined.put(rope);
                *self = Self::Joined(joined);
            }
            Self::Joined(joined) => return joined.extend_from_slice(&piece),
        }
        self.push(piece, whole);
    }
}

impl<T: Message + Default> Incoming<T> {
    pub(crate) fn new(body: Body, limit: usize, budget: Option<Budget>) -> Self {
        let (unread, prefix, parts) = (Bytes::new(), Vec::new(), Parts::None);
        Self { body: Some(body), unread, prefix, parts, limit, budget, share: None, pace: None, message: PhantomData }
    }

    /// The next message, or `None` at a clean end. Safe to cancel.
    pub async fn message(&mut self) -> Result<Option<T>, Status> {
        let next = self.read().await;
        if !matches!(next, Ok(Some(_))) {
            *self = Self { body: None, ..Self::new(Body::empty(), self.limit, None) };
        }
        next
    }

    /// The length that the next message announces, of which nothing is read yet. Safe to cancel.
    pub async fn next_length(&mut self) -> Result<Option<usize>, Status> {
        if self.prefix.is_empty() {
            self.share = None;
        }
        while self.prefix.len() < PREFIX_BYTES {
            if !self.fill().await? {
                return if self.prefix.is_empty() { Ok(None) } else { Err(cut_short()) };
            }
            let count = self.unread.len().min(PREFIX_BYTES - self.prefix.len());
            self.prefix.put((&mut self.unread).take(count));
        }
        self.announced_length().map(Some)
    }

    /// The last message's share of the budget. Unless it is taken, it is given back when the next one is asked for.
    pub fn take_share(&mut self) -> Share {
        self.share.take()
    }

    pub fn into_stream(self) -> impl Stream<Item = Result<T, Status>> + Send {
        stream::unfold(self, async |mut incoming| Some((incoming.message().await.transpose()?, incoming)))
    }

    async fn read(&mut self) -> Result<Option<T>, Status> {
        let Some(length) = self.next_length().await? else { return Ok(None) };
        if let Some(budget) = self.budget.as_ref().filter(|_| length > LARGE_BYTES && self.share.is_none()).cloned() {
            self.share = budget.admit(length).await?;
            self.pace = Some(Box::new(Pace::new(budget, 0)));
        }
        let decoded = if matches!(self.parts, Parts::None) && self.unread.len() >= length {
            T::decode(self.take_unread(length))
        } else {
            while self.parts.length() < length {
                if !self.fill_at_pace().await? {
                    return Err(cut_short());
                }
                let piece = self.take_unread(length - self.parts.length());
                self.parts.push(piece, length);
            }
            match std::mem::replace(&mut self.parts, Parts::None) {
                Parts::None => Ok(T::default()),
                Parts::Shared(rope, _) => T::decode(rope),
                Parts::Joined(joined) => T::decode(Bytes::from(joined)),
            }
        };
        self.prefix.clear();
        self.pace = None;
        decoded.map(Some).map_err(|error| Status::internal(error.to_string()))
    }

    /// Lets go of the transport's buffer with its last byte.
    fn take_unread(&mut self, most: usize) -> Bytes {
        if self.unread.len() > most { self.unread.split_to(most) } else { std::mem::take(&mut self.unread) }
    }

    fn announced_length(&self) -> Result<usize, Status> {
        let mut prefix = &self.prefix[..];
        match (prefix.get_u8(), prefix.get_u32() as usize) {
            (0, length) if length <= self.limit => Ok(length),
            (0, length) => Err(Status::out_of_range(format!("{length} bytes, and the limit is {}", self.limit))),
            _ => Err(Status::internal("it is marked as compressed")),
        }
    }

    async fn fill_at_pace(&mut self) -> Result<bool, Status> {
        while let Some(due) = self.pace.as_ref().map(|pace| pace.due) {
            match (timeout_at(due, self.fill()).await, &mut self.pace) {
                (Ok(filled), _) => return filled,
                (Err(_), pace) => pace.as_mut().map_or(Ok(()), |pace| pace.judge(self.parts.length()))?,
            }
        }
        self.fill().await
    }

    /// Waits until something is unread. Returns false if the body ends first.
    async fn fill(&mut self) -> Result<bool, Status> {
        while self.unread.is_empty() {
            let Some(body) = &mut self.body else { return Ok(false) };
            let Some(frame) = poll_fn(|context| Pin::new(&mut *body).poll_frame(context)).await else {
                return Ok(false);
            };
            match frame?.into_data() {
                Ok(data) => self.unread = data,
                Err(trailers) => return trailers.trailers_ref().map_or(Ok(()), check_status).map(|()| false),
            }
        }
        Ok(true)
    }
}

pub(crate) fn check_status(headers: &HeaderMap) -> Result<(), Status> {
    Status::from_header_map(headers).filter(|status| status.code() != Code::Ok).map_or(Ok(()), Err)
}

fn cut_short() -> Status {
    Status::unavailable("the stream stopped in the middle of a message")
}
