//! A TCP proxy that injects network faults between a node and a server.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::{Condvar, Mutex};

use super::process::find_free_port;

/// Forwards connections from `port` to a server on loopback, and can disconnect or stall them.
pub struct FaultProxy {
    pub port: u16,
    /// The condition variable is notified on every state change.
    shared_state: Arc<(Mutex<ProxyState>, Condvar)>,
}

#[derive(Default)]
struct ProxyState {
    /// Whether new connections are closed as soon as they are accepted.
    is_disconnected: bool,
    /// Whether forwarding is paused, indexed by direction: 0 for requests, 1 for responses.
    is_stalled: [bool; 2],
    /// Set when the proxy is dropped, to stop its threads.
    is_shut_down: bool,
    /// Connections that were opened in an earlier generation forward no data.
    generation: u32,
    open_streams: Vec<std::sync::Weak<TcpStream>>,
}

impl FaultProxy {
    /// Listens on a free port and forwards each connection to `upstream_port`.
    pub fn start(upstream_port: u16) -> Self {
        let port = find_free_port();
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let proxy = Self { port, shared_state: Arc::default() };
        let shared_state = proxy.shared_state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared_state.0.lock();
                if state.is_shut_down {
                    return;
                }
                let server = (!state.is_disconnected)
                    .then(|| TcpStream::connect(("127.0.0.1", upstream_port)).ok());
                let Some(server) = server.flatten() else { continue };
                let streams = [Arc::new(client), Arc::new(server)];
                state.open_streams.retain(|stream| stream.strong_count() > 0);
                state.open_streams.extend(streams.iter().map(Arc::downgrade));
                for direction in [0, 1] {
                    let (streams, shared_state) = (streams.clone(), shared_state.clone());
                    thread::spawn(move || {
                        forward_bytes(
                            &streams[direction],
                            &streams[1 - direction],
                            direction,
                            &shared_state,
                        )
                    });
                }
            }
        });
        proxy
    }

    /// Closes all open connections, and closes each new one until [`Self::restore`] is called.
    pub fn disconnect(&self) {
        self.update_state(|state| {
            state.is_disconnected = true;
            state.open_streams.drain(..).filter_map(|stream| stream.upgrade()).for_each(|stream| {
                let _ = stream.shutdown(Shutdown::Both);
            });
        });
    }

    /// Keeps connections open but forwards no data until [`Self::restore`] is called.
    pub fn stall(&self) {
        self.update_state(|state| state.is_stalled = [true, true]);
    }

    /// Forwards requests, but delays their responses until [`Self::restore`] is called.
    pub fn delay_responses(&self) {
        self.update_state(|state| state.is_stalled = [false, true]);
    }

    /// Permanently stops forwarding on the open connections without closing them, as a firewall
    /// does after it expires their state. New connections are unaffected.
    pub fn blackhole_connections(&self) {
        self.update_state(|state| state.generation += 1);
    }

    /// Accepts connections and forwards data again. Blackholed connections remain blackholed.
    pub fn restore(&self) {
        self.update_state(|state| {
            (state.is_disconnected, state.is_stalled) = (false, [false, false])
        });
    }

    /// Applies `update` under the lock, and wakes the forwarding threads.
    fn update_state(&self, update: impl FnOnce(&mut ProxyState)) {
        update(&mut self.shared_state.0.lock());
        self.shared_state.1.notify_all();
    }
}

impl Drop for FaultProxy {
    fn drop(&mut self) {
        self.disconnect();
        self.update_state(|state| (state.is_shut_down, state.is_stalled) = (true, [false, false]));
        // Unblock the accept loop, so that it sees `is_shut_down`.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// Copies bytes from `source` to `destination` until either is closed. Blocks while `direction` is
/// stalled or the connection is blackholed.
fn forward_bytes(
    mut source: &TcpStream,
    mut destination: &TcpStream,
    direction: usize,
    (state, state_changed): &(Mutex<ProxyState>, Condvar),
) {
    let _ = destination.set_nodelay(true);
    let (mut buffer, generation) = (vec![0; 64 * 1024], state.lock().generation);
    loop {
        let byte_count = source.read(&mut buffer).unwrap_or(0);
        state_changed.wait_while(&mut state.lock(), |state| {
            state.is_stalled[direction] || (state.generation != generation && !state.is_shut_down)
        });
        if byte_count == 0 || destination.write_all(&buffer[..byte_count]).is_err() {
            let _ = destination.shutdown(Shutdown::Both);
            return;
        }
    }
}
