//! Ports for a test's own processes to listen on.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The system never picks one of these by itself, so nothing takes it before the test does.
pub fn free_address() -> String {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next =
        || format!("127.0.0.1:{}", 20_000 + (std::process::id() % 24 * 500 + TAKEN.fetch_add(1, Relaxed)) % 12_000);
    std::iter::repeat_with(next).take(12_000).find(|address| TcpListener::bind(address).is_ok()).unwrap()
}
