//! Exponential backoff with jitter. Every delay before a retry comes from here.

use std::time::Duration;

use fastrand::Rng;

/// A sequence of retry delays that doubles from an initial delay up to a maximum.
#[derive(Debug, Clone)]
pub struct Backoff {
    initial_delay: Duration,
    max_delay: Duration,
    /// The next delay, before jitter.
    current_delay: Duration,
    rng: Rng,
}

impl Backoff {
    pub fn new(initial_delay: Duration, max_delay: Duration) -> Self {
        Self { initial_delay, max_delay, current_delay: initial_delay, rng: Rng::new() }
    }

    /// Returns the delay before the next attempt, and doubles the one after it.
    pub fn next_delay(&mut self) -> Duration {
        let delay = apply_jitter(self.current_delay, &mut self.rng);
        self.current_delay = self.max_delay.min(2 * self.current_delay);
        delay
    }

    /// Sleeps for [`Self::next_delay`].
    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    /// Restarts the sequence at the initial delay. Call it after a successful attempt.
    pub fn reset(&mut self) {
        self.current_delay = self.initial_delay;
    }
}

/// Sleeps for between half of `interval` and all of it. For periodic work, as opposed to retries.
pub async fn sleep_with_jitter(interval: Duration) {
    tokio::time::sleep(apply_jitter(interval, &mut Rng::new())).await;
}

/// Shortens `delay` by a random amount of up to half, so that nodes do not synchronize.
fn apply_jitter(delay: Duration, rng: &mut Rng) -> Duration {
    delay.mul_f64(0.5 + 0.5 * rng.f64())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::test_support::proptest_config;

    fn new_seeded_backoff(seed: u64) -> Backoff {
        let backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(1));
        Backoff { rng: fastrand::Rng::with_seed(seed), ..backoff }
    }

    proptest! {
        #![proptest_config(proptest_config(64))]

        #[test]
        fn delays_double_up_to_the_maximum_and_restart_after_reset(seed: u64) {
            let mut backoff = new_seeded_backoff(seed);
            for _ in 0..2 {
                for millis in [100, 200, 400, 800].into_iter().chain([1000; 100]) {
                    let upper_bound = Duration::from_millis(millis);
                    prop_assert!((upper_bound / 2..=upper_bound).contains(&backoff.next_delay()));
                }
                backoff.reset();
            }
        }
    }

    #[test]
    fn jitter_differs_between_instances() {
        assert_ne!(new_seeded_backoff(1).next_delay(), new_seeded_backoff(2).next_delay());
    }
}
