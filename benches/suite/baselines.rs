//! The servers that hotlist is compared with: nginx, Varnish and a plain axum service. Each is
//! pinned to one core and tuned for serving a list.

use std::path::Path;
use std::process::Command;

use axum::serve::ListenerExt;
use serde::{Deserialize, Serialize};

use crate::load::SERVER_CORE;
use crate::support::{HttpClient, Process, find_free_port, find_program, pin_to_core};

/// The argument that makes the benchmark binary call [`run_serializing_server`].
pub const SERIALIZER_FLAG: &str = "--serializer";

/// A running baseline server, with a client for its port.
pub struct BaselineServer {
    pub process: Process,
    pub client: HttpClient,
}

impl BaselineServer {
    /// Spawns `command` on the server core, and waits until it responds on `port`.
    fn start(command: &Command, port: u16, directory: &Path) -> Self {
        let mut process = Process::spawn(
            &mut pin_to_core(SERVER_CORE, command),
            &directory.join(format!("{port}.log")),
        );
        let client = HttpClient::new(port);
        process.wait_until_ready("the baseline server to start", || {
            client.send_request("GET", "/ranking", &[], "").is_ok()
        });
        Self { process, client }
    }

    /// Starts nginx to serve the files in `directory` and their `.gz` variants, with `Vary` and
    /// `Cache-Control` headers like hotlist's.
    pub fn start_nginx_static(directory: &Path, cache_control: &str, use_sendfile: bool) -> Self {
        let sendfile =
            if use_sendfile { "sendfile on; tcp_nopush on;" } else { "output_buffers 1 128k;" };
        let headers =
            format!("gzip_static on; gzip_vary on; add_header Cache-Control '{cache_control}';");
        Self::start_nginx(
            directory,
            "",
            &format!("root {}; {sendfile} {headers}", directory.display()),
        )
    }

    /// Starts nginx as a caching reverse proxy for `origin_port`.
    pub fn start_nginx_proxy_cache(directory: &Path, origin_port: u16) -> Self {
        let cache_directive =
            format!("proxy_cache_path {}/cache keys_zone=lists:1m;", directory.display());
        let proxy_directives = format!(
            "proxy_pass http://127.0.0.1:{origin_port}; proxy_http_version 1.1; proxy_cache lists; proxy_cache_lock on;"
        );
        Self::start_nginx(
            directory,
            &cache_directive,
            &format!("sendfile on; tcp_nopush on; location / {{ {proxy_directives} }}"),
        )
    }

    /// Starts nginx as a single process, with extra directives for its `http` and `server` blocks.
    fn start_nginx(directory: &Path, http_directives: &str, server_directives: &str) -> Self {
        let (port, path) = (find_free_port(), directory.display());
        let temp_path_directives = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {path}/temp;"));
        let config = format!(
            "daemon off; master_process off; user root; pid {path}/{port}.pid; error_log stderr;
             events {{ worker_connections 4096; }}
             http {{ access_log off; default_type application/json; keepalive_requests 1000000000;
                 open_file_cache max=100; open_file_cache_valid 1h; {} {http_directives}
                 server {{ listen 127.0.0.1:{port}; {server_directives} }} }}",
            temp_path_directives.concat()
        );
        let config_path = directory.join(format!("{port}.conf"));
        std::fs::write(&config_path, config).unwrap();
        Self::start(
            find_program("nginx").args(["-e", "stderr", "-c"]).arg(config_path),
            port,
            directory,
        )
    }

    /// Starts Varnish as a caching reverse proxy for `origin_port`.
    pub fn start_varnish(directory: &Path, origin_port: u16) -> Self {
        let port = find_free_port();
        let options = format!(
            "-F -j none -T none -a 127.0.0.1:{port} -b 127.0.0.1:{origin_port} -s malloc,64m -p thread_pools=1 -n"
        );
        Self::start(
            find_program("varnishd").args(options.split(' ')).arg(directory.join("varnish")),
            port,
            directory,
        )
    }

    /// Runs [`run_serializing_server`] in a child process, on the file `ranking` in `directory`.
    pub fn start_serializer(directory: &Path) -> Self {
        let (port, mut command) =
            (find_free_port(), Command::new(std::env::current_exe().unwrap()));
        Self::start(
            command.args([SERIALIZER_FLAG, &port.to_string()]).arg(directory.join("ranking")),
            port,
            directory,
        )
    }
}

/// Stops the server with SIGTERM, because SIGKILL would leave Varnish's child process running.
impl Drop for BaselineServer {
    fn drop(&mut self) {
        self.process.send_signal("TERM");
        self.process.wait_for_exit();
    }
}

/// The body of a `/ranking` response.
#[derive(Serialize, Deserialize)]
struct List {
    board: String,
    category: Option<String>,
    version: u64,
    generated_at: String,
    total: usize,
    items: Vec<Item>,
}

#[derive(Serialize, Deserialize)]
struct Item {
    rank: usize,
    id: String,
    title: String,
    r#abstract: String,
    published_at: String,
    categories: Vec<String>,
    likes: i64,
}

/// Serves the JSON list at `list_path` as a typical first implementation would: it keeps the list
/// in memory and serializes it for each request. Never returns.
pub fn run_serializing_server(port: u16, list_path: &str) {
    let list: &List =
        Box::leak(serde_json::from_slice(&std::fs::read(list_path).unwrap()).unwrap());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        let router = axum::Router::new()
            .route("/ranking", axum::routing::get(move || async move { axum::Json(list) }));
        axum::serve(listener.tap_io(|stream| stream.set_nodelay(true).unwrap()), router)
            .await
            .unwrap();
    });
}
