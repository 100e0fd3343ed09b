//! The config with which the stored fixtures in `tests/fixtures/stored/` were written.

use std::path::Path;

use super::validated::Config;

/// The fingerprint that 0.1.0 computed for [`load_fixture_config`].
pub const FIXTURE_FINGERPRINT: &str = "eb83a7087af7c861";

/// Parses a config that uses every setting of 0.1.0.
pub fn load_fixture_config() -> Config {
    let text = include_str!("../../tests/fixtures/stored/every-setting.toml");
    Config::parse(text, Path::new("/site"), &[]).unwrap()
}

#[test]
fn fingerprint_of_every_setting_is_unchanged() {
    assert_eq!(load_fixture_config().fingerprint, FIXTURE_FINGERPRINT);
}
