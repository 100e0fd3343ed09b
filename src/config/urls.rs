//! Parses the URLs in settings. They may hold passwords, so no error quotes any part of one.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use url::Url;

/// Splits `url` into its scheme, in lower case, and the text after `:` or `://`.
pub fn split_scheme(url: &str) -> (String, &str) {
    let (scheme, rest) = url.trim().split_once(':').unwrap_or_default();
    (scheme.to_lowercase(), rest.trim_prefix("//"))
}

/// Percent-decodes `encoded_path`, and resolves it against `base_directory` if it is relative.
pub fn resolve_path(encoded_path: &str, base_directory: &Path) -> PathBuf {
    let path = percent_encoding::percent_decode_str(encoded_path).decode_utf8_lossy();
    base_directory.join(&*path).components().collect()
}

/// Parses the URL of a network server, and converts its host name to lower case.
pub fn parse_server_url(text: &str) -> Result<Url> {
    const ENCODING_HINT: &str = "a password's / ? # and % must be written %2F %3F %23 and %25";
    let mut url = Url::parse(text.trim()).map_err(|error| anyhow!("{error} ({ENCODING_HINT})"))?;
    // An @ after the host means that part of the password was parsed as the host.
    ensure!(!url[url::Position::AfterPort..].contains('@'), "ambiguous: {ENCODING_HINT}");
    ensure!(url.has_host(), "has no host");
    let host = url.host_str().map(str::to_lowercase);
    url.set_host(host.as_deref())?;
    Ok(url)
}
