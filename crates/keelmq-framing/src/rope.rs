//! A message in several buffers, so that its large fields need not be copied.

use std::collections::VecDeque;

use bytes::buf::UninitSlice;
use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::HTTP2_FRAME_BYTES;

/// A piece costs a system call at each end, which is more than copying anything smaller.
pub(crate) const SHARED_BYTES: usize = 128 << 10;

/// None of its pieces is empty.
#[derive(Default)]
pub(crate) struct Rope {
    pieces: VecDeque<Bytes>,
    length: usize,
}

impl Rope {
    pub(crate) fn push(&mut self, piece: Bytes) {
        self.length += piece.len();
        self.pieces.extend((!piece.is_empty()).then_some(piece));
    }

    /// At most one frame of HTTP/2.
    pub(crate) fn pop(&mut self) -> Option<Bytes> {
        (self.length > 0).then(|| self.copy_to_bytes(self.chunk().len().min(HTTP2_FRAME_BYTES as usize)))
    }

    fn drop_empty_front(&mut self) {
        self.pieces.pop_front_if(|piece| piece.is_empty());
        if self.pieces.is_empty() {
            self.pieces.shrink_to(4);
        }
    }
}

impl Buf for Rope {
    fn remaining(&self) -> usize {
        self.length
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.front().map_or(&[], |piece| piece)
    }

    fn advance(&mut self, mut count: usize) {
        assert!(count <= self.length, "cannot advance past the end");
        self.length -= count;
        while count > 0 {
            let step = count.min(self.pieces[0].len());
            self.pieces[0].advance(step);
            count -= step;
            self.drop_empty_front();
        }
    }

    fn copy_to_bytes(&mut self, length: usize) -> Bytes {
        if let Some(front) = self.pieces.front_mut().filter(|front| front.len() >= length) {
            let shared = front.split_to(length);
            self.length -= length;
            self.drop_empty_front();
            return shared;
        }
        let mut joined = Vec::with_capacity(length);
        joined.put(self.take(length));
        joined.into()
    }
}

/// Encodes onto a rope. prost hands over each field of type `Bytes` through [`BufMut::put`].
pub(crate) struct Writer<'a> {
    pub(crate) rope: &'a mut Rope,
    pub(crate) tail: &'a mut BytesMut,
}

// SAFETY: prost encodes only into a `BufMut`, which is an unsafe trait. The methods that its contract covers are all
// those of `BytesMut`.
#[expect(unsafe_code)]
unsafe impl BufMut for Writer<'_> {
    fn remaining_mut(&self) -> usize {
        self.tail.remaining_mut()
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        // SAFETY: the caller has filled that much of `chunk_mut`, which is the tail's.
        unsafe { self.tail.advance_mut(count) }
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.tail.chunk_mut()
    }

    fn put_slice(&mut self, source: &[u8]) {
        self.tail.extend_from_slice(source);
    }

    fn put<T: Buf>(&mut self, mut source: T) {
        if source.remaining() < SHARED_BYTES {
            return self.tail.put(source);
        }
        self.rope.push(self.tail.split().freeze());
        self.rope.push(source.copy_to_bytes(source.remaining()));
    }
}
