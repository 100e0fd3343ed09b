//! The static export: writes the lists as files, for nginx or a CDN to serve.

mod exporter;
mod files;
mod paths;
mod target;
mod task;

pub use self::task::ExportTask;
