//! Why a request failed, in words that hold no secret.

use std::error::Error as Cause;
use std::fmt;
use std::time::Duration;

use esker_error::{Error, error};
use http::StatusCode;
use object_store::client::{HttpError, HttpErrorKind};

pub const ATTEMPTS: usize = 6;

const ENOENT: i32 = 2;
const EACCES: i32 = 13;

#[derive(Debug)]
pub enum Failure {
    Status {
        status: StatusCode,
        /// S3's name for the error, such as `NoSuchBucket`.
        code: Option<String>,
        /// Where S3 says that the bucket is.
        region: Option<String>,
        /// What to do if it is a refused login.
        advice: Option<String>,
    },
    /// A web page came in place of the object. With the same advice.
    Page(Option<String>),
    /// The redirects do not end. With the name of a credential that was sent on the way.
    Circles(Option<String>),
    /// The server asks for a longer pause than a call should make.
    Busy(StatusCode, Duration),
    /// The object has no bytes, so no range lies in it.
    Empty,
    IgnoresRanges,
    Compressed,
    Redirected,
    Changed,
    WrongBytes,
    ShortBody,
    Silent(Duration),
    Network(String),
    /// Another attempt would end the same way.
    Lasting(String),
}

fn chain<'a>(error: &'a (dyn Cause + 'static)) -> impl Iterator<Item = &'a (dyn Cause + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

impl Failure {
    pub fn inside(error: &object_store::Error) -> Option<&Self> {
        chain(error).find_map(|cause| cause.downcast_ref())
    }

    fn may_pass(&self) -> bool {
        match self {
            Self::Status { status, code, .. } => {
                matches!(status.as_u16(), 408 | 429 | 500 | 502..)
                    || code.as_deref() == Some("RequestTimeout")
            }
            Self::ShortBody | Self::Silent(_) | Self::Network(_) => true,
            _ => false,
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let cause = chain(&error).last().map(ToString::to_string).unwrap_or_default();
        // TLS reports a certificate that it does not trust as invalid data.
        let untrusted = error.is_connect() && cause.contains("certificate");
        if untrusted || error.is_builder() { Self::Lasting(cause) } else { Self::Network(cause) }
    }
}

/// `object_store` tries a request again if it is of the first kind.
impl From<Failure> for HttpError {
    fn from(failure: Failure) -> Self {
        Self::new(if failure.may_pass() { HttpErrorKind::Request } else { HttpErrorKind::Unknown }, failure)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status { status, code, advice, .. } => {
                let meaning = match status.as_u16() {
                    404 | 410 => "no such object",
                    401 | 403 => "access denied",
                    _ => "the request failed",
                };
                write!(f, "{meaning}: the server answered {status}")?;
                code.iter().try_for_each(|code| write!(f, " ({code})"))?;
                let advice = advice.as_ref().filter(|_| matches!(status.as_u16(), 401 | 403));
                advice.iter().try_for_each(|advice| write!(f, "; {advice}"))
            }
            Self::Page(advice) => {
                f.write_str("the server sent a web page, such as a login page, in place of the file")?;
                advice.iter().try_for_each(|advice| write!(f, "; {advice}"))
            }
            Self::Circles(name) => {
                f.write_str("the server's redirects do not end")?;
                name.iter().try_for_each(|name| write!(f, ", so the login with {name} did not hold"))
            }
            Self::Busy(status, pause) => {
                write!(
                    f,
                    "the server answered {status}, and asks to wait {} s (Retry-After)",
                    pause.as_secs()
                )
            }
            Self::Empty => f.write_str("the object is empty"),
            Self::IgnoresRanges => {
                f.write_str("the server ignores range requests, so the file must be downloaded first")
            }
            Self::Compressed => f.write_str(
                "the server sends it compressed (Content-Encoding), so the file must be downloaded first",
            ),
            Self::Redirected => f.write_str("the server redirected the upload, and so did not take it"),
            Self::Changed => {
                f.write_str("the object was replaced or changed after it was opened; open it again")
            }
            Self::WrongBytes => f.write_str("the server sent another range of bytes than was asked for"),
            Self::ShortBody => f.write_str("the server's answer was cut short"),
            Self::Silent(time) => write!(f, "timed out: the server was silent for {time:?}"),
            Self::Network(cause) | Self::Lasting(cause) => write!(f, "the connection failed: {cause}"),
        }
    }
}

impl Cause for Failure {}

/// `anonymous` says that the request went to S3 unsigned.
pub fn explain(error: &object_store::Error, anonymous: bool) -> Error {
    let Some(failure) = Failure::inside(error) else {
        // The outer layers quote the URL, and some of the inner ones the server.
        let cause = chain(error).last().map(ToString::to_string).unwrap_or_default();
        let cause = cause.split([':', '"']).next().unwrap_or_default();
        return error!(Io, "the server's answer cannot be used: {cause}");
    };
    let status = match failure {
        Failure::Status { status, .. } => status.as_u16(),
        Failure::Page(Some(_)) | Failure::Circles(Some(_)) => 401,
        _ => 0,
    };
    match status {
        404 | 410 => error!(NotFound, "{failure}").with_code(ENOENT),
        401 | 403 if anonymous => {
            let advice = "the request was anonymous, so set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
            error!(Io, "{failure}; {advice}").with_code(EACCES)
        }
        401 | 403 => error!(Io, "{failure}").with_code(EACCES),
        _ if failure.may_pass() => error!(Io, "{failure}, in the last of {ATTEMPTS} attempts"),
        _ => error!(Io, "{failure}"),
    }
}
