//! The events that nodes exchange, and their encoding in the Redis stream.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ranking::id::{self, Id};
use crate::render::Version;

pub const MAX_IDS_PER_EVENT: usize = 1000;
/// Looking up more changed ids than this costs more than a scan.
pub const MAX_PENDING_IDS: usize = 10_000;

/// An event holds no article content, so nodes with different configs can share one stream.
///
/// The variant and field names are the wire format. Nodes of 0.1.0 scan on any kind that they do
/// not know, so a new kind must not be appended to a stream that they read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// These articles were created, changed or removed.
    Changed(Vec<Id>),
    /// Any article may have changed: scan, and invalidate all cards.
    Rescan,
    /// Any article may have changed, and a scan is already scheduled: invalidate all cards.
    ExpireCards,
    /// The ranker for `fingerprint` must scan now.
    Refresh { fingerprint: String },
    /// The holder for `fingerprint` has written `version` to Redis.
    Published { fingerprint: String, version: Version },
}

/// The wire names of the variants of [`Event`].
const EVENT_KINDS: [&str; 5] = ["changed", "rescan", "expire_cards", "refresh", "published"];

/// Which nodes an event has reached.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DeliveryScope {
    AllNodes,
    /// There is no Redis, or the event could not be appended to its stream.
    ThisNode,
}

impl Event {
    /// The ids of a `Changed` event. Other kinds have none.
    pub fn ids(&self) -> &[Id] {
        if let Self::Changed(ids) = self { ids } else { &[] }
    }

    /// Whether every node that receives this event invalidates all its cards.
    pub fn invalidates_all_cards(&self) -> bool {
        matches!(self, Self::Rescan | Self::ExpireCards)
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("an event has only string keys")
    }

    /// Decodes `payload`. Returns `Ok(None)` for a well-formed event of an unknown kind, which a
    /// later release may have written, and an error for a corrupt one.
    pub fn decode(payload: &[u8]) -> Result<Option<Self>> {
        let json: Value = serde_json::from_slice(payload)?;
        // An event is either its kind as a string, or an object whose only key is its kind.
        let kind = match &json {
            Value::Object(object) if object.len() == 1 => object.keys().next().map(String::as_str),
            other => other.as_str(),
        };
        if kind.is_some_and(|kind| !EVENT_KINDS.contains(&kind)) {
            return Ok(None);
        }
        let event = Self::deserialize(json)?;
        if let Self::Changed(ids) = &event {
            let has_valid_ids = !ids.is_empty() && ids.iter().all(|id| id::is_valid(id));
            ensure!(has_valid_ids, "a `changed` event has no ids, or an invalid one");
        }
        Ok(Some(event))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::fixture::FIXTURE_FINGERPRINT;

    #[test]
    fn format_1_events_round_trip() {
        let fingerprint = FIXTURE_FINGERPRINT.to_owned();
        let events = [
            Event::ExpireCards,
            Event::Published { fingerprint: fingerprint.clone(), version: 1_799_408_750_368 },
            Event::Rescan,
            Event::Refresh { fingerprint },
            Event::Changed(vec!["3".into()]),
            Event::Changed(vec!["42".into(), "中\"文".into()]),
        ];
        let payloads = include_str!("../../tests/fixtures/stored/v1.events.jsonl").lines();
        assert_eq!(payloads.clone().count(), events.len());
        for (event, payload) in events.into_iter().zip(payloads) {
            assert_eq!(event.encode(), payload.as_bytes());
            assert_eq!(Event::decode(payload.as_bytes()).unwrap(), Some(event));
        }
    }

    #[test]
    fn unknown_kind_is_ignored() {
        for payload in [r#""compact""#, r#"{"counted":{"ids":["1"]}}"#, r#"{"counted":null}"#] {
            assert_eq!(Event::decode(payload.as_bytes()).unwrap(), None, "{payload}");
        }
    }

    #[test]
    fn malformed_event_is_an_error() {
        for payload in [
            "",
            "rubbish",
            "7",
            "null",
            "{}",
            r#"["rescan"]"#,
            r#"{"counted":"#,
            r#""changed""#,
            r#"{"changed":7}"#,
            r#"{"changed":[]}"#,
            r#"{"changed":[""]}"#,
            r#"{"changed":["1"],"counted":1}"#,
            r#"{"published":{"version":1}}"#,
        ] {
            assert!(Event::decode(payload.as_bytes()).is_err(), "{payload}");
        }
    }
}
