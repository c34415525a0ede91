//! The class that the Python half calls. It lets go of the interpreter's lock for every call.

use std::io::{BufReader, BufWriter, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyInt;
use timely_knn::Snapshot;

use crate::batch::{Asks, Batch, Labels, Role};
use crate::columns::{Column, Times};
use crate::driver::{Driver, exception};
use crate::file::File;
use crate::ids::IdBook;
use crate::places::HeldPlaces;
use crate::plan::{Layout, Settings};
use crate::report::{Answers, Changes, Points};
use crate::signals::Signals;
use crate::velocities::Velocities;
use crate::wants::Wants;

/// Each read or write takes the interpreter's lock.
const FILE_BUFFER: usize = 1 << 20;

/// Of the points and of the queries: whether their ids are texts, and the texts that their ids do not hold.
type Books = [(bool, Vec<String>); 2];

/// The bytes that were saved with an engine.
#[pyfunction]
pub fn read_extra(file: Py<PyAny>) -> PyResult<Vec<u8>> {
    Ok(Snapshot::open(File(file)).map_err(exception)?.extra().to_vec())
}

/// A running engine. The Python half keeps other threads out, and has checked the columns' lengths and the times.
#[pyclass(frozen, module = "timely_knn._native")]
pub struct Session {
    driver: Mutex<Option<Driver>>,
    process: u32,
    interrupted: AtomicBool,
}

impl Session {
    fn lock(&self) -> PyResult<MutexGuard<'_, Option<Driver>>> {
        self.driver.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => PyRuntimeError::new_err("the engine is in the middle of another call"),
            TryLockError::Poisoned(_) => PyRuntimeError::new_err("the engine failed in an earlier call"),
        })
    }

    fn with_driver<R>(&self, call: impl FnOnce(&mut Driver) -> PyResult<R>) -> PyResult<R> {
        call(self.lock()?.as_mut().ok_or_else(|| PyValueError::new_err("the engine is closed"))?)
    }

    fn run<R: Send>(&self, py: Python<'_>, call: impl FnOnce(&mut Driver) -> PyResult<R> + Send) -> PyResult<R> {
        self.with_driver(|driver| {
            driver.sent = 0;
            let result = py.detach(|| call(driver));
            let raised = driver.signals.end_call();
            self.interrupted.store(raised.is_some(), Ordering::Relaxed);
            let Some(raised) = raised else { return result };
            if driver.sent > 0 {
                raised.add_note(py, format!("The call's first {} rows take effect.", driver.sent))?;
            }
            Err(raised)
        })
    }
}

#[pymethods]
impl Session {
    #[new]
    #[pyo3(signature = (settings, length, saved=None))]
    fn new(
        py: Python<'_>,
        settings: Settings,
        length: Option<usize>,
        saved: Option<(Layout, Books, Py<PyAny>)>,
    ) -> PyResult<Self> {
        let signals = Arc::new(Signals::default());
        let driver = py.detach(|| {
            let layout = saved.as_ref().map_or(Layout { length, ..Layout::default() }, |(layout, ..)| *layout);
            let (books, mut file) =
                saved.map(|(_, books, file)| (books, BufReader::with_capacity(FILE_BUFFER, File(file)))).unzip();
            let snapshot =
                file.as_mut().map(|file| Snapshot::open(file as &mut dyn Read)).transpose().map_err(exception)?;
            let books = books.map(|books| books.map(|(are_texts, long)| IdBook::restored(are_texts, long)));
            Driver::start(settings, layout, snapshot.zip(books), Arc::clone(&signals))
        });
        let driver = Mutex::new(Some(signals.end_call().map_or(driver, Err)?));
        Ok(Self { driver, process: std::process::id(), interrupted: AtomicBool::new(false) })
    }

    /// Whether a signal ended the latest call, whose changes then come with the next.
    #[getter]
    fn interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    /// How many of the latest call's rows took effect.
    #[getter]
    fn sent(&self) -> PyResult<usize> {
        self.with_driver(|driver| Ok(driver.sent))
    }

    #[getter]
    fn time(&self) -> PyResult<Option<i64>> {
        self.with_driver(|driver| Ok(driver.time()))
    }

    #[getter]
    fn layout(&self) -> PyResult<Layout> {
        self.with_driver(|driver| Ok(driver.layout))
    }

    #[getter]
    fn books(&self) -> PyResult<Books> {
        self.with_driver(|driver| Ok([&driver.points, &driver.queries].map(|book| (book.are_texts, book.long_texts()))))
    }

    fn check_first_names(&self, names: Vec<String>) -> PyResult<()> {
        self.with_driver(|driver| driver.check_first_names(&names))
    }

    fn push(
        &self,
        ids: &Bound<'_, PyAny>,
        places: HeldPlaces,
        labels: Labels,
        velocities: Option<Velocities>,
        times: Times,
    ) -> PyResult<Changes> {
        let mut batch = Batch::new(Role::Points, ids, places.lend()?, labels, None)?;
        batch.velocities = velocities;
        self.run(ids.py(), |driver| driver.push(&batch, &times))
    }

    fn watch(
        &self,
        ids: &Bound<'_, PyAny>,
        places: HeldPlaces,
        labels: Labels,
        asks: Asks,
        times: Times,
    ) -> PyResult<Changes> {
        let batch = Batch::new(Role::Standing, ids, places.lend()?, labels, Some(asks))?;
        if times.0.len() <= 1 {
            batch.check_unique()?;
        }
        self.run(ids.py(), |driver| driver.watch(&batch, &times))
    }

    fn search(
        &self,
        py: Python<'_>,
        places: HeldPlaces,
        labels: Labels,
        asks: Asks,
        wants: Wants,
    ) -> PyResult<Answers> {
        let mut batch = Batch::new(Role::Searches, PyInt::new(py, 0).as_any(), places.lend()?, labels, Some(asks))?;
        batch.wants = wants;
        self.run(py, |driver| driver.search(&batch))
    }

    fn search_then_push(
        &self,
        ids: &Bound<'_, PyAny>,
        places: HeldPlaces,
        labels: Labels,
        asks: Asks,
        wants: Wants,
        times: Times,
    ) -> PyResult<(Answers, Changes)> {
        let mut batch = Batch::new(Role::Both, ids, places.lend()?, labels, Some(asks))?;
        batch.wants = wants;
        self.run(ids.py(), |driver| driver.search_then_push(&batch, &times))
    }

    fn finish_scores(&self, py: Python<'_>) -> PyResult<(Answers, Changes)> {
        self.run(py, Driver::finish_scores)
    }

    fn remove(&self, py: Python<'_>, ids: Column, of_queries: bool, times: Times) -> PyResult<Changes> {
        self.run(py, |driver| driver.remove(&ids, of_queries, &times))
    }

    fn advance(&self, py: Python<'_>, times: Times) -> PyResult<Changes> {
        self.remove(py, Column::Signed(Vec::new()), false, times)
    }

    fn resize(&self, py: Python<'_>, window: Option<i64>, last: Option<u64>) -> PyResult<Changes> {
        self.run(py, |driver| driver.resize(window, last))
    }

    fn count(&self, py: Python<'_>) -> PyResult<usize> {
        self.run(py, Driver::count)
    }

    fn points(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Points> {
        self.run(py, |driver| driver.live_points(&names))
    }

    fn first_unknown(&self, py: Python<'_>, ids: Column) -> PyResult<Option<usize>> {
        self.run(py, |driver| Ok(driver.first_unknown(&ids)))
    }

    fn answer(&self, py: Python<'_>, id: Column) -> PyResult<Option<Answers>> {
        self.run(py, |driver| driver.answer(&id))
    }

    fn save(&self, py: Python<'_>, file: Py<PyAny>, extra: &[u8]) -> PyResult<()> {
        self.run(py, |driver| driver.save(BufWriter::with_capacity(FILE_BUFFER, File(file)), extra))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let driver = self.lock()?.take();
        self.interrupted.store(false, Ordering::Relaxed);
        py.detach(|| drop(driver));
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // A forked process has none of the workers, and would wait for them for ever.
        if self.process != std::process::id() {
            std::mem::forget(std::mem::take(&mut self.driver));
        }
    }
}
