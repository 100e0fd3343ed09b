//! The name of every Redis key and hash field.
//!
//! Keys that one script accesses share a hash tag, the part in braces, so that Redis Cluster puts
//! them in the same slot.

use crate::config::Config;
use crate::render::ListKey;
use crate::render::stored::FORMAT_VERSION;

/// The field of the snapshot hash that holds the manifest.
pub const MANIFEST_FIELD: &str = "manifest";

pub struct Keys {
    pub snapshot: String,
    pub lease: String,
    /// Written only to test whether Redis accepts writes.
    pub write_probe: String,
    pub bloom_filter: String,
    /// Has no fingerprint, so that a removal reaches old and new nodes during a config rollout.
    pub event_stream: String,
    prefix: String,
    fingerprint: String,
}

impl Keys {
    pub fn new(prefix: &str, config: &Config) -> Self {
        let fingerprint = config.fingerprint.clone();
        let format_key = |kind| format!("{prefix}:{kind}:v{FORMAT_VERSION}:{{{fingerprint}}}");
        Self {
            snapshot: format_key("top_n"),
            lease: format_key("lease"),
            write_probe: format_key("probe"),
            bloom_filter: format_key("filter"),
            event_stream: format!("{prefix}:events:{}", config.database.name()),
            prefix: prefix.to_owned(),
            fingerprint,
        }
    }

    pub fn format_card_key(&self, id: &str) -> String {
        self.format_article_key("card", id)
    }

    pub fn format_card_lock_key(&self, id: &str) -> String {
        self.format_article_key("lock", id)
    }

    /// The hash tag includes `id`, so that cards are distributed over a cluster.
    fn format_article_key(&self, kind: &str, id: &str) -> String {
        format!("{}:{kind}:v{FORMAT_VERSION}:{{{}:{id}}}", self.prefix, self.fingerprint)
    }
}

/// Returns the field of the snapshot hash that holds a list.
pub fn format_list_field((board_index, category): ListKey) -> String {
    format!("{board_index}/{}", category.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::fixture::load_fixture_config;

    #[test]
    fn keys_match_format_1() {
        let keys = Keys::new("site", &load_fixture_config());
        let (card, card_lock) = (keys.format_card_key("1"), keys.format_card_lock_key("1"));
        let Keys { snapshot, lease, write_probe, bloom_filter, event_stream, .. } = keys;
        let actual = [card, event_stream, bloom_filter, lease, card_lock, write_probe, snapshot];
        let expected = include_str!("../../tests/fixtures/stored/v1.redis-keys.txt");
        assert_eq!(actual[..], expected.lines().collect::<Vec<_>>());
    }
}
