//! Helpers shared by the unit tests.

use proptest::test_runner::{Config as ProptestConfig, RngAlgorithm, RngSeed};

/// Returns the configuration for a property test that runs `case_count` cases.
///
/// The seed is fixed, so every run tests the same cases and a failure reproduces without a
/// persistence file.
pub fn proptest_config(case_count: u32) -> ProptestConfig {
    ProptestConfig {
        cases: case_count,
        rng_seed: RngSeed::Fixed(1),
        // The default, ChaCha, is slow in unoptimized builds.
        rng_algorithm: RngAlgorithm::XorShift,
        failure_persistence: None,
        // The default of four iterations for each case is too few to shrink a large input.
        max_shrink_iters: 100_000,
        max_shrink_time: 30_000,
        ..ProptestConfig::default()
    }
}
