//! Operators that turn each message into one message. Timely's own of these names sort their input by time and cut
//! their output into small pieces, which costs both time and code.

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::InputCapability;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::{Time, ignore_frontiers, send};

pub(crate) trait Stateless<'s, T: Time, D: 'static>: Sized {
    fn map_messages<R: 'static>(
        self,
        name: &str,
        logic: impl FnMut(&InputCapability<T>, Vec<D>) -> Vec<R> + 'static,
    ) -> StreamVec<'s, T, R>;

    fn map<R: 'static>(self, mut logic: impl FnMut(D) -> R + 'static) -> StreamVec<'s, T, R> {
        self.map_messages("Map", move |_, records| records.into_iter().map(&mut logic).collect())
    }

    fn flat_map<I: IntoIterator<Item: 'static>>(
        self,
        mut logic: impl FnMut(D) -> I + 'static,
    ) -> StreamVec<'s, T, I::Item> {
        self.map_messages("FlatMap", move |_, records| records.into_iter().flat_map(&mut logic).collect())
    }

    fn map_in_place(self, mut logic: impl FnMut(&mut D) + 'static) -> StreamVec<'s, T, D> {
        self.map_messages("MapInPlace", move |_, mut records| {
            records.iter_mut().for_each(&mut logic);
            records
        })
    }

    fn filter(self, keep: impl Fn(&D) -> bool + 'static) -> StreamVec<'s, T, D> {
        self.map_messages("Filter", move |_, mut records| {
            records.retain(&keep);
            records
        })
    }

    /// A copy of each record for each worker, to be [`addressed`](super::addressed).
    fn for_all(self) -> StreamVec<'s, T, (usize, D)>
    where
        D: Clone;
}

impl<'s, T: Time, D: 'static> Stateless<'s, T, D> for StreamVec<'s, T, D> {
    fn map_messages<R: 'static>(
        self,
        name: &str,
        mut logic: impl FnMut(&InputCapability<T>, Vec<D>) -> Vec<R> + 'static,
    ) -> StreamVec<'s, T, R> {
        let mut builder = OperatorBuilder::new(name.into(), self.scope());
        let mut input = builder.new_input(self, Pipeline);
        let (mut output, stream) = builder.new_output();
        ignore_frontiers(&mut builder);
        builder.build(|_| {
            move |_| {
                input.for_each(|message, records| send(&mut output, &message, logic(&message, std::mem::take(records))))
            }
        });
        stream
    }

    fn for_all(self) -> StreamVec<'s, T, (usize, D)>
    where
        D: Clone,
    {
        let workers = self.scope().peers();
        self.flat_map(move |record| std::iter::repeat_n(record, workers).enumerate())
    }
}
