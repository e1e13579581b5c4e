//! A stream of messages as the body of a request or a response.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::StreamExt;
use http_body::{Body, Frame};
use prost::Message;
use tonic::Status;
use tonic::codegen::http::HeaderMap;

use crate::rope::{Rope, SHARED_BYTES, Writer};
use crate::{Frames, PREFIX_BYTES};

/// Messages that are ready together are written together, up to this size.
const JOINED_BYTES: usize = 32 << 10;
/// The rest of a longer message is mostly in fields that will be shared.
const RESERVED_BYTES: usize = 640 << 10;

pub(crate) struct Outgoing<T> {
    /// Dropped as soon as it ends.
    messages: Option<Frames<T>>,
    encoded: Rope,
    /// For a response's trailers.
    status: Option<Status>,
}

impl<T: Message> Outgoing<T> {
    pub(crate) fn request(messages: Frames<T>) -> Self {
        Self { messages: Some(messages), encoded: Rope::default(), status: None }
    }

    pub(crate) fn response(messages: Frames<T>) -> Self {
        Self { status: Some(Status::ok("")), ..Self::request(messages) }
    }

    fn encode_ready(&mut self, context: &mut Context<'_>) {
        let mut tail = BytesMut::new();
        while self.encoded.remaining() + tail.len() < JOINED_BYTES
            && let Some(messages) = &mut self.messages
            && let Poll::Ready(next) = messages.poll_next_unpin(context)
        {
            match next.map(|message| encode(&message?, &mut self.encoded, &mut tail)) {
                Some(Ok(())) => {}
                Some(Err(status)) => (self.messages, self.status) = (None, self.status.take().and(Some(status))),
                None => self.messages = None,
            }
        }
        self.encoded.push(tail.freeze());
    }
}

fn encode(message: &impl Message, rope: &mut Rope, tail: &mut BytesMut) -> Result<(), Status> {
    let length = message.encoded_len();
    let prefix = u32::try_from(length).map_err(|_| Status::out_of_range(format!("a message has {length} bytes")))?;
    tail.reserve(PREFIX_BYTES + length.min(RESERVED_BYTES));
    tail.put_u8(0);
    tail.put_u32(prefix);
    if length < SHARED_BYTES {
        message.encode_raw(tail);
    } else {
        message.encode_raw(&mut Writer { rope, tail });
    }
    Ok(())
}

impl<T: Message> Body for Outgoing<T> {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let this = self.get_mut();
        this.encode_ready(context);
        match this.encoded.pop() {
            Some(piece) => Poll::Ready(Some(Ok(Frame::data(piece)))),
            None if this.messages.is_some() => Poll::Pending,
            None => Poll::Ready(this.status.take().map(|status| {
                let mut trailers = HeaderMap::new();
                status.add_header(&mut trailers).map(|()| Frame::trailers(trailers))
            })),
        }
    }
}
