//! Every path in an export. A path has only a-z, 0-9, `-`, `_`, `.` and `/`, whatever a category is
//! called, so it needs no escaping as a file name, an object key or a URL.

use crate::render::Encoding;

pub const INDEX_PATH: &str = "index.json";

const MAX_SLUG_LENGTH: usize = 40;

pub fn format_overall_path(board: &str, extension: &str) -> String {
    format!("{board}/top.{extension}")
}

/// Returns the path of the JSON of `board` for `category`, or of its overall list for `None`.
pub fn format_list_path(board: &str, category: Option<&str>) -> String {
    let Some(name) = category else { return format_overall_path(board, "json") };
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug: String = words.map(|word| format!("{}-", word.to_ascii_lowercase())).collect();
    slug.truncate(MAX_SLUG_LENGTH);
    // The hash distinguishes names that have the same slug.
    format!("{board}/categories/{slug}{:016x}.json", xxhash_rust::xxh3::xxh3_64(name.as_bytes()))
}

pub fn format_compressed_path(path: &str, encoding: Encoding) -> String {
    match encoding {
        Encoding::Brotli => format!("{path}.br"),
        Encoding::Gzip => format!("{path}.gz"),
    }
}

/// Whether `path` has the form of a list's file. The export never deletes any other file.
pub fn is_export_path(path: &str) -> bool {
    let uncompressed_path = path.trim_end_matches(".br").trim_end_matches(".gz");
    match uncompressed_path.split('/').collect::<Vec<_>>()[..] {
        [_, "top.json" | "top.js" | "top.html"] => true,
        [_, "categories", name] => name
            .strip_suffix(".json")
            .is_some_and(|stem| stem.bytes().rev().take_while(u8::is_ascii_hexdigit).count() >= 16),
        _ => false,
    }
}
