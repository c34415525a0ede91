//! The token that only reads, and pages of other origins. `tests/map` has both in a browser.

use super::client::Server;
use crate::harness::Folder;

#[test]
fn the_reading_token_writes_nothing_and_only_it_may_be_in_an_address() {
    let folder = Folder::new();
    let server = Server::start(&folder, "TIMELY_KNN_TOKEN=writer TIMELY_KNN_READ_TOKEN=reader serve");
    let status = |request: &str| server.send(request, r#"{"lat":1,"lon":1}"#).status;
    for (request, as_reader) in
        [("PUT /queries/q", 403), ("POST /search", 200), ("GET /queries", 200), ("DELETE /queries/q", 403)]
    {
        assert_eq!(status(&format!("{request}\nAuthorization: Bearer reader")), as_reader, "{request}");
        assert_eq!(status(&format!("{request}?access_token=reader")), as_reader, "{request}");
        assert_eq!(status(&format!("{request}?access_token=writer")), 401, "{request}");
        assert_eq!(status(&format!("{request}\nAuthorization: Bearer writer")), 200, "{request}");
    }
    folder.refuses("TIMELY_KNN_TOKEN=same TIMELY_KNN_READ_TOKEN=same serve --in-memory", &["must differ"]);
}

#[test]
fn only_the_named_origins_are_allowed() {
    let folder = Folder::new();
    let server = Server::start(&folder, "serve --allow-origin HTTPS://Dash.test:443/");
    for (origin, is_allowed) in
        [("https://dash.test", true), ("http://dash.test", false), ("https://dash.test.other.test", false)]
    {
        for request in ["GET /queries", "OPTIONS /queries\nAccess-Control-Request-Method: POST"] {
            let reply = server.send(&format!("{request}\nOrigin: {origin}"), "");
            assert_eq!(reply.head.contains(&format!("access-control-allow-origin: {origin}\r")), is_allowed);
            assert_eq!(reply.status, if is_allowed { 200 } else { 403 });
        }
    }
    for origin in ["*", "dash.test", "https://dash.test/app"] {
        folder.refuses(&format!("serve --in-memory --allow-origin {origin}"), &["one site"]);
    }
}
