//! The attributes that a search gives back with its neighbours.

use pyo3::prelude::*;
use timely_knn::dynamic::Job;

/// The names of the means, of the votes and of those that are kept. A call's are some of its job's, which only grow.
#[derive(Clone, Default, PartialEq, Eq, FromPyObject)]
pub struct Wants(pub Vec<String>, pub Vec<String>, pub Vec<String>);

impl Wants {
    pub fn of(job: &Job) -> Self {
        Self(job.means.clone(), job.votes.clone(), job.keep.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty() && self.1.is_empty() && self.2.is_empty()
    }

    fn lists(&self) -> [&Vec<String>; 3] {
        [&self.0, &self.1, &self.2]
    }

    pub fn are_in(&self, job: &Job) -> bool {
        let held = [&job.means, &job.votes, &job.keep];
        self.lists().into_iter().zip(held).all(|(names, held)| names.iter().all(|name| held.contains(name)))
    }

    pub fn add_to(&self, job: &mut Job) {
        for (names, held) in self.lists().into_iter().zip([&mut job.means, &mut job.votes, &mut job.keep]) {
            names.iter().for_each(|name| held.extend((!held.contains(name)).then(|| name.clone())));
        }
    }

    /// Among a point's values: the places of the means' numbers, of the votes' texts, and of the kept texts.
    pub fn places_in(&self, job: &Job) -> [Vec<usize>; 3] {
        let places = |names: &[String], held: &[String], first: usize| {
            names.iter().filter_map(|name| Some(first + held.iter().position(|other| other == name)?)).collect()
        };
        [places(&self.0, &job.means, 0), places(&self.1, &job.votes, 0), places(&self.2, &job.keep, job.votes.len())]
    }
}
