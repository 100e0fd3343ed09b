//! Redis and Sentinel servers that run in temporary directories.

use std::net::TcpStream;
use std::path::Path;

use redis::FromRedisValue;
use tempfile::TempDir;

use super::process::{Process, find_free_port, find_program};
use super::wait::wait_for;

/// A running `redis-server` or `redis-sentinel`. It is killed when this value is dropped.
pub struct RedisServer {
    pub process: Process,
    pub port: u16,
    pub directory: TempDir,
    program: &'static str,
}

impl RedisServer {
    /// Starts a standalone server without automatic persistence.
    pub fn start() -> Self {
        Self::start_with_config("redis-server", "")
    }

    /// Starts `program` on a free port, with the lines of `extra_config` added to its config file.
    pub fn start_with_config(program: &'static str, extra_config: &str) -> Self {
        let (directory, port) = (tempfile::tempdir().unwrap(), find_free_port());
        let config = format!(
            "bind 127.0.0.1\nport {port}\ndir {}\n{extra_config}\n",
            directory.path().display()
        );
        let server_only_config =
            if program == "redis-server" { "save \"\"\nrepl-diskless-sync-delay 0\n" } else { "" };
        std::fs::write(directory.path().join("redis.conf"), config + server_only_config).unwrap();
        Self { process: spawn_server(program, directory.path(), port), port, directory, program }
    }

    /// Kills the server if it is running, and starts it again on the same port. It then contains
    /// the data of the last `SAVE`, or no data if there was none.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = spawn_server(self.program, self.directory.path(), self.port);
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Runs a command, given as space-separated arguments, and discards the reply.
    #[track_caller]
    pub fn execute(&self, command_line: &str) {
        self.query::<redis::Value>(command_line);
    }

    /// Runs a command, given as space-separated arguments, and returns the reply.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, command_line: &str) -> T {
        self.send_command(redis::Cmd::new().arg(command_line.split(' ').collect::<Vec<_>>()))
    }

    /// Runs `command` on a new connection and returns the reply. Its arguments may contain spaces.
    #[track_caller]
    pub fn send_command<T: FromRedisValue>(&self, command: &redis::Cmd) -> T {
        command
            .query(&mut redis::Client::open(self.url()).unwrap().get_connection().unwrap())
            .unwrap()
    }

    /// Returns the keys that match the glob `pattern`.
    pub fn find_keys(&self, pattern: &str) -> Vec<String> {
        self.query(&format!("KEYS {pattern}"))
    }

    /// Waits until exactly one key starts with `ranking:{prefix}`, and returns that key.
    #[track_caller]
    pub fn wait_for_key(&self, prefix: &str) -> String {
        let pattern = format!("ranking:{prefix}*");
        wait_for(&format!("exactly one key to match {pattern}"), || {
            self.find_keys(&pattern).len() == 1
        });
        self.find_keys(&pattern).remove(0)
    }

    /// Returns how many times the server has run the command with the lowercase `command_name`.
    pub fn get_call_count(&self, command_name: &str) -> u64 {
        let stats: String = self.query("INFO commandstats");
        let suffix = stats.split(&format!("cmdstat_{command_name}:calls=")).nth(1);
        suffix.map_or(0, |suffix| suffix.split(',').next().unwrap().parse().unwrap())
    }
}

/// Spawns `program` with the `redis.conf` in `directory`, and waits until it accepts connections.
fn spawn_server(program: &str, directory: &Path, port: u16) -> Process {
    let mut process = Process::spawn(
        find_program(program).arg(directory.join("redis.conf")),
        &directory.join("redis.log"),
    );
    process.wait_until_ready("Redis to start", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}
