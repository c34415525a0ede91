//! From arrival time to event time.

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::progress::Antichain;

use super::Time;
use super::plumbing::{send, time_of};

/// Extension trait for streams whose records carry their own, disorderly, times.
pub trait Reorder<'s, T: Time, D> {
    /// Moves each record to the time that `stamp` gives it, and returns those records and the late ones.
    ///
    /// The input's time is a clock, such as the latest stamp seen. `watermark` turns a clock reading into the earliest
    /// stamp still accepted, and must never fall as the clock rises. A record stamped before the watermark of its own
    /// message is late, and keeps that message's time. The output's frontier is the watermark of the input's.
    ///
    /// Nothing is buffered here: the operators downstream wait for their frontiers.
    ///
    /// ```
    /// use timely_knn::Reorder;
    /// use timely_knn::timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely_knn::timely::dataflow::operators::Input;
    ///
    /// let (on_time, late) = timely_knn::timely::execute_directly(|worker| {
    ///     let (mut input, captured) = worker.dataflow::<u64, _, _>(|scope| {
    ///         let (input, stamps) = scope.new_input::<Vec<u64>>();
    ///         let (on_time, late) = stamps.reorder(|&stamp| stamp, |clock| clock.saturating_sub(5));
    ///         (input, (on_time.capture(), late.capture()))
    ///     });
    ///     input.advance_to(20);
    ///     input.send_batch(&mut vec![20, 15, 14]);
    ///     captured
    /// });
    /// assert_eq!(on_time.extract(), [(15, vec![15]), (20, vec![20])]);
    /// assert_eq!(late.extract(), [(20, vec![14])]);
    /// ```
    fn reorder(
        self,
        stamp: impl Fn(&D) -> T + 'static,
        watermark: impl Fn(&T) -> T + 'static,
    ) -> (StreamVec<'s, T, D>, StreamVec<'s, T, D>);
}

impl<'s, T: Time, D: 'static> Reorder<'s, T, D> for StreamVec<'s, T, D> {
    fn reorder(self, stamp: impl Fn(&D) -> T + 'static, watermark: impl Fn(&T) -> T + 'static) -> (Self, Self) {
        let mut builder = OperatorBuilder::new("Reorder".into(), self.scope());
        let mut input = builder.new_input(self, Pipeline);
        // Records may move back in time, so this output follows a capability and not the input.
        let (mut on_time_out, on_time) = builder.new_output_connection(None::<(usize, Antichain<T::Summary>)>);
        let (mut late_out, late) = builder.new_output();
        builder.build(|capabilities| {
            let mut held = capabilities.into_iter().next();
            move |frontiers| {
                input.for_each(|message, records| {
                    let held = held.as_ref().expect("the input is open");
                    let earliest = watermark(time_of(&message)).max(held.time().clone());
                    send(&mut late_out, &message, records.extract_if(.., |record| stamp(record) < earliest).collect());
                    records.sort_by_cached_key(&stamp);
                    while let Some(time) = records.last().map(&stamp) {
                        let first =
                            records.iter().rposition(|record| stamp(record) != time).map_or(0, |before| before + 1);
                        send(&mut on_time_out, &held.delayed(&time), records.split_off(first));
                    }
                });
                match (frontiers[0].frontier().first(), &mut held) {
                    (Some(clock), Some(held)) => held.downgrade(&watermark(clock).max(held.time().clone())),
                    _ => held = None,
                }
            }
        });
        (on_time, late)
    }
}
