//! Child processes that never outlive the test binary, and helpers for launching servers.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use super::wait::wait_for;

/// A child process that is killed when this value is dropped or the test binary exits.
pub struct Process {
    child: Child,
    /// A shell that kills `child` if the test binary exits without running destructors.
    watchdog: Child,
    log_path: PathBuf,
}

impl Process {
    /// Spawns `command` with its stdout and stderr redirected to `log_path`, which is truncated.
    pub fn spawn(command: &mut Command, log_path: &Path) -> Self {
        let log_file = File::create(log_path).unwrap();
        command.stdin(Stdio::null()).stdout(log_file.try_clone().unwrap()).stderr(log_file);
        let child =
            command.spawn().unwrap_or_else(|error| panic!("failed to spawn {command:?}: {error}"));
        // `read` blocks until the stdin pipe closes, which happens when the test binary exits.
        let script = format!("read _; kill -KILL {}", child.id());
        let watchdog =
            Command::new("sh").args(["-c", &script]).stdin(Stdio::piped()).spawn().unwrap();
        Self { child, watchdog, log_path: log_path.to_owned() }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal, given by its name without the `SIG` prefix, such as `TERM`.
    pub fn send_signal(&self, signal_name: &str) {
        let script = format!("kill -{signal_name} {}", self.pid());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    /// Returns everything that the process has written to stdout and stderr so far.
    pub fn read_log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log_path).unwrap_or_default()).into_owned()
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for("the process to exit", || self.child.try_wait().unwrap().is_some());
        let _ = self.watchdog.kill();
        self.child.wait().unwrap()
    }

    /// Polls `is_ready` until it returns true. Panics with the log if the process exits first.
    #[track_caller]
    pub fn wait_until_ready(&mut self, description: &str, mut is_ready: impl FnMut() -> bool) {
        wait_for(description, || {
            assert!(
                self.child.try_wait().unwrap().is_none(),
                "the process exited while waiting for {description}:\n{}",
                self.read_log()
            );
            is_ready()
        });
    }

    /// Sends SIGKILL and reaps the process. Does nothing if it has already exited.
    pub fn kill(&mut self) {
        for child in [&mut self.watchdog, &mut self.child] {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// Returns a memory `field` of `/proc/<pid>/status`, such as `VmRSS`, in megabytes.
    pub fn read_memory_megabytes(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
    }

    /// Returns the number of open file descriptors, including sockets.
    pub fn count_open_files(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().count()
    }
}

/// Kills the process. If the test is panicking, also prints the last 25 lines of its log.
impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.read_log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- {}\n{}",
                self.log_path.display(),
                lines[lines.len().saturating_sub(25)..].join("\n")
            );
        }
    }
}

/// Returns an unused loopback port. It is below the ephemeral port range, so no outgoing connection
/// can take it while its server is being restarted.
pub fn find_free_port() -> u16 {
    static NEXT_OFFSET: LazyLock<AtomicU32> =
        LazyLock::new(|| AtomicU32::new(fastrand::u32(..20_000)));
    loop {
        let port = 10_000 + (NEXT_OFFSET.fetch_add(1, Ordering::Relaxed) % 20_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

/// Returns a `Command` for the executable `name`. Searches `PATH`, then the system directories in
/// which servers are installed, because an unprivileged user's `PATH` omits them.
pub fn find_program(name: &str) -> Command {
    let search_path =
        std::env::var("PATH").unwrap_or_default() + ":/usr/sbin:/usr/local/sbin:/usr/libexec";
    let executable = std::env::split_paths(&search_path)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file());
    Command::new(executable.unwrap_or_else(|| panic!("{name} is not installed; run tests/run.sh")))
}

/// Wraps the program and arguments of `command` in `taskset`, so that it runs only on CPU `core`.
pub fn pin_to_core(core: usize, command: &Command) -> Command {
    let mut taskset = find_program("taskset");
    taskset.args(["-c", &core.to_string()]).arg(command.get_program()).args(command.get_args());
    taskset
}
