//! Gathers the points on worker 0, which builds the tree and deals it.

use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use crate::batch::Archive;
use crate::dealt_tree::{self, Share};
use crate::operators::Time;
use crate::operators::plumbing::{Log, Stateless, addressed, send, wake_only_with_work};
use crate::operators::window::Deltas;
use crate::plan::Settings;
use crate::{Key, Stage, Supersteps};

/// Sends each worker its share when the input has closed, but at the least time, so that every query waits for it.
pub(super) fn deal<'s, T: Time, K: Key, G: Key>(
    deltas: Deltas<'s, T, K, G>,
    settings: Arc<Settings>,
    supersteps: Supersteps,
) -> StreamVec<'s, T, (usize, Share<K, G>)> {
    let scope = deltas.scope();
    let (here, workers) = (scope.index(), scope.peers());
    let deltas = deltas.map(move |timed| (0, (here, timed.delta)));
    let mut builder = OperatorBuilder::new("DealTree".into(), scope);
    let mut input = builder.new_input(deltas, addressed());
    let (mut output, shares) = builder.new_output();
    let log = Log::new(scope, &builder, Stage::QueryIndex);
    wake_only_with_work(&mut builder);

    // One for each sender, whose deltas arrive in the order of their times.
    let mut archives: Vec<Archive<K, G>> = (0..workers).map(|_| Archive::default()).collect();
    builder.build(|mut capabilities| {
        let mut start = capabilities.pop().filter(|_| here == 0);
        move |frontiers| {
            input.for_each(|_, deltas| deltas.drain(..).for_each(|(_, (from, delta))| archives[from].apply(&delta)));
            if let Some(start) = start.take_if(|_| frontiers[0].is_empty()) {
                log.timed(|counts| {
                    let archives = std::mem::take(&mut archives);
                    let points: Vec<_> = archives
                        .iter()
                        .flat_map(|archive| archive.iter_from(0))
                        .map(|(entry, row, _)| (entry, row))
                        .collect();
                    counts.index_updates = points.len() as u64;
                    let shares = dealt_tree::deal(points, &settings, supersteps, workers, &mut counts.distances);
                    let shares: Vec<_> = shares.into_iter().enumerate().collect();
                    (counts.pairs, counts.bytes) = (counts.distances, log.bytes(&shares));
                    send(&mut output, &start, shares);
                });
            }
        }
    });
    shares
}
