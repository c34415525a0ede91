//! Runs the binary in a scratch folder.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// Only there to turn a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self::new();
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    /// Each fixture was written by its version of the format, and is never to be written again.
    pub fn of_fixture(name: &str) -> Self {
        let folder = Self::new();
        copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli").join(name), &folder.path(""));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The line is split at spaces, except between backticks. Words like `NAME=value` at its start set the environment.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_timely-knn"));
        command.envs(line.split_whitespace().map_while(|word| word.split_once('=')));
        let parts = line.split('`').enumerate();
        let words =
            parts.flat_map(|(at, part)| if at % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
        command.args(words.skip_while(|word| word.contains('=')));
        command.current_dir(self.0.path()).env("TZ", "America/New_York");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn start(&self, line: &str) -> Running {
        let mut child = self.command(line).spawn().unwrap();
        let (stdout, stderr) = (lines_of(child.stdout.take().unwrap()), lines_of(child.stderr.take().unwrap()));
        Running { child, stdout, stderr, line: line.to_owned() }
    }

    /// The standard output of a run that must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.start(line).finish().succeeded()
    }

    /// The standard error of a run that must succeed.
    #[track_caller]
    pub fn notes(&self, line: &str) -> String {
        let ended = self.start(line).finish();
        let notes = ended.stderr.clone();
        ended.succeeded();
        notes
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, words: &[&str]) {
        self.start(line).finish().failed(words);
    }

    /// The line and reason of each reject in `bad.jsonl`.
    pub fn rejects(&self) -> Vec<(u64, String)> {
        let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
        let text = self.read("bad.jsonl");
        text.lines().map(parse).map(|reject| (reject["line"].as_u64().unwrap(), reject["reason"].to_string())).collect()
    }
}

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (file.path(), to.join(file.file_name()));
        if from.is_dir() { copy_folder(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
    }
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came to that");
        thread::sleep(Duration::from_millis(5));
    }
}

fn lines_of(pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        let (mut pipe, mut line) = (BufReader::new(pipe), String::new());
        while pipe.read_line(&mut line).unwrap() > 0 && sender.send(std::mem::take(&mut line)).is_ok() {}
    });
    lines
}

pub struct Running {
    child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
    line: String,
}

impl Running {
    pub fn send(&mut self, text: &str) {
        self.try_send(text).unwrap();
    }

    pub fn try_send(&mut self, text: &str) -> std::io::Result<()> {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes())
    }

    #[track_caller]
    pub fn next_row(&self) -> String {
        self.stdout.recv_timeout(PATIENCE).expect("another row").trim_end().to_owned()
    }

    #[track_caller]
    pub fn await_note(&self, words: &str) -> String {
        self.find_note(words).expect(words)
    }

    /// `None` if the run ends without it.
    pub fn find_note(&self, words: &str) -> Option<String> {
        std::iter::from_fn(|| self.stderr.recv_timeout(PATIENCE).ok()).find(|note| note.contains(words))
    }

    /// The most memory that it has had so far.
    #[cfg(target_os = "linux")]
    pub fn peak_megabytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        kilobytes.unwrap().trim().parse::<u64>().unwrap() / 1024
    }

    #[cfg(unix)]
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn close_input(&mut self) {
        drop(self.child.stdin.take());
    }

    /// Closes standard input, and waits.
    #[track_caller]
    pub fn finish(mut self) -> Ended {
        self.close_input();
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Ended {
        let (deadline, mut stdout) = (Instant::now() + PATIENCE, String::new());
        loop {
            match self.stdout.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) => stdout += &line,
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => panic!("it hangs: {}", self.line),
            }
        }
        let status = self.child.wait().unwrap().code();
        Ended { status, stdout, stderr: self.stderr.iter().collect(), line: self.line.clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

pub struct Ended {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    line: String,
}

impl Ended {
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.status, Some(0), "{}: {}", self.line, self.stderr);
        self.stdout
    }

    /// A failure that is no accident, and whose message has all these words.
    #[track_caller]
    pub fn failed(self, words: &[&str]) -> String {
        assert!(!self.stderr.contains("internal error"), "{}: {}", self.line, self.stderr);
        self.crashed(words)
    }

    #[track_caller]
    pub fn crashed(self, words: &[&str]) -> String {
        let Self { status, stdout, stderr, line } = self;
        assert!(matches!(status, Some(1 | 2)), "{line}: status {status:?}: {stderr}");
        assert!(words.iter().all(|word| stderr.contains(word)), "{line}: expected {words:?} in: {stderr}");
        stdout
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn npy(element: &str, fortran: bool, shape: &str, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{element}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    let start = [&b"\x93NUMPY\x01\x00"[..], &(header.len() as u16).to_le_bytes(), header.as_bytes()].concat();
    start.into_iter().chain(data).collect()
}

pub fn fvecs(rows: &[&[f32]]) -> Vec<u8> {
    let words =
        |row: &&[f32]| [row.len() as u32].into_iter().chain(row.iter().map(|x| x.to_bits())).collect::<Vec<_>>();
    rows.iter().flat_map(words).flat_map(u32::to_le_bytes).collect()
}
