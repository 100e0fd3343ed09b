//! Process-level helpers for every layer: threads for CPU-bound work, the wall clock, and sleeps.

use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::Instant;

/// At this niceness, a thread gets about a tenth of a core that request handling saturates.
const LOW_PRIORITY_NICENESS: i32 = 10;

/// Runs the long-lived `future` on a new thread, so that its CPU time between awaits does not
/// delay requests. Dropping the returned future cancels `future` at its next await.
///
/// The thread is not pooled, because the allocator returns a thread's memory to the operating
/// system only when the thread ends.
pub fn run_on_thread<T: Send + 'static>(
    future: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> {
    run_with_spawner(Box::pin(future), |job| drop(std::thread::spawn(job)))
}

/// Like [`run_on_thread`], but for a short `future`: it borrows a thread from tokio's blocking
/// pool.
pub fn run_on_pooled_thread<T: Send + 'static>(
    future: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> {
    run_with_spawner(Box::pin(future), |job| drop(spawn_blocking(job)))
}

/// Like [`run_on_thread`], but on Linux the thread has a lower scheduling priority than requests.
pub fn run_at_low_priority<T: Send + 'static>(
    future: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> {
    run_with_spawner(Box::pin(future), |job| {
        std::thread::spawn(|| {
            // On other systems, `nice` applies to the whole process.
            if cfg!(target_os = "linux") {
                let _ = rustix::process::nice(LOW_PRIORITY_NICENESS);
            }
            job();
        });
    })
}

/// Drives `future` on the thread that `spawn` provides, until it completes or the caller is
/// dropped. It is boxed, or each async wrapper would hold copies of it, which can overflow the
/// stack.
async fn run_with_spawner<T: Send + 'static>(
    future: BoxFuture<'static, T>,
    spawn: impl FnOnce(Box<dyn FnOnce() + Send>),
) -> T {
    let (mut sender, receiver) = oneshot::channel();
    let runtime = Handle::current();
    spawn(Box::new(move || {
        runtime.block_on(async {
            let output = tokio::select! {
                biased;
                () = sender.closed() => return,
                output = future => output,
            };
            let _ = sender.send(output);
        });
    }));
    receiver.await.expect("a future on a background thread panicked")
}

/// Runs a short CPU-bound function on tokio's blocking pool. At most [`cpu_count`] run at once,
/// since more would not finish sooner and each holds its memory while it runs.
pub async fn run_blocking<T: Send + 'static>(function: impl FnOnce() -> T + Send + 'static) -> T {
    static CPU_PERMITS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cpu_count()));
    let permit = CPU_PERMITS.acquire().await;
    let joined = spawn_blocking(move || (function(), drop(permit))).await;
    joined.expect("a function on the blocking pool panicked").0
}

/// The number of CPUs that this process may use.
pub fn cpu_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// This node's wall clock, in milliseconds since the Unix epoch. Ranking uses the database's clock.
pub fn unix_time_millis() -> i64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

/// Sleeps until `deadline`. If it is `None`, never completes.
pub async fn sleep_until_optional(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn dropping_the_caller_cancels_the_future_on_its_thread() {
        let (started_sender, started) = oneshot::channel();
        let (guard, guard_dropped) = oneshot::channel::<()>();
        let caller = tokio::spawn(run_on_pooled_thread(async move {
            let _guard = guard;
            started_sender.send(()).unwrap();
            std::future::pending::<()>().await;
        }));
        started.await.unwrap();
        caller.abort();
        assert!(guard_dropped.await.is_err());
    }
}
