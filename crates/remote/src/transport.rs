//! One attempt at one request. `object_store` builds, signs and repeats requests; this sends them, takes the
//! whole answer, and judges it, so that a short body is retried like any other failure. `object_store` refuses much
//! valid HTTP, so it is given each range in the plainest form.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use esker_error::{Result, error};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, RANGE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use reqwest::{Response, Url};
use tokio::time::Instant;

use crate::failure::{ATTEMPTS, Failure};
use crate::fields::{self, text};
use crate::route::{Advice, Request, Route};
use crate::session::send;
use crate::visitor::lock;

/// Stands for a size that the server does not give.
pub const UNKNOWN_SIZE: u64 = u64::MAX;
/// The most to take of an answer that is not a range of the object.
const MOST_PROSE: u64 = 1 << 20;
/// The most to take on each side of a range, from a server that sends whole blocks.
const MOST_SURPLUS: u64 = 16 << 20;
/// The longest `Retry-After` to wait for, unless the timeout is longer.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Where S3 says that a bucket is.
const REGION: &str = "x-amz-bucket-region";

pub fn retries() -> RetryConfig {
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(50),
        max_backoff: Duration::from_secs(5),
        base: 4.0,
    };
    RetryConfig { backoff, max_retries: ATTEMPTS - 1, retry_timeout: Duration::MAX }
}

#[derive(Clone)]
pub struct Transport {
    /// How long the server may be silent.
    pub timeout: Duration,
    /// `None` for S3, where each request has its own URL and signature.
    pub route: Option<Arc<Route>>,
    /// Until when the server has asked to be left alone.
    resume: Arc<Mutex<Option<Instant>>>,
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

/// The start of a range that was asked for, or all of it.
struct Piece {
    bytes: Vec<u8>,
    /// Of the object.
    size: Option<u64>,
    validators: HeaderMap,
}

fn word(text: &str) -> Option<String> {
    let plain =
        (1..64).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
    plain.then(|| text.to_owned())
}

fn advice(response: &Response) -> Option<String> {
    response.extensions().get::<Advice>().map(|advice| advice.0.clone())
}

/// Some servers call any file HTML, but every file of ours has bytes that no text has.
fn check_is_no_page(response: &Response, body: &[u8]) -> Result<(), Failure> {
    let starts =
        |tag: &[u8]| body.trim_ascii_start().get(..tag.len()).is_some_and(|it| it.eq_ignore_ascii_case(tag));
    let is_html = fields::is_html(response.headers()) || starts(b"<!doctype html") || starts(b"<html");
    let is_page = is_html && !body.is_empty() && body.iter().all(|&byte| byte >= b'\t');
    if is_page { Err(Failure::Page(advice(response))) } else { Ok(()) }
}

fn header(text: String) -> HeaderValue {
    text.try_into().expect("it has only digits and plain words")
}

impl Transport {
    pub fn from_environment() -> Result<Self> {
        let text = std::env::var_os("ESKER_TIMEOUT").filter(|text| !text.is_empty()).unwrap_or("30".into());
        let seconds = text.to_str().and_then(|text| text.parse().ok()).filter(|it| (1e-3..1e6).contains(it));
        let seconds =
            seconds.ok_or_else(|| error!(Misuse, "ESKER_TIMEOUT is {text:?}, not a number of seconds"))?;
        Ok(Self { timeout: Duration::from_secs_f64(seconds), route: None, resume: Arc::default() })
    }

    /// Reads until the body ends, or is longer than `most`.
    async fn body(&self, response: &mut Response, most: u64) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::with_capacity(response.content_length().unwrap_or(0).min(most) as usize);
        while body.len() as u64 <= most {
            match tokio::time::timeout(self.timeout, response.chunk()).await {
                Ok(Ok(Some(bytes))) => body.extend_from_slice(&bytes),
                Ok(Ok(None)) => break,
                Ok(Err(_)) => return Err(Failure::ShortBody),
                Err(_) => return Err(Failure::Silent(self.timeout)),
            }
        }
        Ok(body)
    }

    async fn refusal(&self, mut response: Response) -> Failure {
        let body = self.body(&mut response, MOST_PROSE).await.unwrap_or_default();
        let body = String::from_utf8_lossy(&body);
        let code = body.split_once("<Code>").and_then(|(_, rest)| word(rest.split_once("</Code>")?.0));
        let region = text(response.headers(), REGION).and_then(word);
        Failure::Status { status: response.status(), code, region, advice: advice(&response) }
    }

    /// A request with a body follows no redirect. One can turn a write into a read, whose success would pass for the
    /// write's.
    async fn send(&self, head: &Parts, body: Option<reqwest::Body>) -> Result<Response, Failure> {
        let resume = *lock(&self.resume);
        if let Some(resume) = resume.filter(|resume| *resume > Instant::now()) {
            tokio::time::sleep_until(resume).await;
        }
        let url = || Url::parse(&head.uri.to_string()).map_err(|cause| Failure::Lasting(cause.to_string()));
        let request = Request { method: &head.method, headers: &head.headers, timeout: self.timeout };
        let response = match (body, &self.route) {
            (None, Some(route)) => route.send(&request).await?,
            (None, None) => Route::new(url()?, Arc::default()).send(&request).await?,
            (body, _) => {
                let response = send(&head.method, &url()?, head.headers.clone(), body, self.timeout).await?;
                if response.status().is_redirection() && !response.headers().contains_key(REGION) {
                    return Err(Failure::Redirected);
                }
                response
            }
        };
        let status = response.status();
        match fields::retry_after(response.headers()).filter(|_| matches!(status.as_u16(), 408 | 429 | 500..))
        {
            Some(pause) if pause > LONGEST_PAUSE.max(self.timeout) => {
                return Err(Failure::Busy(status, pause));
            }
            Some(pause) => {
                let mut resume = lock(&self.resume);
                *resume = Some(Instant::now() + pause).max(*resume);
            }
            None => {}
        }
        Ok(response)
    }

    /// The headers and the body of a partial answer that is not encoded, and has `most` bytes or fewer.
    pub async fn partial(&self, head: &Parts, most: u64) -> Option<(HeaderMap, Vec<u8>)> {
        let mut response = self.send(head, None).await.ok()?;
        let is_wanted = response.status() == StatusCode::PARTIAL_CONTENT
            && !response.headers().contains_key(CONTENT_ENCODING)
            && response.content_length().is_none_or(|len| len <= most);
        let body = is_wanted.then(|| self.body(&mut response, most))?.await.ok()?;
        Some((std::mem::take(response.headers_mut()), body))
    }

    /// The size of an object whose ranges do not give it. A signed URL allows no `HEAD`, so its last byte comes first.
    pub async fn measure(&self) -> Option<u64> {
        let last_byte = http::Request::get("/").header(RANGE, "bytes=-1");
        for request in [last_byte, http::Request::head("/"), http::Request::get("/")] {
            let Ok(response) = self.send(&request.body(()).ok()?.into_parts().0, None).await else {
                continue;
            };
            let headers = response.headers();
            let size = match response.status() {
                _ if fields::is_compressed(headers) => None,
                StatusCode::PARTIAL_CONTENT => {
                    text(headers, "content-range").and_then(fields::range).map(|(sent, _)| sent.end() + 1)
                }
                StatusCode::OK => text(headers, "content-length").and_then(|len| len.parse().ok()),
                _ => None,
            };
            if size.is_some_and(|size| size > 0) {
                return size;
            }
        }
        None
    }

    async fn piece(&self, head: &Parts, first: u64, last: u64) -> Result<Piece, Failure> {
        let mut response = self.send(head, None).await?;
        match response.status().as_u16() {
            200 | 203 | 204 | 206 => {}
            412 => return Err(Failure::Changed),
            416 => return Err(Failure::Empty),
            _ => return Err(self.refusal(response).await),
        }
        let (headers, wanted) = (response.headers(), last - first + 1);
        if fields::is_compressed(headers) {
            return Err(Failure::Compressed);
        }
        let validators = fields::validators(headers);
        let Some((sent, size)) = text(headers, "content-range").and_then(fields::range) else {
            if response.status() == StatusCode::PARTIAL_CONTENT {
                return Err(Failure::WrongBytes);
            }
            // It is the whole object, which will do if the range covers that.
            let may_fit = first == 0 && response.content_length().is_none_or(|len| len <= wanted);
            let bytes = self.body(&mut response, if may_fit { wanted } else { 512 }).await?;
            check_is_no_page(&response, &bytes)?;
            return match bytes.len() as u64 {
                len if !may_fit || len > wanted => Err(Failure::IgnoresRanges),
                0 => Err(Failure::Empty),
                len => Ok(Piece { bytes, size: Some(len), validators }),
            };
        };
        let (start, end) = (*sent.start(), *sent.end());
        if !sent.contains(&first) || (first - start).max(end.saturating_sub(last)) > MOST_SURPLUS {
            return Err(Failure::WrongBytes);
        }
        let mut bytes = self.body(&mut response, end - start + 1).await?;
        match (bytes.len() as u64).cmp(&(end - start + 1)) {
            std::cmp::Ordering::Less => return Err(Failure::ShortBody),
            std::cmp::Ordering::Greater => return Err(Failure::WrongBytes),
            _ if start == 0 && size == Some(end + 1) => check_is_no_page(&response, &bytes)?,
            _ => {}
        }
        bytes.drain(..(first - start) as usize);
        bytes.truncate(wanted as usize);
        Ok(Piece { bytes, size, validators })
    }

    /// A server may send less than was asked for (RFC 9110, section 15.3.7), and is then asked for the rest.
    async fn range(&self, mut head: Parts, first: u64, last: u64) -> Result<HttpResponse, Failure> {
        let mut all = match self.piece(&head, first, last).await {
            Err(Failure::Empty) if first > 0 => return Err(Failure::Changed),
            outcome => outcome?,
        };
        let mut next = first + all.bytes.len() as u64;
        while next <= last && all.size.is_none_or(|size| next < size) {
            head.headers.insert(RANGE, header(format!("bytes={next}-{last}")));
            match self.piece(&head, next, last).await {
                Ok(more) if (more.size, &more.validators) == (all.size, &all.validators) => {
                    next += more.bytes.len() as u64;
                    all.bytes.extend(more.bytes);
                }
                Err(Failure::Empty) if all.size.is_none() => all.size = Some(next),
                Ok(_) | Err(Failure::Empty) => return Err(Failure::Changed),
                Err(failure) => return Err(failure),
            }
        }
        let sent = format!("bytes {first}-{}/{}", next - 1, all.size.unwrap_or(UNKNOWN_SIZE));
        all.validators.insert(CONTENT_RANGE, header(sent));
        Ok(answer(StatusCode::PARTIAL_CONTENT, all.validators, all.bytes))
    }

    async fn attempt(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let (head, body) = request.into_parts();
        if let Some((asked, _)) = text(&head.headers, "range").and_then(fields::range) {
            return self.range(head, *asked.start(), *asked.end()).await;
        }
        // Nothing tells how far an upload has come, so it gets as long again for each megabyte.
        let patient =
            Self { timeout: self.timeout * (1 + (body.content_length() >> 20) as u32), ..self.clone() };
        let body = (head.method != Method::GET).then(|| reqwest::Body::wrap(body));
        let mut response = patient.send(&head, body).await?;
        if !response.status().is_success() {
            return Err(self.refusal(response).await);
        }
        let body = self.body(&mut response, MOST_PROSE).await?;
        Ok(answer(response.status(), std::mem::take(response.headers_mut()), body))
    }
}

fn answer(status: StatusCode, mut headers: HeaderMap, body: Vec<u8>) -> HttpResponse {
    headers.insert(CONTENT_LENGTH, body.len().into());
    let mut answer = HttpResponse::new(Bytes::from(body).into());
    (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
    answer
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        Ok(self.attempt(request).await?)
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
