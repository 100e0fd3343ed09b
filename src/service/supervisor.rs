//! Owns background tasks: it starts them, restarts one that panics, and stops them.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::resilience::Backoff;
use crate::telemetry::ErrorLog;

const INITIAL_RESTART_DELAY: Duration = Duration::from_millis(250);
const MAX_RESTART_DELAY: Duration = Duration::from_secs(1);

pub struct Supervisor {
    error_log: Arc<ErrorLog>,
    /// In the order in which they were spawned.
    tasks: Vec<(CancellationToken, AbortOnDropHandle<()>)>,
}

impl Supervisor {
    pub fn new(error_log: &Arc<ErrorLog>) -> Self {
        Self { error_log: error_log.clone(), tasks: Vec::new() }
    }

    /// Spawns `run(task)`, which may be cancelled at any await. Does nothing if `task` is `None`.
    pub fn spawn<T, F>(
        &mut self,
        name: &'static str,
        task: impl Into<Option<Arc<T>>>,
        run: fn(Arc<T>) -> F,
    ) where
        T: Send + Sync + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        if let Some(task) = task.into() {
            self.spawn_graceful(name, task, move |task, stop| {
                stop.run_until_cancelled_owned(run(task)).map(drop)
            });
        }
    }

    /// Spawns `run(task, stop)`, which must return by itself soon after `stop` is cancelled.
    ///
    /// After a panic it is restarted, since the node can go on serving in the meantime.
    pub fn spawn_graceful<T, F>(
        &mut self,
        name: &'static str,
        task: Arc<T>,
        run: impl Fn(Arc<T>, CancellationToken) -> F + Send + 'static,
    ) where
        T: Send + Sync + 'static,
        F: Future<Output = ()> + Send,
    {
        let (stop, error_log) = (CancellationToken::new(), self.error_log.clone());
        let task_stop = stop.clone();
        let handle = tokio::spawn(async move {
            let mut backoff = Backoff::new(INITIAL_RESTART_DELAY, MAX_RESTART_DELAY);
            while AssertUnwindSafe(run(task.clone(), task_stop.clone()))
                .catch_unwind()
                .await
                .is_err()
            {
                error_log.warn(format!("the {name} task panicked, and is restarted"));
                backoff.wait().await;
            }
        });
        self.tasks.push((stop, AbortOnDropHandle::new(handle)));
    }

    /// Stops the tasks one at a time, in the order in which they were spawned. So a task can rely
    /// on those that were spawned after it, until it has stopped.
    pub async fn stop_gracefully(&mut self) {
        for (stop, handle) in self.tasks.drain(..) {
            stop.cancel();
            let _ = handle.await;
        }
    }

    /// Cancels every task at its current await, and waits until they have been dropped.
    pub async fn abort_all(&mut self) {
        self.tasks.iter().for_each(|(_, handle)| handle.abort());
        self.stop_gracefully().await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use parking_lot::Mutex;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn task_is_restarted_after_each_panic() {
        let (error_log, start_count) = (Arc::default(), Arc::new(AtomicUsize::new(0)));
        let mut supervisor = Supervisor::new(&error_log);
        supervisor.spawn("test", start_count.clone(), |start_count: Arc<AtomicUsize>| async move {
            assert!(start_count.fetch_add(1, SeqCst) >= 2, "an intentional panic");
        });
        tokio::time::sleep(10 * MAX_RESTART_DELAY).await;
        assert_eq!(start_count.load(SeqCst), 3);
        assert!(error_log.last_error().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn tasks_stop_in_the_order_in_which_they_were_spawned() {
        let (mut supervisor, stopped) =
            (Supervisor::new(&Arc::default()), Arc::new(Mutex::new(vec![])));
        for seconds_to_stop in [3, 1, 2] {
            supervisor.spawn_graceful("test", stopped.clone(), move |stopped, stop| async move {
                stop.cancelled().await;
                tokio::time::sleep(Duration::from_secs(seconds_to_stop)).await;
                stopped.lock().push(seconds_to_stop);
            });
        }
        supervisor.stop_gracefully().await;
        assert_eq!(*stopped.lock(), [3, 1, 2]);
    }
}
