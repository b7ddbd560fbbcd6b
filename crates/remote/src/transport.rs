//! One attempt at one request. `object_store` builds, signs and repeats requests; this sends them, takes the
//! whole answer, and judges it, so that a short body is retried like any other failure.

use std::time::Duration;

use esker_error::{Result, error};
use http::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, LOCATION, RANGE,
};
use http::{HeaderMap, HeaderName, Method, StatusCode};
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};

use crate::failure::{ATTEMPTS, Failure};
use crate::session::Session;

/// The most to take of an answer that is not a range of the object.
const MOST_PROSE: u64 = 1 << 20;
/// Where S3 says that a bucket is.
const REGION: &str = "x-amz-bucket-region";
/// How the names of headers begin that hold a secret.
const PRIVATE: [&str; 2] = ["x-amz-security-token", "x-amz-server-side-encryption-customer"];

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

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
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

/// How long the body of a successful answer to a request for the bytes from `first` to `last` must be.
fn promised_len(response: &reqwest::Response, (first, last): (u64, u64)) -> Result<u64, Failure> {
    if response.status() != StatusCode::PARTIAL_CONTENT {
        let empty = first == 0 && response.content_length() == Some(0);
        return Err(if empty { Failure::Empty } else { Failure::IgnoresRanges });
    }
    // Objects also carry words here that change no byte, such as `aws-chunked` and `utf-8`.
    let codings =
        text(response.headers(), CONTENT_ENCODING.as_str()).unwrap_or_default().to_ascii_lowercase();
    if codings.split(',').any(|it| ["gzip", "x-gzip", "deflate", "br", "zstd"].contains(&it.trim())) {
        return Err(Failure::Compressed);
    }
    let sent = text(response.headers(), CONTENT_RANGE.as_str()).unwrap_or_default();
    let size = sent.split_once('/').and_then(|(_, size)| size.trim().parse::<u64>().ok());
    let last = size.map_or(last, |size| last.min(size.saturating_sub(1)));
    if bounds(sent) == Some((first, last)) { Ok(last - first + 1) } else { Err(Failure::WrongBytes) }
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
        let region = text(response.headers(), REGION).and_then(word);
        Failure::Status { status: response.status(), code, region }
    }

    async fn send(&self, request: HttpRequest) -> Result<reqwest::Response, Failure> {
        let (head, body) = request.into_parts();
        let session = Session::current().map_err(|error| Failure::Lasting(error.to_string()))?;
        let reads = head.method == Method::GET;
        // Nothing tells how far an upload has come, so it gets as long again for each megabyte.
        let timeout = self.timeout * (1 + (body.content_length() >> 20) as u32);
        let execute = async |request: reqwest::RequestBuilder| -> Result<_, Failure> {
            let sent = tokio::time::timeout(timeout, request.header(ACCEPT_ENCODING, "identity").send());
            Ok(sent.await.map_err(|_| Failure::Silent(timeout))??)
        };
        // The client that follows redirects would pass these on to any host.
        let is_private = |name: &HeaderName| PRIVATE.iter().any(|start| name.as_str().starts_with(start));
        let follows = reads && !head.headers.keys().any(is_private);
        let client = if follows { &session.reader } else { &session.writer };
        let request = client.request(head.method, head.uri.to_string()).headers(head.headers.clone());
        let response = execute(request.body(reqwest::Body::wrap(body))).await?;
        let next =
            text(response.headers(), LOCATION.as_str()).and_then(|next| response.url().join(next).ok());
        if let Some(next) = next.filter(|_| reads && !follows && response.status().is_redirection()) {
            let is_near = next.origin() == response.url().origin();
            let kept = head
                .headers
                .iter()
                .filter(|(name, _)| is_near || !(is_private(name) || *name == AUTHORIZATION));
            let client = if is_near { &session.writer } else { &session.reader };
            return execute(
                kept.fold(client.get(next), |request, (name, value)| request.header(name, value)),
            )
            .await;
        }
        if !reads && response.status().is_redirection() && !response.headers().contains_key(REGION) {
            Err(Failure::Redirected)
        } else {
            Ok(response)
        }
    }

    /// The headers and the body of a partial answer that is not encoded, and has `most` bytes or fewer.
    pub async fn partial(&self, request: HttpRequest, most: u64) -> Option<(HeaderMap, Vec<u8>)> {
        let mut response = self.send(request).await.ok()?;
        let is_wanted = response.status() == StatusCode::PARTIAL_CONTENT
            && !response.headers().contains_key(CONTENT_ENCODING)
            && response.content_length().is_none_or(|len| len <= most);
        let body = is_wanted.then(|| self.body(&mut response, most))?.await.ok()?;
        Some((std::mem::take(response.headers_mut()), body))
    }

    async fn attempt(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let asked = text(request.headers(), RANGE.as_str()).and_then(bounds);
        let mut response = self.send(request).await?;
        let status = response.status();
        let len = match (status, asked) {
            (StatusCode::PRECONDITION_FAILED, Some(_)) => return Err(Failure::Changed),
            (StatusCode::RANGE_NOT_SATISFIABLE, Some((0, _))) => return Err(Failure::Empty),
            (StatusCode::RANGE_NOT_SATISFIABLE, Some(_)) => return Err(Failure::Changed),
            _ if !status.is_success() => return Err(self.refusal(response).await),
            _ => asked.map(|asked| promised_len(&response, asked)).transpose()?,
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
