//! An estimate of the database's clock, so that every node ranks at the same "now".

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::ranking::Millis;

/// Extrapolates the last reading of the database's clock with the local monotonic clock.
pub struct DatabaseClock {
    /// The database's time, and the instant at which that reading arrived.
    last_reading: Mutex<(Millis, Instant)>,
}

impl Default for DatabaseClock {
    fn default() -> Self {
        Self { last_reading: Mutex::new((0, Instant::now())) }
    }
}

impl DatabaseClock {
    /// Returns the estimate, which is never ahead of the database's real time.
    pub fn now(&self) -> Millis {
        let (time, received_at) = *self.last_reading.lock();
        time + received_at.elapsed().as_millis() as Millis
    }

    /// Replaces the estimate with `time`, which the database has just returned.
    pub fn set(&self, time: Millis) {
        *self.last_reading.lock() = (time, Instant::now());
    }

    /// Considers `time`, which the database read at some moment since `sent_at`. It replaces the
    /// estimate only if the two are inconsistent, so that a slow statement does not set it back.
    pub fn correct(&self, time: Millis, sent_at: Instant) {
        let max_lead = sent_at.elapsed().as_millis() as Millis + 1;
        if !(0..=max_lead).contains(&(self.now() - time)) {
            self.set(time);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_an_inconsistent_reading_replaces_the_estimate() {
        for (reading, expected) in [(10_000, 13_000), (13_500, 13_500), (5000, 5000)] {
            let (clock, sent_at) = (DatabaseClock::default(), Instant::now());
            clock.set(10_000);
            tokio::time::advance(Duration::from_secs(3)).await;
            clock.correct(reading, sent_at);
            assert_eq!(clock.now(), expected);
        }
    }
}
