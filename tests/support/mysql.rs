//! MariaDB or MySQL servers that run in temporary directories.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use super::credentials::PASSWORD;
use super::database::Database;
use super::process::{Process, find_free_port, find_program};
use super::tls::generate_certificates;

/// Reduces memory and disk use, so that several servers can run at the same time.
const LOW_RESOURCE_OPTIONS: [&str; 5] = [
    "--innodb-buffer-pool-size=32M",
    "--loose-innodb-redo-log-capacity=8M",
    "--loose-innodb-log-file-size=8M",
    "--loose-mysqlx=OFF",
    "--performance-schema=OFF",
];

/// A MariaDB server, or a MySQL server if `HOTLIST_TEST_MYSQLD` is the path of a `mysqld`.
///
/// TLS and the binlog are enabled. The time zone is +08:00, to expose code that assumes UTC.
pub struct MysqlServer {
    pub process: Process,
    pub port: u16,
    /// Contains the data directory, the TLS certificates and the log.
    pub directory: TempDir,
    options: Vec<String>,
    database_count: AtomicU32,
    cleanup_process: Option<Child>,
}

impl MysqlServer {
    pub fn is_mariadb() -> bool {
        std::env::var_os("HOTLIST_TEST_MYSQLD").is_none()
    }

    /// Returns the server that all tests share, and starts it on first use. A test that stops the
    /// server or changes its global variables must use [`Self::start`] instead.
    pub fn get_shared() -> &'static Self {
        static SHARED_SERVER: LazyLock<MysqlServer> =
            LazyLock::new(|| MysqlServer::start(&[]).with_cleanup_on_exit());
        &SHARED_SERVER
    }

    /// Spawns a shell that deletes the server's directory when the test binary exits. A server in a
    /// `static` needs this, because it is never dropped.
    pub fn with_cleanup_on_exit(mut self) -> Self {
        let mut command = Command::new("sh");
        command.args(["-c", "read _; sleep 1; rm -rf \"$0\""]).arg(self.directory.path());
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        self.cleanup_process = Some(command.spawn().unwrap());
        self
    }

    /// Starts a new server and creates the read-only account `hotlist`. The command-line options in
    /// `extra_options` override the defaults.
    pub fn start(extra_options: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let copy_status = Command::new("cp")
            .arg("-r")
            .arg(&*DATA_DIRECTORY_TEMPLATE)
            .arg(directory.path().join("data"))
            .status();
        assert!(copy_status.unwrap().success());
        generate_certificates(directory.path());
        let port = find_free_port();
        let resolve_path = |name| directory.path().join(name).display().to_string();
        let mut options = vec![
            format!("--port={port}"),
            format!("--server-id={port}"),
            format!("--socket={}", resolve_path("socket")),
            format!("--tmpdir={}", resolve_path("")),
            format!("--ssl-ca={}", resolve_path("ca.pem")),
            format!("--ssl-cert={}", resolve_path("cert.pem")),
            format!("--ssl-key={}", resolve_path("key.pem")),
        ];
        let default_options = "--bind-address=127.0.0.1 --default-time-zone=+08:00 --log-bin=binlog --binlog-format=ROW \
            --sync-binlog=0 --innodb-flush-log-at-trx-commit=2 --character-set-server=utf8mb4 \
            --max-connections=500 --max-connect-errors=1000000 --log-output=TABLE";
        options.extend(
            default_options
                .split_whitespace()
                .chain(extra_options.iter().copied())
                .map(str::to_owned),
        );
        let process = spawn_server(directory.path(), port, &options);
        let server = Self {
            process,
            port,
            directory,
            options,
            database_count: AtomicU32::new(0),
            cleanup_process: None,
        };
        Database::connect_lazy(port, "mysql").execute(&format!(
            "CREATE USER hotlist IDENTIFIED BY '{PASSWORD}';
             GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO hotlist"
        ));
        server
    }

    /// Kills the server if it is running, and starts it again with the same data, port and options.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = spawn_server(self.directory.path(), self.port, &self.options);
    }

    /// Creates an empty database. Names are sequential, so the first databases of two new servers
    /// have the same name.
    pub fn create_database(&self) -> Database {
        let name = format!("site{:04}", self.database_count.fetch_add(1, Ordering::Relaxed));
        Database::connect_lazy(self.port, "mysql").execute(&format!("CREATE DATABASE {name}"));
        Database::connect_lazy(self.port, &name)
    }
}

impl Database {
    /// Creates an empty database on the shared MySQL server.
    pub fn create_mysql() -> Self {
        MysqlServer::get_shared().create_database()
    }

    /// Creates an empty MySQL database and an empty SQLite database.
    pub fn create_on_each_backend() -> [Self; 2] {
        [Self::create_mysql(), Self::create_sqlite()]
    }
}

/// Builds the `mariadbd` or `mysqld` command, with the options that every invocation needs.
fn build_server_command(data_directory: &Path) -> Command {
    let mut command = std::env::var_os("HOTLIST_TEST_MYSQLD")
        .map_or_else(|| find_program("mariadbd"), Command::new);
    // If the current user is not root, the server ignores `--user` and logs a warning.
    command
        .args(["--no-defaults", "--user=root"])
        .arg(format!("--datadir={}", data_directory.display()))
        .args(LOW_RESOURCE_OPTIONS);
    command
}

/// Spawns the server and waits until it executes statements.
fn spawn_server(directory: &Path, port: u16, options: &[String]) -> Process {
    let mut process = Process::spawn(
        build_server_command(&directory.join("data")).args(options),
        &directory.join("mysql.log"),
    );
    process.wait_until_ready("MySQL to start", || {
        Database::connect_lazy(port, "mysql").try_execute("DO 1").is_ok()
    });
    process
}

/// An initialized data directory that each new server copies. Initialization takes seconds, so the
/// result is cached in Cargo's target directory, keyed by the server version.
static DATA_DIRECTORY_TEMPLATE: LazyLock<PathBuf> = LazyLock::new(|| {
    let cache_directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let version = build_server_command(cache_directory).arg("--version").output().unwrap().stdout;
    let template =
        cache_directory.join(format!("mysql-{:x}", xxhash_rust::xxh3::xxh3_64(&version)));
    if !template.exists() {
        let staging_directory = tempfile::tempdir_in(cache_directory).unwrap();
        let output = if MysqlServer::is_mariadb() {
            let mut command = find_program("mariadb-install-db");
            command.args([
                "--no-defaults",
                "--auth-root-authentication-method=normal",
                "--skip-test-db",
            ]);
            command
                .arg(format!("--datadir={}", staging_directory.path().display()))
                .args(LOW_RESOURCE_OPTIONS)
                .output()
        } else {
            build_server_command(staging_directory.path()).arg("--initialize-insecure").output()
        };
        assert!(
            output.as_ref().unwrap().status.success(),
            "failed to initialize the data directory: {output:?}"
        );
        // `auto.cnf` contains MySQL's server UUID, and a replica rejects a source with the same
        // UUID.
        let _ = std::fs::remove_file(staging_directory.path().join("auto.cnf"));
        // The rename fails if another process has created an equivalent template in the meantime.
        let _ = std::fs::rename(staging_directory.path(), &template);
    }
    template
});
