//! A Python file as a Rust reader or writer. Its exceptions, and Ctrl-C, come back as they were raised.

use std::io::{self, Read, Write};

use pyo3::prelude::*;
use pyo3::types::PyBytes;

pub struct File(pub Py<PyAny>);

impl Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = Python::attach(|py| -> PyResult<_> {
            py.check_signals()?;
            let bytes = self.0.bind(py).call_method1("read", (buffer.len(),))?;
            Ok(bytes.cast::<PyBytes>()?.as_bytes().read(buffer)?)
        });
        read.map_err(io::Error::other)
    }
}

impl Write for File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = Python::attach(|py| {
            py.check_signals()?;
            self.0.bind(py).call_method1("write", (PyBytes::new(py, bytes),))?.extract()
        });
        written.map_err(io::Error::other)
    }

    /// Whoever opened the file flushes it.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
