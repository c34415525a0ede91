//! The optional threads that a scan, a tree build or a merge may be spread over.

use crate::ConfigError;

#[derive(Clone, Default)]
pub(crate) struct Pool {
    #[cfg(feature = "rayon")]
    threads: Option<std::sync::Arc<rayon::ThreadPool>>,
}

impl Pool {
    pub fn new(threads: usize) -> Result<Self, ConfigError> {
        match threads {
            0 | 4097.. => Err(ConfigError::Threads(format!("{threads} is not from 1 to 4096"))),
            #[cfg(feature = "rayon")]
            2.. => match rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
                Ok(pool) => Ok(Self { threads: Some(pool.into()) }),
                Err(error) => Err(ConfigError::Threads(error.to_string())),
            },
            _ => Ok(Self::default()),
        }
    }

    #[cfg(feature = "vulkan")]
    pub fn threads(&self) -> usize {
        #[cfg(feature = "rayon")]
        if let Some(pool) = &self.threads {
            return pool.current_num_threads();
        }
        1
    }

    /// A stable sort, which is quick on runs that are sorted already.
    pub fn sort_by<V: Send>(&self, items: &mut [V], compare: impl Fn(&V, &V) -> std::cmp::Ordering + Send + Sync) {
        #[cfg(feature = "rayon")]
        if let Some(pool) = self.threads.as_ref().filter(|_| items.len() > 16_384) {
            return pool.install(|| rayon::slice::ParallelSliceMut::par_sort_by(items, compare));
        }
        items.sort_by(compare);
    }

    /// The length of the parts that [`sum`](Self::sum) cuts this many items into.
    pub fn part(&self, items: usize, least: usize) -> usize {
        #[cfg(feature = "rayon")]
        let items = self.threads.as_ref().map_or(items, |pool| items.div_ceil(2 * pool.current_num_threads()));
        items.max(least).max(1)
    }

    /// Calls `work` on parts of `items`, none shorter than `least` but the last, and adds up the results.
    pub fn sum<V: Send>(&self, items: &mut [V], least: usize, work: impl Fn(&mut [V]) -> u64 + Send + Sync) -> u64 {
        #[cfg(feature = "rayon")]
        if let Some(pool) = self.threads.as_ref().filter(|_| items.len() > least) {
            use rayon::prelude::*;
            let part = self.part(items.len(), least);
            return pool.install(|| items.par_chunks_mut(part).map(work).sum());
        }
        let _ = least;
        work(items)
    }
}
