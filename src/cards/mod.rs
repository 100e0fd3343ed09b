//! The read path of cards: the local cache, then Redis, then the database.

mod bloom_filter;
mod cache;
mod entry;
mod hot_keys;
mod loader;
mod local;

pub use self::bloom_filter::IdBloomFilter;
pub use self::cache::CardCache;
pub use self::loader::CardLoader;
pub use self::local::LocalCardCache;
