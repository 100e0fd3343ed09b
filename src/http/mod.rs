//! The HTTP server: the public and admin listeners, and their routes.

mod app_state;
mod connection_timeout;
mod cors;
mod error;
mod listeners;
mod negotiate;
mod response;
mod routes;
mod server;

pub use self::app_state::{AppState, SharedState};
pub use self::listeners::{serve_admin, serve_public};
pub use self::routes::ReloadRequest;
pub use self::server::bind;
