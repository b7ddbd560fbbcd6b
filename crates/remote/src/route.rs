//! The way from a file's URL to its bytes, through redirects and logins.
//!
//! At NASA's Earthdata it leads to a login host, back to the data host, which sets a cookie, and on to a signed URL.
//! Later requests go straight to where it ended, until that is refused.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::header::{AUTHORIZATION, COOKIE, IF_MATCH, IF_UNMODIFIED_SINCE, RANGE};
use http::{HeaderMap, Method, StatusCode};
use reqwest::{Response, Url};

use crate::credentials::Credential;
use crate::failure::Failure;
use crate::fields;
use crate::session::send;
use crate::visitor::{Visitor, lock};

/// As browsers have it.
const MOST_REDIRECTS: usize = 20;

pub struct Request<'a> {
    pub method: &'a Method,
    pub headers: &'a HeaderMap,
    pub timeout: Duration,
}

/// What a user can do about an answer, if that turns out to be a refusal. The answer has it as an extension.
#[derive(Clone)]
pub struct Advice(pub String);

#[derive(Clone)]
struct Stop {
    url: Url,
    credential: Option<Credential>,
}

pub struct Route {
    start: Url,
    visitor: Arc<Visitor>,
    end: Mutex<Option<Arc<Stop>>>,
    /// Held while one request looks for the end, for which the others wait.
    searching: tokio::sync::Mutex<()>,
    /// For each host, the one port that gets a credential which names none.
    ports: Mutex<BTreeMap<String, Option<u16>>>,
}

fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default()
}

fn place(url: &Url) -> String {
    url.port().map_or_else(|| host(url).into(), |port| format!("{}:{port}", host(url)))
}

fn is_loopback(url: &Url) -> bool {
    host(url) == "localhost"
        || host(url).trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// By the marks of S3, CloudFront, Google and Azure.
fn is_signed(url: &Url) -> bool {
    let marks = ["x-amz-signature", "x-goog-signature", "signature", "sig"];
    url.query_pairs().any(|(name, _)| marks.iter().any(|mark| name.eq_ignore_ascii_case(mark)))
}

fn is_page(response: &Response) -> bool {
    response.status() == StatusCode::OK && fields::is_html(response.headers())
}

impl Route {
    pub fn new(start: Url, visitor: Arc<Visitor>) -> Self {
        Self { start, visitor, end: Mutex::default(), searching: Default::default(), ports: Mutex::default() }
    }

    /// The credential to send to `url`, or else why the host's own is kept back. `asked` says that the server wants one.
    fn credential(
        &self,
        url: &Url,
        was_secure: bool,
        asked: bool,
    ) -> Result<Option<&Credential>, &'static str> {
        let (all, is_home) = (&self.visitor.credentials, url.origin() == self.start.origin());
        let in_url = all.in_url.as_ref().filter(|_| is_home);
        if is_signed(url) {
            return Ok(in_url.filter(|_| *url == self.start));
        }
        let Some(found) = in_url.or_else(|| all.find(url)) else { return Ok(None) };
        if url.scheme() == "http" && (was_secure || !(is_home || is_loopback(url))) {
            return Err("a redirect led there by plain http");
        }
        if in_url.is_some() || found.port.is_some() {
            return Ok(Some(found));
        }
        // Several services may share a host, so one on an unusual port has to ask.
        let is_meant = url.port().is_none() || if found.is_token { is_home } else { asked };
        let mut ports = lock(&self.ports);
        if is_meant {
            ports.entry(host(url).into()).or_insert(url.port());
        }
        let is_port = ports.get(host(url)) == Some(&url.port());
        if is_port { Ok(Some(found)) } else { Err("it is not set for this port") }
    }

    async fn visit(&self, stop: &Stop, request: &Request<'_>) -> Result<Response, Failure> {
        let mut headers = request.headers.clone();
        if stop.url.origin() != self.start.origin() {
            // The others may hold S3's signature, session token or key.
            let harmless = |(name, _): &(&_, _)| [RANGE, IF_MATCH, IF_UNMODIFIED_SINCE].contains(name);
            headers = headers.iter().filter(harmless).map(|it| (it.0.clone(), it.1.clone())).collect();
        }
        headers.extend(stop.credential.as_ref().map(|it| (AUTHORIZATION, it.header.clone())));
        headers.extend(self.visitor.cookies(&stop.url).map(|cookies| (COOKIE, cookies)));
        let response = send(request.method, &stop.url, headers, None, request.timeout).await?;
        self.visitor.keep_cookies(&stop.url, response.headers());
        Ok(response)
    }

    /// `given` is the latest stop that got a credential. S3 has no `.netrc`, and advice of its own.
    fn advice(&self, url: &Url, given: Option<&Stop>, kept_back: Option<&str>) -> Option<Advice> {
        let ((netrc, unread), here) = (self.visitor.credentials.netrc.as_ref()?, place(url));
        let given = given.and_then(|stop| Some((place(&stop.url), &stop.credential.as_ref()?.name)));
        Some(Advice(match (kept_back, given) {
            _ if is_signed(url) => format!("the signed URL at {here} may have expired"),
            (Some(why), _) => format!("{here} was not given its password or token, since {why}"),
            (_, Some((there, name))) if there == here => format!("{here} did not accept {name}"),
            (_, Some((there, name))) => format!(
                "{here} refused, though {there} was given {name}: that may have expired, \
                 or the account has yet to accept the data's terms"
            ),
            (None, None) => {
                let state = unread.as_ref().map_or(String::new(), |why| format!(" (not read: {why})"));
                let (host, netrc) = (host(url), netrc.display());
                format!(
                    "to log in at {here}, put `machine {host}` in {netrc}{state}, or a token in ESKER_TOKENS"
                )
            }
        }))
    }

    /// Follows the redirects from the start.
    async fn search(&self, request: &Request<'_>) -> Result<Response, Failure> {
        let (mut url, mut was_secure, mut given, mut turn) = (self.start.clone(), false, None, None);
        // Where the way came to the server that it is at.
        let mut entrance = url.clone();
        for _ in 0..=MOST_REDIRECTS {
            was_secure |= url.scheme() == "https";
            let credential = self.credential(&url, was_secure, false);
            let stop = Stop { url: url.clone(), credential: credential.ok().flatten().cloned() };
            let is_login = stop.credential.as_ref().is_some_and(|it| !it.is_token) && entrance != self.start;
            if is_login && turn.is_none() {
                turn = self.visitor.logging_in.try_lock().ok();
                if turn.is_none() {
                    // The cookie that another file is getting may serve this one too.
                    turn = Some(self.visitor.logging_in.lock().await);
                    (url, entrance) = (self.start.clone(), self.start.clone());
                    was_secure = false;
                    continue;
                }
            }
            let mut response = self.visit(&stop, request).await?;
            given = if stop.credential.is_some() { Some(stop.clone()) } else { given };
            if let Some(next) = fields::redirect(&response)? {
                if next.origin() != url.origin() {
                    entrance = next.clone();
                }
                url = next;
                continue;
            }
            let asks = response.status() == StatusCode::UNAUTHORIZED || is_page(&response);
            if asks && credential.is_err() && self.credential(&url, was_secure, true).is_ok() {
                url = entrance.clone();
                continue;
            }
            if let Some(advice) = self.advice(&url, given.as_ref(), credential.err()) {
                response.extensions_mut().insert(advice);
            }
            if response.status().is_success() && !asks {
                *lock(&self.end) = Some(Arc::new(stop));
            }
            return Ok(response);
        }
        let name = given.and_then(|stop| stop.credential).map(|credential| credential.name);
        Err(Failure::Circles(name))
    }

    /// The answer at the known end of the way, unless it shows that the way has changed.
    async fn shortcut(&self, end: &Stop, request: &Request<'_>) -> Result<Option<Response>, Failure> {
        let outcome = self.visit(end, request).await;
        if end.url != self.start && outcome.as_ref().map_or(true, |it| it.status().is_server_error()) {
            // The next attempt may be sent to another mirror.
            *lock(&self.end) = None;
        }
        // S3 answers 400 to a signed URL whose session has expired.
        let is_stale = |it: &Response| matches!(it.status().as_u16(), 300..=404 | 410) || is_page(it);
        Ok(Some(outcome?).filter(|response| !is_stale(response)))
    }

    pub async fn send(&self, request: &Request<'_>) -> Result<Response, Failure> {
        let mut has_waited = false;
        loop {
            let tried = lock(&self.end).clone();
            if let Some(end) = &tried
                && let Some(response) = self.shortcut(end, request).await?
            {
                return Ok(response);
            }
            let _turn = self.searching.lock().await;
            let is_same = lock(&self.end).as_ref().map(Arc::as_ptr) == tried.as_ref().map(Arc::as_ptr);
            // A signed URL may be good for one request only.
            if is_same || std::mem::replace(&mut has_waited, true) {
                return self.search(request).await;
            }
        }
    }
}
