//! Content negotiation: the `If-None-Match` and `Accept-Encoding` request headers.

use axum::http::header::{ACCEPT_ENCODING, IF_NONE_MATCH};
use axum::http::{HeaderMap, HeaderName, HeaderValue};

use crate::render::Encoding;

/// Whether `If-None-Match` includes `etag`, which is weak. The comparison is weak too, since a
/// proxy that compresses may have added or removed `W/`.
pub fn matches_if_none_match(headers: &HeaderMap, etag: &HeaderValue) -> bool {
    let is_same_tag = |tag: &'_ [u8]| tag.trim_prefix(b"W/") == &etag.as_bytes()[2..];
    split_header_list(headers, IF_NONE_MATCH).any(|tag| tag == b"*" || is_same_tag(tag))
}

/// Returns the encoding with the highest quality value in `Accept-Encoding`, and Brotli in a tie.
/// `None` means the uncompressed body.
pub fn select_encoding(headers: &HeaderMap) -> Option<Encoding> {
    let (mut brotli, mut gzip, mut identity, mut wildcard) = (None, None, None, None);
    for item in split_header_list(headers, ACCEPT_ENCODING) {
        let mut parts = item.split(|byte| *byte == b';').map(<[u8]>::trim_ascii);
        let quality = match parts.next().unwrap_or_default() {
            name if name.eq_ignore_ascii_case(b"gzip") || name.eq_ignore_ascii_case(b"x-gzip") => {
                &mut gzip
            }
            name if name.eq_ignore_ascii_case(b"br") => &mut brotli,
            name if name.eq_ignore_ascii_case(b"identity") => &mut identity,
            b"*" => &mut wildcard,
            _ => continue,
        };
        *quality = Some(parts.next().map_or(1.0, parse_quality_value));
    }
    let [brotli, gzip] = [brotli, gzip].map(|quality| quality.or(wildcard).unwrap_or(0.0));
    let (best, quality) =
        if brotli >= gzip { (Encoding::Brotli, brotli) } else { (Encoding::Gzip, gzip) };
    (quality > 0.0 && quality >= identity.unwrap_or(0.0)).then_some(best)
}

/// Parses a parameter such as `q=0.5`. A malformed one is 0, since not compressing is always safe.
fn parse_quality_value(parameter: &[u8]) -> f32 {
    let value = str::from_utf8(parameter).ok().and_then(|parameter| parameter.split_once('='));
    value.and_then(|(_, value)| value.trim().parse().ok()).unwrap_or(0.0)
}

/// Iterates over the trimmed, comma-separated elements of every header called `name`.
fn split_header_list(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
}

#[cfg(test)]
mod tests {
    use Encoding::{Brotli, Gzip};

    use super::*;

    fn build_headers(name: HeaderName, lines: &[&'static str]) -> HeaderMap {
        lines.iter().map(|line| (name.clone(), HeaderValue::from_static(line))).collect()
    }

    #[test]
    fn encoding_with_the_highest_quality_is_selected() {
        let cases: [(&[&str], _); 13] = [
            (&[], None),
            (&[""], None),
            (&["deflate, zstd"], None),
            (&["gzip, deflate, br"], Some(Brotli)),
            (&["deflate", " GZIP "], Some(Gzip)),
            (&["x-gzip"], Some(Gzip)),
            (&["br;q=0.5, gzip ; Q = 0.6"], Some(Gzip)),
            (&["*"], Some(Brotli)),
            (&["br;q=0, *"], Some(Gzip)),
            (&["*;q=0"], None),
            (&["gzip;q=0.5, identity"], None),
            (&["gzip, identity"], Some(Gzip)),
            (&["br;q=high"], None),
        ];
        for (lines, expected) in cases {
            assert_eq!(
                select_encoding(&build_headers(ACCEPT_ENCODING, lines)),
                expected,
                "{lines:?}"
            );
        }
    }

    #[test]
    fn if_none_match_is_compared_weakly() {
        let cases: [(&[&str], _); 7] = [
            (&[r#"W/"a1""#], true),
            (&[r#""a1""#], true),
            (&[r#""x""#, r#""y" , W/"a1""#], true),
            (&["*"], true),
            (&[], false),
            (&["a1"], false),
            (&[r#"W/"a12""#], false),
        ];
        let etag = HeaderValue::from_static(r#"W/"a1""#);
        for (lines, expected) in cases {
            let headers = build_headers(IF_NONE_MATCH, lines);
            assert_eq!(matches_if_none_match(&headers, &etag), expected, "{lines:?}");
        }
    }
}
