//! Lists the queries a page at a time, so that the job goes on meanwhile.

use std::sync::Arc;

use bytes::Bytes;
use timely_knn::dynamic::Id;

use super::client::Client;
use super::refusal::Refusal;

const PAGE_BYTES: usize = 256 << 10;

/// The queries that stood when the listing started. Each is shown as it is when its page is written, unless it is gone.
pub struct Listing {
    client: Client,
    ids: Arc<[Id]>,
    done: usize,
}

impl Listing {
    pub async fn start(client: &Client) -> Result<Self, Refusal> {
        let mut ids = client.ask(|view| Ok(view.query_ids())).await?;
        let sorted = client.off_thread(move |_| {
            let is_text = |id: &Id| id.number().is_none();
            ids.sort_unstable_by(|(a, a_text), (b, b_text)| {
                (is_text(a), a.number(), a_text).cmp(&(is_text(b), b.number(), b_text))
            });
            Ok(ids.into_iter().map(|(id, _)| id).collect())
        });
        Ok(Self { ids: sorted.await?, client: client.clone(), done: 0 })
    }

    /// Lines of JSON, or `None` at the end.
    pub async fn next_page(&mut self) -> Result<Option<Bytes>, Refusal> {
        if self.done == self.ids.len() {
            return Ok(None);
        }
        let (ids, mut done) = (Arc::clone(&self.ids), self.done);
        let write = self.client.ask(move |view| {
            let mut page = String::new();
            while done < ids.len() && page.len() < PAGE_BYTES {
                view.definition(ids[done]).inspect(|definition| page.extend([definition.get(), "\n"]));
                done += 1;
            }
            Ok((view.shared.replies.hold(page.into_bytes())?, done))
        });
        write.await.map(|(page, done)| {
            self.done = done;
            Some(page)
        })
    }
}
