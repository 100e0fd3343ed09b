//! A *service* is one config generation: the handles and tasks that are built from one version of
//! the config.
//!
//! `wiring` builds a [`Service`], and `reload` replaces it with the next one. State passes from one
//! generation to the next only in a `Handover`.

mod database_health_check;
mod event_dispatcher;
mod generation;
mod handover;
mod reload;
mod status;
mod supervisor;
mod wiring;

pub use self::generation::Service;
pub use self::status::StatusReporter;
