//! Renders lists to the bytes that are served and stored.

mod body;
mod list;
mod snapshot;
pub mod stored;

pub use self::body::{Body, Encoding};
pub use self::list::{Item, List, ListBody, Page, Version};
pub use self::snapshot::{BoardLists, ListKey, Snapshot};
