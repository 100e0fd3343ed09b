//! A response body with its `ETag`, compressed at most once in each encoding.

use std::io::Write;

use axum::http::HeaderValue;
use bytes::Bytes;
use tokio::sync::OnceCell;

use crate::runtime::run_blocking;

/// Level 11 makes a list a tenth smaller and takes over ten times as long.
const BROTLI_QUALITY: u32 = 5;
/// With a smaller window the encoder falls back to a huge hash table, and takes ten times as long.
const MIN_WINDOW_BITS: u32 = 17;

/// An HTTP content encoding.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Encoding {
    Brotli,
    Gzip,
}

impl Encoding {
    pub const ALL: [Self; 2] = [Self::Brotli, Self::Gzip];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Brotli => "br",
            Self::Gzip => "gzip",
        }
    }

    fn compress(self, plain: &[u8]) -> Bytes {
        let mut compressed = Vec::new();
        let window_bits = (plain.len().max(1).ilog2() + 1).clamp(MIN_WINDOW_BITS, 22);
        let written = match self {
            Self::Brotli => {
                brotli::CompressorWriter::new(&mut compressed, 4096, BROTLI_QUALITY, window_bits)
                    .write_all(plain)
            }
            Self::Gzip => {
                flate2::write::GzEncoder::new(&mut compressed, Default::default()).write_all(plain)
            }
        };
        written.expect("writing to a Vec cannot fail");
        compressed.into_boxed_slice().into()
    }
}

#[derive(Debug)]
pub struct Body {
    /// The uncompressed bytes.
    pub plain: Bytes,
    /// A weak validator, so that it is valid for every encoding.
    pub etag: HeaderValue,
    compressed: Box<[OnceCell<Bytes>; 2]>,
}

impl Body {
    pub fn new(plain: Bytes) -> Self {
        Self { etag: Self::compute_etag(&plain), plain, compressed: Box::default() }
    }

    pub fn compute_etag(plain: &[u8]) -> HeaderValue {
        let tag = format!("W/\"{:016x}\"", xxhash_rust::xxh3::xxh3_64(plain));
        HeaderValue::try_from(tag).expect("hex digits are a valid header value")
    }

    /// Returns the body in `encoding`, if it has already been compressed.
    pub fn get_compressed(&self, encoding: Encoding) -> Option<&Bytes> {
        self.compressed[encoding as usize].get()
    }

    /// Returns the body in `encoding`. The first call compresses it on the blocking pool, and
    /// concurrent calls wait for that result.
    pub async fn get_or_compress(&self, encoding: Encoding) -> &Bytes {
        let plain = self.plain.clone();
        let compress = || run_blocking(move || encoding.compress(&plain));
        self.compressed[encoding as usize].get_or_init(compress).await
    }
}
