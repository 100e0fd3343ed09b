//! The secrets that the test servers use. Tests assert that they appear in no log or error message.

/// The password of the read-only MySQL account, and of Redis servers that require authentication.
pub const PASSWORD: &str = "s3cret-pw";

/// The bearer token for the admin API (`admin.token`).
pub const ADMIN_TOKEN: &str = "t0ken-for-tests";
