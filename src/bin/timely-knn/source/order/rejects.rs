//! What is said of an input's bad records.

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use super::bookmark::Bookmark;
use super::entry::Origin;
use super::settings::ReaderSettings;

/// An input that never ends is judged by its rejects once it has had this many.
const MANY_REJECTS: u64 = 1_000;

pub struct Rejects {
    settings: Arc<ReaderSettings>,
    /// That of the latest, until the user has been warned.
    last_reason: Option<String>,
    warned: bool,
}

#[derive(Serialize)]
struct Reject<'a> {
    file: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    partition: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    reason: &'a str,
    record: &'a str,
}

impl Rejects {
    pub fn new(settings: &Arc<ReaderSettings>) -> Self {
        Self { settings: Arc::clone(settings), last_reason: None, warned: false }
    }

    /// For the rejects file.
    pub fn line(&self, origin: Origin, reason: &str, record: &str) -> Result<String> {
        let ((file, line), is_topic) = (self.settings.locate(origin), self.settings.is_topic);
        let (partition, offset) = is_topic.then_some((origin.lane, origin.line)).unzip();
        let line = (!is_topic).then_some(line);
        Ok(serde_json::to_string(&Reject { file, partition, offset, line, reason, record })?)
    }

    pub fn note(&mut self, reason: String, counts: &Bookmark) {
        self.last_reason = Some(reason);
        if self.settings.live && counts.rejected >= MANY_REJECTS {
            self.warn_if_most(counts);
        }
    }

    pub fn warn_if_most(&mut self, &Bookmark { accepted, rejected, .. }: &Bookmark) {
        if let Some(reason) = self.last_reason.as_ref().filter(|_| rejected > accepted && !self.warned) {
            let (name, all) = (&self.settings.name, rejected + accepted);
            let warning = format!("most of {name} is rejected, {rejected} of {all} records. For the latest, {reason}");
            self.settings.console.warn(&warning);
            self.warned = true;
        }
    }
}
