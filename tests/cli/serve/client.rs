//! A server on a free port, and as much of HTTP as the tests need.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::harness::{Folder, PATIENCE, Running};

pub struct Server {
    pub process: Running,
    pub address: String,
}

pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub head: String,
    body: BufReader<TcpStream>,
}

pub struct Event {
    pub name: String,
    pub id: String,
    pub rows: Vec<Value>,
}

impl Server {
    pub fn start(folder: &Folder, line: &str) -> Self {
        Self::try_start(folder, line).expect("a server that listens")
    }

    pub fn try_start(folder: &Folder, line: &str) -> Option<Self> {
        let listen = if line.contains("--listen") { "" } else { "--listen 127.0.0.1:0" };
        let process = folder.start(&format!("{line} {listen}"));
        let note = process.find_note("listening")?;
        let address = note.split_once("http://").unwrap().1.trim_end().trim_end_matches('/').to_owned();
        Some(Self { process, address })
    }

    pub fn send(&self, request: &str, body: &str) -> Reply {
        send(&self.address, request, body)
    }

    #[track_caller]
    pub fn call(&self, request: &str, body: &str) -> Value {
        self.send(request, body).json(200)
    }

    #[track_caller]
    pub fn post(&self, lines: &str) -> Value {
        self.call("POST /points\nContent-Type: application/x-ndjson", lines)
    }

    #[track_caller]
    pub fn refuses(&self, request: &str, body: &str, status: u16, words: &str) {
        let reply = self.send(request, body).json(status);
        assert!(reply["error"].as_str().unwrap().contains(words), "{request} {body}: {reply}");
    }

    /// The ids in the answer that a request gets, with spaces between them.
    #[track_caller]
    pub fn ids(&self, request: &str, body: &str) -> String {
        column(self.call(request, body)["neighbors"].as_array().unwrap(), &["point"])
    }

    pub fn metric(&self, name: &str) -> f64 {
        let (text, start) = (self.send("GET /metrics", "").text(), format!("timely_knn_{name} "));
        text.lines().find_map(|line| line.strip_prefix(&start)).expect(name).parse().unwrap()
    }
}

/// `request` is a method and a path, and perhaps lines of headers. HTTP/1.0 has no chunks.
pub fn send(address: &str, request: &str, body: &str) -> Reply {
    try_send(address, request, body).expect("a reply")
}

/// `None` if the server has gone.
pub fn try_send(address: &str, request: &str, body: &str) -> Option<Reply> {
    let (line, headers) = request.split_once('\n').unwrap_or((request, ""));
    let length = Some(format!("Content-Length: {}", body.len())).filter(|_| !headers.contains("Content-Length"));
    let headers: String = headers.lines().chain(length.as_deref()).flat_map(|line| [line, "\r\n"]).collect();
    let mut stream = TcpStream::connect(address).ok()?;
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(format!("{line} HTTP/1.0\r\n{headers}\r\n{body}").as_bytes()).ok()?;
    let (mut body, mut head) = (BufReader::new(stream), String::new());
    while body.read_line(&mut head).ok()? > 2 {}
    Some(Reply { status: head.get(9..12)?.parse().unwrap(), head: head.to_lowercase(), body })
}

impl Reply {
    pub fn text(mut self) -> String {
        let mut bytes = Vec::new();
        self.body.read_to_end(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    #[track_caller]
    pub fn json(self, status: u16) -> Value {
        let (found, text) = (self.status, self.text());
        assert_eq!(found, status, "{text}");
        serde_json::from_str(&text).unwrap()
    }

    pub fn event(&mut self) -> Event {
        let mut lines = (&mut self.body).lines().map(Result::unwrap);
        let mut field = |name| lines.find_map(|line| line.strip_prefix(name).map(str::to_owned)).expect("an event");
        Event { name: field("event: "), id: field("id: "), rows: serde_json::from_str(&field("data: ")).unwrap() }
    }
}

/// These members of each row, with `:` between them and spaces between the rows.
pub fn column(rows: &[Value], names: &[&str]) -> String {
    let cells = |row: &Value| names.iter().map(|&name| row[name].to_string().replace('"', "")).collect::<Vec<_>>();
    rows.iter().map(|row| cells(row).join(":")).collect::<Vec<_>>().join(" ")
}
