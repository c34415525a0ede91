//! Why a request is not carried out.

use hyper::StatusCode;

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn bad(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// The same request may work later.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub fn stopping() -> Self {
        Self::unavailable("the server is stopping")
    }

    /// The request is sound, and its reply would be beyond a limit.
    pub fn too_much(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    /// The request is sound, and the server's flags rule it out.
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub fn no_such_point() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is no live point with this id")
    }

    pub fn no_such_query() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is no query with this id")
    }
}

/// The job has failed, and the process is about to end with that cause.
impl From<timely_knn::EngineError> for Refusal {
    fn from(error: timely_knn::EngineError) -> Self {
        Self::unavailable(error.to_string())
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self::unavailable(format!("{error:#}"))
    }
}
