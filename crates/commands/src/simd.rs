//! Runs plain loops with the widest vector instructions that this processor has.
//!
//! Invariant: a function that is compiled for a feature is called only once that feature is detected.
#![allow(unsafe_code)]

/// `work` is compiled once for each set of instructions, with whatever is inlined into it. So mark
/// it, and the functions that it calls, `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! try_with {
            ($($feature:tt),+) => {{
                $(#[target_feature(enable = $feature)])+
                fn run<R>(work: impl FnOnce() -> R) -> R {
                    work()
                }
                if $(is_x86_feature_detected!($feature))&&+ {
                    // SAFETY: the processor has each feature that `run` is compiled for.
                    return unsafe { run(work) };
                }
            }};
        }
        try_with!("avx512bw", "avx512vl", "avx512vbmi", "avx512vpopcntdq", "popcnt");
        try_with!("avx2", "popcnt");
    }
    work()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_result_is_that_of_the_plain_loop() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in 0..300 {
            let words: Vec<u64> = (0..len).map(|_| rng.u64(..)).collect();
            let ones = || words.iter().map(|word| word.count_ones()).sum::<u32>();
            assert_eq!(super::vectorised(ones), ones());
        }
    }
}
