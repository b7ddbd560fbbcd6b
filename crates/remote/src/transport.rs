//! One attempt at one request. `object_store` builds, signs and repeats requests; this sends them, takes the
//! whole answer, and judges it, so that a short body is retried like any other failure.

use std::time::Duration;

use esker_error::{Result, error};
use http::header::{CONTENT_LENGTH, CONTENT_RANGE, RANGE};
use http::{HeaderMap, StatusCode};
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};

use crate::failure::Failure;
use crate::session::Session;

pub const ATTEMPTS: usize = 6;
/// The most to take of an answer that is not a range of the object.
const MOST_PROSE: u64 = 1 << 20;

pub fn retries() -> RetryConfig {
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(50),
        max_backoff: Duration::from_secs(5),
        base: 4.0,
    };
    RetryConfig { backoff, max_retries: ATTEMPTS - 1, retry_timeout: Duration::MAX }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transport {
    /// How long the server may be silent.
    timeout: Duration,
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The first and last byte of `bytes=0-9` or `bytes 0-9/100`.
fn bounds(header: &str) -> Option<(u64, u64)> {
    let (first, last) = header.trim().get("bytes=".len()..)?.split('/').next()?.split_once('-')?;
    Some((first.parse().ok()?, last.parse().ok()?)).filter(|(first, last)| first <= last)
}

fn word(text: &str) -> Option<String> {
    let plain =
        (1..64).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
    plain.then(|| text.to_owned())
}

impl Transport {
    pub fn from_environment() -> Result<Self> {
        let text = std::env::var_os("ESKER_TIMEOUT").filter(|text| !text.is_empty()).unwrap_or("30".into());
        let seconds = text.to_str().and_then(|text| text.parse().ok()).filter(|it| (1e-3..1e6).contains(it));
        let seconds =
            seconds.ok_or_else(|| error!(Misuse, "ESKER_TIMEOUT is {text:?}, not a number of seconds"))?;
        Ok(Self { timeout: Duration::from_secs_f64(seconds) })
    }

    /// Reads until the body ends, or is longer than `most`.
    async fn body(&self, response: &mut reqwest::Response, most: u64) -> Result<Vec<u8>, Failure> {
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

    async fn refusal(&self, mut response: reqwest::Response) -> Failure {
        let body = self.body(&mut response, MOST_PROSE).await.unwrap_or_default();
        let body = String::from_utf8_lossy(&body);
        let code = body.split_once("<Code>").and_then(|(_, rest)| word(rest.split_once("</Code>")?.0));
        let region = text(response.headers(), "x-amz-bucket-region").and_then(word);
        Failure::Status { status: response.status(), code, region }
    }

    async fn attempt(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let (head, body) = request.into_parts();
        let asked = text(&head.headers, RANGE.as_str()).and_then(bounds);
        let session = Session::current().map_err(|error| Failure::Lasting(error.to_string()))?;
        // Nothing tells how far an upload has come, so it gets as long again for each megabyte.
        let timeout = self.timeout * (1 + (body.content_length() >> 20) as u32);
        let request = session.client.request(head.method, head.uri.to_string()).headers(head.headers);
        let sent = tokio::time::timeout(timeout, request.body(reqwest::Body::wrap(body)).send());
        let mut response = sent.await.map_err(|_| Failure::Silent(timeout))??;
        let status = response.status();
        let len = match (status, asked) {
            (StatusCode::PRECONDITION_FAILED, Some(_)) => return Err(Failure::Changed),
            (StatusCode::RANGE_NOT_SATISFIABLE, Some((0, _))) => return Err(Failure::Empty),
            (StatusCode::RANGE_NOT_SATISFIABLE, Some(_)) => return Err(Failure::Changed),
            _ if !status.is_success() => return Err(self.refusal(response).await),
            (_, None) => None,
            (_, Some((0, _)))
                if status != StatusCode::PARTIAL_CONTENT && response.content_length() == Some(0) =>
            {
                return Err(Failure::Empty);
            }
            (StatusCode::PARTIAL_CONTENT, Some((first, last))) => {
                let sent = text(response.headers(), CONTENT_RANGE.as_str()).and_then(bounds);
                let sent =
                    sent.filter(|sent| sent.0 == first && sent.1 <= last).ok_or(Failure::WrongBytes)?;
                Some(sent.1 - first + 1)
            }
            _ => return Err(Failure::IgnoresRanges),
        };
        let body = self.body(&mut response, len.unwrap_or(MOST_PROSE)).await?;
        let got = body.len() as u64;
        match len {
            Some(len) if got < len => return Err(Failure::ShortBody),
            Some(len) if got > len => return Err(Failure::WrongBytes),
            _ => {}
        }
        let mut answer = HttpResponse::new(bytes::Bytes::from(body).into());
        *answer.status_mut() = status;
        *answer.headers_mut() = std::mem::take(response.headers_mut());
        // An answer that came in chunks has none.
        answer.headers_mut().insert(CONTENT_LENGTH, got.into());
        Ok(answer)
    }
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        Ok(self.attempt(request).await?)
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(*self))
    }
}
