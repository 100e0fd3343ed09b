//! A `hotlist serve` process, with clients for its public and admin APIs.

use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::cli::prepare_command;
use super::credentials::ADMIN_TOKEN;
use super::http_client::{HttpClient, Response};
use super::process::{Process, find_free_port};
use super::settings::Settings;
use super::wait::wait_for;

/// A running `hotlist serve`. It is killed when this value is dropped.
pub struct Node {
    pub process: Process,
    pub public: HttpClient,
    pub admin: HttpClient,
    /// Contains the config file and the log. Relative paths in the config resolve against it.
    pub directory: TempDir,
    settings: Settings,
}

impl Node {
    /// Starts a node and waits until it is ready, which means that it has lists to serve.
    pub fn start(settings: &Settings) -> Self {
        let mut node = Self::spawn(settings);
        node.wait_for_endpoint("/readyz");
        node
    }

    /// Starts a node and waits only until it accepts requests. It may have no lists yet.
    pub fn spawn(settings: &Settings) -> Self {
        let (public, admin) =
            (HttpClient::new(find_free_port()), HttpClient::new(find_free_port()));
        let settings = (settings.clone())
            .set_env("HOTLIST__HTTP__LISTEN", format!("127.0.0.1:{}", public.port))
            .set_env("HOTLIST__ADMIN__LISTEN", format!("127.0.0.1:{}", admin.port));
        let directory = tempfile::tempdir().unwrap();
        let process = Process::spawn(
            &mut prepare_command(&["serve"], &settings, directory.path()),
            &directory.path().join("node.log"),
        );
        let mut node = Self { process, public, admin, directory, settings };
        node.wait_for_endpoint("/healthz");
        node
    }

    /// Kills the node if it is running, and starts it again with the same directory and ports and
    /// its initial settings. Waits only until it accepts requests.
    pub fn restart(&mut self) {
        self.process.kill();
        let mut command = prepare_command(&["serve"], &self.settings, self.directory.path());
        self.process = Process::spawn(&mut command, &self.resolve_path("node.log"));
        self.wait_for_endpoint("/healthz");
    }

    /// Sends SIGTERM and asserts that the node exits with code 0.
    pub fn stop(&mut self) {
        self.process.send_signal("TERM");
        assert!(self.process.wait_for_exit().success());
    }

    /// Joins `relative_path` to the node's directory.
    pub fn resolve_path(&self, relative_path: &str) -> PathBuf {
        self.directory.path().join(relative_path)
    }

    /// Sends a GET request to the public API.
    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.public.get(path, &[])
    }

    /// Sends an authenticated POST request to the admin API.
    #[track_caller]
    pub fn post(&self, path: &str, body: &str) -> Response {
        self.admin
            .send_request(
                "POST",
                path,
                &[("authorization", &format!("Bearer {ADMIN_TOKEN}"))],
                body,
            )
            .unwrap()
    }

    /// Returns the article ids of `GET /ranking?{query}`, in rank order.
    #[track_caller]
    pub fn get_ids(&self, query: &str) -> Vec<String> {
        self.get(&format!("/ranking?{query}")).parse_ids()
    }

    /// Waits until the article ids of `GET /ranking?{query}` equal `expected`.
    #[track_caller]
    pub fn wait_for_ids(&self, query: &str, expected: &[&str]) {
        wait_for(&format!("/ranking?{query} to return ids {expected:?}"), || {
            self.get_ids(query) == expected
        });
    }

    /// Returns the list version of `GET /ranking?{query}`.
    pub fn get_version(&self, query: &str) -> u64 {
        self.get(&format!("/ranking?{query}")).json()["version"].as_u64().unwrap()
    }

    /// Returns the JSON body of the admin API's `GET /status`.
    pub fn get_status(&self) -> Value {
        self.admin.get("/status", &[("authorization", &format!("Bearer {ADMIN_TOKEN}"))]).json()
    }

    /// Waits until `key` in `GET /status` equals `expected`.
    #[track_caller]
    pub fn wait_for_status(&self, key: &str, expected: &str) {
        wait_for(&format!("{key:?} in /status to be {expected:?}"), || {
            self.get_status()[key] == expected
        });
    }

    /// Waits until the node's log contains `substring`.
    #[track_caller]
    pub fn wait_for_log(&self, substring: &str) {
        wait_for(&format!("{substring:?} in the log"), || {
            self.process.read_log().contains(substring)
        });
    }

    /// Returns the sum of the samples in `GET /metrics` that start with `hotlist_{name}`. `name`
    /// may include labels. Panics if no sample matches.
    #[track_caller]
    pub fn get_metric(&self, name: &str) -> f64 {
        let (text, prefix) = (self.admin.get("/metrics", &[]).text(), format!("hotlist_{name}"));
        let samples = text.lines().filter(|line| line.starts_with(&prefix));
        let values = samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
        values
            .reduce(|sum, value| sum + value)
            .unwrap_or_else(|| panic!("no sample starts with {prefix} in:\n{text}"))
    }

    /// Returns the number of scans that ended with `outcome`, such as `published` or `failed`.
    pub fn get_scan_count(&self, outcome: &str) -> f64 {
        self.get_metric(&format!("scans_total{{outcome=\"{outcome}\"}}"))
    }

    /// Requests a scan with `POST /refresh`, and waits until the node serves a newer version.
    #[track_caller]
    pub fn refresh_lists(&self) {
        let previous_version = self.get_version("");
        assert_eq!(self.post("/refresh", "").status, 202);
        wait_for("a newer version after /refresh", || self.get_version("") > previous_version);
    }

    /// Reports changed articles with `POST /invalidate`. Does not wait for the lists to change.
    #[track_caller]
    pub fn invalidate_articles(&self, ids: &[i64]) {
        assert_eq!(self.post("/invalidate", &json!({ "ids": ids }).to_string()).status, 202);
    }

    /// Writes `settings` to the config file and returns the response to `POST /reload`.
    pub fn reload_config(&self, settings: &Settings) -> Response {
        self.write_config(settings);
        self.post("/reload", "")
    }

    /// Overwrites the config file without reloading it.
    pub fn write_config(&self, settings: &Settings) {
        std::fs::write(self.resolve_path("config.toml"), settings.to_string()).unwrap();
    }

    /// Waits until a GET request for `path` on the public API returns 200.
    fn wait_for_endpoint(&mut self, path: &str) {
        let public = &self.public;
        self.process.wait_until_ready(path, || {
            public.send_request("GET", path, &[], "").is_ok_and(|response| response.status == 200)
        });
    }
}
