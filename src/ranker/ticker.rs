//! Fires the ticks of `ranking.schedule`.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::Notify;
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

use crate::config::Schedule;

pub struct Ticker {
    /// Notified at each tick. Ticks that are not awaited in time merge into one.
    pub tick: Arc<Notify>,
    scheduler: JobScheduler,
}

impl Ticker {
    /// Starts to notify `tick` according to `schedule`.
    pub async fn start(schedule: &Schedule, tick: Arc<Notify>) -> Result<Arc<Self>> {
        let start_scheduler = async {
            let scheduler = JobScheduler::new().await?;
            for pattern in &schedule.patterns {
                let tick = tick.clone();
                scheduler.add(Job::new(pattern, move |_, _| tick.notify_one())?).await?;
            }
            scheduler.start().await?;
            Ok::<_, JobSchedulerError>(scheduler)
        };
        let scheduler = start_scheduler.await.context("ranking.schedule")?;
        Ok(Arc::new(Self { tick, scheduler }))
    }

    /// Stops the ticker, unless it has been handed over, so that there is another reference to it.
    pub async fn stop_if_unshared(self: &mut Arc<Self>) {
        if let Some(ticker) = Arc::get_mut(self) {
            let _ = ticker.scheduler.shutdown().await;
        }
    }
}
