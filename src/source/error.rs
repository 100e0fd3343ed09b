//! The errors of the owner's database, classified by how callers react to them.

use crate::resilience::TimeoutError;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum SourceError {
    /// A connection could not be opened, or broke. A retry may succeed soon.
    #[error("{0}")]
    Unreachable(String),
    /// The server rejected the credentials or the database's name.
    #[error("database.url: {0}")]
    AccessDenied(String),
    /// The query, a column or a setting is invalid. The message names which.
    #[error("{0}")]
    InvalidQuery(String),
    #[error(transparent)]
    TimedOut(#[from] TimeoutError),
    /// A valid statement failed while it ran.
    #[error("{0}")]
    QueryFailed(String),
}

impl SourceError {
    /// Whether the error will persist until someone changes the config or the database.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::AccessDenied(_) | Self::InvalidQuery(_))
    }

    pub fn is_connection_error(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::AccessDenied(_))
    }

    /// Creates the error for a statement that the server itself ended after `timeout`.
    pub(super) fn from_statement_timeout(timeout: std::time::Duration) -> Self {
        Self::TimedOut(TimeoutError { operation: "a statement", timeout })
    }

    /// Prefixes the message of an invalid query with `setting`, the setting that holds its SQL.
    pub(super) fn with_setting_name(self, setting: &str) -> Self {
        match self {
            Self::InvalidQuery(message) => Self::InvalidQuery(format!("{setting}: {message}")),
            other => other,
        }
    }
}
