//! Redis: the lease, the snapshot, the cards, the Bloom filter and the event stream.
//!
//! [`RedisStore`] is defined in `store`. Each of the other files adds the commands for one kind
//! of key.

mod bloom_filter;
mod cards;
mod connection;
mod keys;
mod lock;
mod snapshot;
mod store;
mod stream;

pub use self::bloom_filter::StoredBloomFilter;
pub use self::cards::StoredCard;
pub use self::lock::Lock;
pub use self::store::{CARD_TIMEOUT, RedisStore};
pub use self::stream::{StreamCursor, StreamEntry, StreamReader};
