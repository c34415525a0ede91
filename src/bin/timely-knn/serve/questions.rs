//! The questions that wait for the driver's next round.

use std::sync::Mutex;
use std::thread::{self, Thread};

use super::locks::lock;
use super::refusal::Refusal;
use super::view::View;

pub type Question = Box<dyn FnOnce(&mut View) + Send>;

pub struct Questions {
    /// `None` once the driver has stopped.
    waiting: Mutex<Option<Vec<Question>>>,
    driver: Thread,
}

impl Questions {
    /// The calling thread is the driver's.
    pub fn new() -> Self {
        Self { waiting: Mutex::new(Some(Vec::new())), driver: thread::current() }
    }

    pub fn push(&self, question: Question) -> Result<(), Refusal> {
        lock(&self.waiting).as_mut().ok_or_else(Refusal::stopping)?.push(question);
        self.driver.unpark();
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.waiting).as_ref().is_none_or(Vec::is_empty)
    }

    pub fn take(&self) -> Vec<Question> {
        lock(&self.waiting).as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn close(&self) {
        lock(&self.waiting).take();
    }
}
