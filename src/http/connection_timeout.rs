//! Timeouts for a client connection: for slow headers, for idleness, and for a blocked write.
//!
//! hyper has one timeout for the first two, and none for the third. Resetting a timer for each
//! request is also costly, so this one is moved to a later deadline only when it fires.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep_until};

const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the usual 60 s idle timeout of a load balancer, so that it closes the connection
/// first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(65);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// A TCP stream whose reads and writes fail with `TimedOut` when the client is too slow.
pub struct TimeoutStream {
    stream: TcpStream,
    request_in_flight: RequestInFlight,
    phase: Phase,
    /// When the last request began to arrive, or when the current write became blocked.
    phase_started_at: Instant,
    timer: Pin<Box<Sleep>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    ReceivingHeaders,
    Idle,
    WriteBlocked,
}

/// Set from a request's last header until the first write of its response. Reads have no timeout in
/// that time, because the client is waiting for the server.
#[derive(Clone, Default)]
pub struct RequestInFlight(Arc<AtomicBool>);

impl RequestInFlight {
    pub fn set(&self) {
        self.0.store(true, Relaxed);
    }
}

impl TimeoutStream {
    pub fn new(stream: TcpStream) -> (Self, RequestInFlight) {
        let (request_in_flight, phase_started_at) = (RequestInFlight::default(), Instant::now());
        let timer = Box::pin(sleep_until(phase_started_at + HEADER_TIMEOUT));
        (
            Self {
                stream,
                request_in_flight: request_in_flight.clone(),
                phase: Phase::ReceivingHeaders,
                phase_started_at,
                timer,
            },
            request_in_flight,
        )
    }

    fn set_phase(&mut self, phase: Phase) {
        if self.phase != phase {
            (self.phase, self.phase_started_at) = (phase, Instant::now());
        }
    }

    /// Writes `slices` with `sendmsg`. tokio would use `writev`, which is slower because it goes
    /// through the kernel's file layer.
    fn poll_send(&self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.stream.poll_write_ready(cx))?;
            let send = || SockRef::from(&self.stream).send_vectored(slices);
            match self.stream.try_io(Interest::WRITABLE, send) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                sent => return Poll::Ready(sent),
            }
        }
    }

    /// Returns a `TimedOut` error once the current phase's timeout has passed, and until then
    /// `Pending`.
    fn poll_timeout<T>(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        let deadline = self.phase_started_at
            + match self.phase {
                Phase::ReceivingHeaders => HEADER_TIMEOUT,
                Phase::Idle => IDLE_TIMEOUT,
                Phase::WriteBlocked => WRITE_TIMEOUT,
            };
        if deadline < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
        }
        loop {
            ready!(self.timer.as_mut().poll(cx));
            if self.timer.deadline() == deadline {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            self.timer.as_mut().reset(deadline);
        }
    }
}

impl AsyncRead for TimeoutStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.stream).poll_read(cx, buffer) {
            Poll::Pending if !self.request_in_flight.0.load(Relaxed) => self.poll_timeout(cx),
            Poll::Ready(read) if self.phase == Phase::Idle => {
                self.set_phase(Phase::ReceivingHeaders);
                Poll::Ready(read)
            }
            read => read,
        }
    }
}

impl AsyncWrite for TimeoutStream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Poll::Ready(written) = self.poll_send(cx, slices) else {
            self.set_phase(Phase::WriteBlocked);
            return self.poll_timeout(cx);
        };
        self.request_in_flight.0.store(false, Relaxed);
        self.phase = Phase::Idle;
        Poll::Ready(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
