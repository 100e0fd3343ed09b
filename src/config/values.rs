//! Parses scalar settings. Each error starts with `setting`, the dotted name of the setting.

use std::net::{SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const DAY: Duration = Duration::from_hours(24);

/// Resolves `value`, or else `default`, to a socket address. IPv4 is preferred.
pub fn parse_address(setting: &str, value: Option<&str>, default: &str) -> Result<SocketAddr> {
    let addresses = value.unwrap_or(default).trim().to_socket_addrs().ok();
    let address = addresses.and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    address.with_context(|| format!("{setting}: must be an address and a port, such as {default}"))
}

/// Returns `value`, or else `default_seconds`, if it is between a millisecond and a day.
pub fn validate_duration(
    setting: &str,
    value: Option<Duration>,
    default_seconds: u64,
) -> Result<Duration> {
    let value = value.unwrap_or(Duration::from_secs(default_seconds));
    ensure!((MILLISECOND..=DAY).contains(&value), "{setting}: must be from 1ms to 1d");
    Ok(value)
}

/// Parses `value` as an integer in `range`.
pub fn parse_count(setting: &str, value: &str, range: RangeInclusive<usize>) -> Result<usize> {
    let count = value.trim().parse().ok().filter(|count| range.contains(count));
    let (min, max) = range.into_inner();
    count.with_context(|| format!("{setting}: must be a whole number from {min} to {max}"))
}

/// Returns the entry of `variants` whose name is `value`, ignoring case and surrounding spaces.
pub fn parse_enum<T: Copy>(setting: &str, value: &str, variants: &[(&str, T)]) -> Result<T> {
    let found = variants.iter().find(|(name, _)| name.eq_ignore_ascii_case(value.trim()));
    found.map(|(_, variant)| *variant).with_context(|| {
        let names: Vec<_> = variants.iter().map(|(name, _)| *name).collect();
        format!("{setting}: must be one of {}", names.join(", "))
    })
}
