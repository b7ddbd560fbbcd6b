//! Who the servers take this process for: one set of credentials, and the cookies that those have earned.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cookie_store::CookieStore;
use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderValue};
use reqwest::Url;

use crate::credentials::Credentials;

#[derive(Default)]
pub struct Visitor {
    pub credentials: Credentials,
    /// By scheme and port, which the rules of RFC 6265 would let a cookie cross.
    jars: Mutex<BTreeMap<(String, Option<u16>), CookieStore>>,
    /// Held through a login, so that files which are opened at once share one.
    pub logging_in: tokio::sync::Mutex<()>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Visitor {
    /// All files that are opened with the same credentials have the same visitor.
    pub fn with(credentials: Credentials) -> Arc<Self> {
        static ALL: Mutex<BTreeMap<Credentials, Arc<Visitor>>> = Mutex::new(BTreeMap::new());
        let new = |key: &Credentials| Arc::new(Self { credentials: key.clone(), ..Self::default() });
        lock(&ALL).entry(credentials).or_insert_with_key(new).clone()
    }

    /// The value of `Cookie` in a request for `url`.
    pub fn cookies(&self, url: &Url) -> Option<HeaderValue> {
        let jars = lock(&self.jars);
        let mut cookies = jars.get(&(url.scheme().into(), url.port()))?.matches(url);
        cookies.sort_by_key(|cookie| std::cmp::Reverse(cookie.path.len()));
        let pairs: Vec<_> = cookies.iter().map(|it| format!("{}={}", it.name(), it.value())).collect();
        let bytes: Vec<u8> = pairs.join("; ").chars().map(|c| c as u8).collect();
        HeaderValue::from_bytes(&bytes).ok().filter(|header| !header.is_empty())
    }

    pub fn keep_cookies(&self, url: &Url, headers: &HeaderMap) {
        for header in headers.get_all(SET_COOKIE) {
            // As Latin-1, any bytes go back as they came.
            let text: String = header.as_bytes().iter().copied().map(char::from).collect();
            // A cookie that breaks the rules is to be ignored.
            let _ = lock(&self.jars).entry((url.scheme().into(), url.port())).or_default().parse(&text, url);
        }
    }
}
