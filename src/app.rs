//! One running node: its listeners, its signals, and its current [`Service`].

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arc_swap::ArcSwap;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::cluster::EventPublisher;
use crate::config::Config;
use crate::http::{self, AppState, ReloadRequest, SharedState};
use crate::service::Service;
use crate::source::SourceError;
use crate::telemetry::Logs;

/// Owns everything that outlives a reload.
pub struct App {
    /// The address that the public listener is bound to.
    pub public_address: SocketAddr,
    /// The file that a reload reads. The demo has none.
    config_path: Option<PathBuf>,
    logs: Logs,
    service: Service,
    route_state: SharedState,
    reload_requests: mpsc::Receiver<ReloadRequest>,
    hangup_signal: Signal,
    /// The listeners and the signal handler. Each ends once `shutdown` is cancelled.
    tasks: JoinSet<()>,
    shutdown: CancellationToken,
}

impl App {
    /// Binds the listeners, starts the service for `config`, and begins to accept connections.
    pub async fn start(config: Config, config_path: Option<PathBuf>, logs: Logs) -> Result<Self> {
        logs.set_json_format(config.json_logs);
        let shutdown = CancellationToken::new();
        let mut tasks = JoinSet::new();
        tasks.spawn(cancel_on_signal(shutdown.clone())?);
        let hangup_signal = signal(SignalKind::hangup())?;

        let bind = |setting, address| {
            http::bind(address).with_context(|| format!("{setting}: cannot listen on {address}"))
        };
        let public_listener = bind("http.listen", config.listen)?;
        let admin_listener =
            config.admin_listen.map(|address| bind("admin.listen", address)).transpose()?;
        let public_address = public_listener.local_addr()?;

        let service = Service::start(config).await?;
        let route_state = Arc::new(ArcSwap::from_pointee(AppState::new(&service)));
        let (reload_sender, reload_requests) = mpsc::channel(1);
        if let Some(listener) = admin_listener {
            tracing::info!("admin routes on http://{}", listener.local_addr()?);
            tasks.spawn(http::serve_admin(
                listener,
                route_state.clone(),
                reload_sender,
                shutdown.clone(),
            ));
        }
        tracing::info!("listening on http://{public_address}");
        tasks.spawn(http::serve_public(public_listener, route_state.clone(), shutdown.clone()));
        Ok(Self {
            public_address,
            config_path,
            logs,
            service,
            route_state,
            reload_requests,
            hangup_signal,
            tasks,
            shutdown,
        })
    }

    /// Returns the event publisher of the current service.
    pub fn get_event_publisher(&self) -> EventPublisher {
        self.service.events.clone()
    }

    /// Serves until SIGTERM or SIGINT, and then shuts down. Fails if the database reports a
    /// permanent error while the node has no lists.
    pub async fn run(mut self) -> Result<()> {
        let result = self.handle_reloads().await;
        self.shutdown.cancel();
        drop(self.reload_requests);
        self.tasks.join_all().await;
        self.service.shut_down().await;
        result
    }

    /// Reloads on each SIGHUP and `POST /reload`, until shutdown or a fatal error.
    async fn handle_reloads(&mut self) -> Result<()> {
        loop {
            let request = tokio::select! {
                biased;
                () = self.shutdown.cancelled() => return Ok(()),
                error = self.service.wait_for_fatal_error(SourceError::is_permanent) => {
                    return Err(error).context(self.service.config.database.to_string());
                }
                _ = self.hangup_signal.recv() => None,
                Some(request) = self.reload_requests.recv() => Some(request),
            };
            let result = self.reload_config().await.map_err(|error| format!("{error:#}"));
            match &result {
                Ok(()) => tracing::info!("reloaded the config"),
                Err(_) if self.shutdown.is_cancelled() => return Ok(()),
                Err(reason) => {
                    let message = format!("the reload failed, so the old config stays: {reason}");
                    tracing::error!("{message}");
                    self.service.error_log.record(&message);
                }
            }
            if let Some(request) = request {
                let _ = request.send(result);
            }
        }
    }

    async fn reload_config(&mut self) -> Result<()> {
        let config = Config::load(self.config_path.as_ref().context("there is no config file")?)?;
        let Config { listen, admin_listen, .. } = *self.service.config;
        ensure!(config.listen == listen, "http.listen: changes only with a restart");
        ensure!(config.admin_listen == admin_listen, "admin.listen: changes only with a restart");
        let switch_routes = |service: &Service| {
            self.route_state.store(Arc::new(AppState::new(service)));
            self.logs.set_json_format(service.config.json_logs);
        };
        self.service.reload(config, &self.shutdown, switch_routes).await
    }
}

/// Returns a future that cancels `shutdown` on SIGTERM or SIGINT. The handlers are installed by
/// this call, so that a signal during startup also causes a clean shutdown.
fn cancel_on_signal(shutdown: CancellationToken) -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = shutdown.cancelled() => return,
        }
        tracing::info!("stopping");
        shutdown.cancel();
    })
}
