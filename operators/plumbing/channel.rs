//! Sends records to other workers. Timely compiles all its kinds of channel anew for each type of message, and the
//! operators have dozens of types. So every list of records travels in one type, an [`Envelope`].

use std::any::Any;
use std::cell::OnceCell;
use std::io::Write;
use std::rc::Rc;

use timely::bytes::arc::Bytes;
use timely::communication::{Pull, Push};
use timely::dataflow::channels::pact::{LogPuller, LogPusher, ParallelizationContract};
use timely::dataflow::channels::{ContainerBytes, Message};
use timely::logging::TimelyLogger;
use timely::progress::Timestamp;
use timely::worker::Worker;
use timely::{Accountable, ExchangeData};

/// Delivers each record to the worker whose number the function gives. It takes the place of timely's `Exchange`.
pub(crate) struct ToWorker<F>(pub F);

/// Delivers each `(worker, message)` to that worker. Sending one to several means sending several.
pub(crate) fn addressed<T: Timestamp, M: ExchangeData>() -> impl ParallelizationContract<T, Vec<(usize, M)>> {
    ToWorker(|(worker, _): &(usize, M)| *worker)
}

trait Records: Any + Send {
    fn count(&self) -> usize;
    fn encode(&self) -> Vec<u8>;
}

impl<D: ExchangeData> Records for Vec<D> {
    fn count(&self) -> usize {
        self.len()
    }

    fn encode(&self) -> Vec<u8> {
        bincode::serialize(self).expect("bincode carries what workers exchange")
    }
}

enum Envelope {
    /// The records are encoded only if they leave the process.
    Typed(Box<dyn Records>, OnceCell<Vec<u8>>),
    Received(Bytes),
}

impl Envelope {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Typed(records, encoded) => encoded.get_or_init(|| records.encode()),
            Self::Received(bytes) => bytes,
        }
    }

    fn open<D: ExchangeData>(self) -> Vec<D> {
        match self {
            Self::Typed(records, _) => *(records as Box<dyn Any>).downcast().expect("a channel has one type of record"),
            Self::Received(bytes) => bincode::deserialize(&bytes).expect("all processes run the same dataflow"),
        }
    }
}

impl Accountable for Envelope {
    fn record_count(&self) -> i64 {
        match self {
            Self::Typed(records, _) => records.count() as i64,
            Self::Received(bytes) => bincode::deserialize(bytes).expect("a list starts with its length"),
        }
    }
}

/// Timely wants a multiple of 8 bytes.
impl ContainerBytes for Envelope {
    fn from_bytes(bytes: Bytes) -> Self {
        Self::Received(bytes)
    }

    fn length_in_bytes(&self) -> usize {
        self.bytes().len().next_multiple_of(8)
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        let padding = &[0; 8][..self.length_in_bytes() - self.bytes().len()];
        writer.write_all(self.bytes()).and_then(|()| writer.write_all(padding)).expect("timely has made room");
    }
}

type Pushers<T> = Vec<LogPusher<Box<dyn Push<Message<T, Envelope>>>>>;
type Puller<T> = LogPuller<Box<dyn Pull<Message<T, Envelope>>>>;

pub(crate) struct Sender<T, F> {
    pushers: Pushers<T>,
    worker: F,
}

pub(crate) struct Receiver<T, D> {
    puller: Puller<T>,
    opened: Option<Message<T, Vec<D>>>,
}

fn allocate<T: Timestamp>(
    worker: &Worker,
    channel: usize,
    address: Rc<[usize]>,
    logger: Option<TimelyLogger>,
) -> (Pushers<T>, Puller<T>) {
    let (pushers, puller) = worker.allocate(channel, address);
    let logged = |(target, pusher)| LogPusher::new(pusher, worker.index(), target, channel, logger.clone());
    (pushers.into_iter().enumerate().map(logged).collect(), LogPuller::new(puller, worker.index(), channel, logger))
}

impl<T: Timestamp, D: ExchangeData, F: Fn(&D) -> usize + 'static> ParallelizationContract<T, Vec<D>> for ToWorker<F> {
    type Pusher = Sender<T, F>;
    type Puller = Receiver<T, D>;

    fn connect(
        self,
        worker: &Worker,
        channel: usize,
        address: Rc<[usize]>,
        logger: Option<TimelyLogger>,
    ) -> (Self::Pusher, Self::Puller) {
        let (pushers, puller) = allocate(worker, channel, address, logger);
        (Sender { pushers, worker: self.0 }, Receiver { puller, opened: None })
    }
}

impl<T: Timestamp, D: ExchangeData, F: Fn(&D) -> usize> Push<Message<T, Vec<D>>> for Sender<T, F> {
    fn push(&mut self, message: &mut Option<Message<T, Vec<D>>>) {
        let Some(Message { stamp, data: records, .. }) = message.take() else {
            return self.pushers.iter_mut().for_each(Push::done);
        };
        let workers = self.pushers.len();
        let mut send = |worker: usize, records: Vec<D>| {
            if !records.is_empty() {
                let envelope = Envelope::Typed(Box::new(records), OnceCell::new());
                self.pushers[worker].send(Message::new(stamp.clone(), envelope));
            }
        };
        let first = records.first().map_or(0, &self.worker);
        if workers == 1 || records.iter().all(|record| (self.worker)(record) == first) {
            return send(first, records);
        }
        let room = 9 * records.len() / (8 * workers);
        let mut lists: Vec<_> = (0..workers).map(|_| Vec::with_capacity(room)).collect();
        records.into_iter().for_each(|record| lists[(self.worker)(&record)].push(record));
        lists.into_iter().enumerate().for_each(|(worker, records)| send(worker, records));
    }
}

impl<T: Timestamp, D: ExchangeData> Pull<Message<T, Vec<D>>> for Receiver<T, D> {
    fn pull(&mut self) -> &mut Option<Message<T, Vec<D>>> {
        let open = |Message { stamp, data, from, seq }| Message { stamp, data: Envelope::open(data), from, seq };
        self.opened = self.puller.recv().map(open);
        &mut self.opened
    }
}
