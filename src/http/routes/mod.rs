//! The routes, with one file for each resource.
//!
//! The doc comments of public handlers and of their schemas are published in `/openapi.json`, and
//! so is each handler's `operation_id` and `tag`.

mod articles;
mod assets;
mod auth;
mod boards;
mod health;
mod invalidate;
mod metrics;
mod openapi;
mod ranking;
mod ranking_query;
mod refresh;
mod reload;
mod routers;
mod status;

pub use self::reload::ReloadRequest;
pub use self::routers::{build_admin_router, build_public_router};
