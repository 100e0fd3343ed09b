//! The ranker: the one task that owns the ranking state and publishes snapshots.
//!
//! `scheduler` decides when to scan, `refresh` performs scans and patches, `publisher` makes their
//! results visible, and `task` connects the three.

mod command_queue;
mod publisher;
pub mod refresh;
mod scan_metrics;
mod scheduler;
mod state;
mod task;
mod ticker;

pub use self::command_queue::{CommandQueue, RankerCommand};
pub use self::publisher::Publisher;
pub use self::state::RankerHandover;
pub use self::task::Ranker;
pub use self::ticker::Ticker;
