//! What a change feed reports, in a form that does not depend on the backend.

use crate::ranking::id::Id;

pub enum ChangeEvent {
    /// Rows of these articles were inserted, updated or deleted.
    RowsChanged(Vec<Id>),
    /// A transaction ended.
    Commit { unix_seconds: i64 },
    /// The server has no further events, so the reader is caught up.
    Heartbeat,
    /// An event that cannot affect any article.
    Ignored,
    /// Articles may have changed, but the event does not identify them. Holds a description of
    /// the event, for the log.
    ResyncRequired(String),
}
