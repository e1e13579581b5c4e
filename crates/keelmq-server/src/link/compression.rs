//! Compresses and decompresses transfers, off the member's thread.

use std::io::{self, Read};

use flate2::bufread::{ZlibDecoder, ZlibEncoder};
use keelmq_model::channel_frame::Body;
use keelmq_model::{ChannelFrame, Compression, Transfer, limits};
use prost::Message;
use tokio::task::spawn_blocking;

/// LZ4 cannot shrink anything by more than this factor.
const LZ4_BEST_RATIO: usize = 255;

#[derive(Debug, thiserror::Error)]
#[error("the partner sent a compressed transfer that cannot be read: {0}")]
pub(super) struct Unreadable(#[from] io::Error);

/// Compresses a transfer that asks for it, unless that would not make it smaller.
pub(super) async fn pack(mut frame: ChannelFrame) -> ChannelFrame {
    let compression = frame.compression();
    if let Some(Body::Transfer(transfer)) = &frame.body
        && compression != Compression::None
    {
        let transfer = transfer.clone();
        match spawn_blocking(move || compress(compression, &transfer.encode_to_vec())).await {
            Ok(Some(packed)) => frame.body = Some(Body::Compressed(packed.into())),
            Ok(None) | Err(_) => frame.set_compression(Compression::None),
        }
    }
    frame
}

pub(super) async fn unpack(mut frame: ChannelFrame) -> Result<ChannelFrame, Unreadable> {
    if let Some(Body::Compressed(packed)) = &frame.body {
        let (compression, packed) = (frame.compression(), packed.clone());
        let plain = spawn_blocking(move || decompress(compression, &packed, limits::FRAME_BYTES));
        let plain = bytes::Bytes::from(plain.await.map_err(io::Error::from)??);
        frame.body = Some(Body::Transfer(Transfer::decode(plain).map_err(io::Error::from)?));
    }
    Ok(frame)
}

fn compress(compression: Compression, plain: &[u8]) -> Option<Vec<u8>> {
    let zlib = |level| {
        let mut packed = Vec::new();
        ZlibEncoder::new(plain, level).read_to_end(&mut packed).ok().map(|_| packed)
    };
    let packed = match compression {
        Compression::None => None,
        Compression::Lz4 => Some(lz4_flex::block::compress_prepend_size(plain)),
        Compression::ZlibFast => zlib(flate2::Compression::fast()),
        Compression::ZlibHigh => zlib(flate2::Compression::default()),
    };
    packed.filter(|packed| packed.len() < plain.len())
}

fn decompress(compression: Compression, packed: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other("it is larger than a frame can be");
    match compression {
        Compression::None => Err(io::Error::other("its compression is not known")),
        Compression::Lz4 => {
            let (size, block) = lz4_flex::block::uncompressed_size(packed).map_err(io::Error::other)?;
            if size > limit.min(block.len().saturating_mul(LZ4_BEST_RATIO)) {
                return Err(too_large());
            }
            lz4_flex::block::decompress(block, size).map_err(io::Error::other)
        }
        Compression::ZlibFast | Compression::ZlibHigh => {
            let mut plain = Vec::new();
            let size = ZlibDecoder::new(packed).take(limit as u64 + 1).read_to_end(&mut plain)?;
            if size > limit { Err(too_large()) } else { Ok(plain) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: [Compression; 3] = [Compression::Lz4, Compression::ZlibFast, Compression::ZlibHigh];

    fn transfer(compression: Compression, message: Vec<u8>) -> ChannelFrame {
        let transfer = Transfer { first: 7, messages: vec![message.into()], ..Transfer::default() };
        ChannelFrame {
            body: Some(Body::Transfer(transfer)),
            compression: compression.into(),
            ..ChannelFrame::default()
        }
    }

    #[tokio::test]
    async fn a_transfer_shrinks_and_comes_back_the_same() {
        for compression in ALL {
            let frame = transfer(compression, vec![0; 1 << 20]);
            let packed = pack(frame.clone()).await;
            assert!(packed.encoded_len() < 20_000, "{compression:?}");
            assert_eq!(unpack(packed).await.unwrap(), frame);
        }
    }

    #[tokio::test]
    async fn a_transfer_that_would_not_shrink_is_sent_plain() {
        for compression in ALL {
            assert_eq!(pack(transfer(compression, vec![1, 2])).await, transfer(Compression::None, vec![1, 2]));
        }
    }

    #[test]
    fn too_much_and_damage_are_refused() {
        for compression in ALL {
            let packed = compress(compression, &[0; 5000]).unwrap();
            assert_eq!(decompress(compression, &packed, 5000).unwrap().len(), 5000);
            assert!(decompress(compression, &packed, 4999).unwrap_err().to_string().contains("larger"));
            assert!(decompress(compression, &packed[..packed.len() / 2], 5000).is_err(), "{compression:?}");
            assert!(decompress(Compression::None, &packed, 5000).is_err());
        }
    }
}
