//! Runs subcommands of the `hotlist` binary.

use std::path::Path;
use std::process::{Command, Output};

use super::assertions::assert_contains_all;
use super::credentials::{ADMIN_TOKEN, PASSWORD};
use super::process::pin_to_core;
use super::settings::Settings;

/// Writes `settings` to `config.toml` in `directory`, and builds a `hotlist` command that uses that
/// file. The command's environment contains only the variables in `settings`.
pub fn prepare_command(arguments: &[&str], settings: &Settings, directory: &Path) -> Command {
    let config_path = directory.join("config.toml");
    std::fs::write(&config_path, settings.to_string()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_hotlist"));
    if let Some(core) = settings.cpu_core {
        command = pin_to_core(core, &command);
    }
    command
        .args(arguments)
        .arg("--config")
        .arg(config_path)
        .env_clear()
        .envs(settings.environment.clone());
    command
}

/// Runs `hotlist` with `arguments` and `settings`, and waits for it to exit.
pub fn run_cli(arguments: &[&str], settings: &Settings) -> CliOutput {
    let directory = tempfile::tempdir().unwrap();
    let settings = (settings.clone())
        .set_env("HOTLIST__HTTP__LISTEN", "127.0.0.1:0")
        .set_env("HOTLIST__ADMIN__LISTEN", "127.0.0.1:0");
    CliOutput(prepare_command(arguments, &settings, directory.path()).output().unwrap())
}

/// The exit status, stdout and stderr of a finished `hotlist` command.
pub struct CliOutput(Output);

impl CliOutput {
    /// Asserts that the exit code is 0, and returns stdout.
    #[track_caller]
    pub fn assert_success(self) -> String {
        assert!(self.0.status.success(), "{}", String::from_utf8_lossy(&self.0.stderr));
        String::from_utf8(self.0.stdout).unwrap()
    }

    /// Asserts that the exit code is 1, and that stderr contains each of `expected_substrings` but
    /// neither the password nor the admin token.
    #[track_caller]
    pub fn assert_failure(self, expected_substrings: &[&str]) {
        let stderr = String::from_utf8_lossy(&self.0.stderr);
        assert_eq!(self.0.status.code(), Some(1), "{stderr}");
        assert_contains_all(&stderr, expected_substrings);
        assert!(
            !stderr.contains(PASSWORD) && !stderr.contains(ADMIN_TOKEN),
            "stderr contains a secret: {stderr}"
        );
    }
}
