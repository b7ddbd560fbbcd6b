//! The runtime and the connections of this process.
//!
//! The runtime has no thread of its own: whoever waits for a request drives it. A forked child would share its
//! parent's sockets and poller, so it leaves them untouched and makes its own.

use std::pin::pin;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use esker_error::{Result, error};
use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderValue, Method};
use reqwest::redirect::Policy;
use reqwest::{Body, Response, Url};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::Interrupt;
use crate::failure::Failure;

/// How often a waiting call asks whether to go on.
const PATIENCE: Duration = Duration::from_millis(100);

struct Session {
    process: u32,
    runtime: Runtime,
    client: reqwest::Client,
}

fn tls() -> Result<rustls::ClientConfig> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if let Some(bundle) = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) {
        let read = CertificateDer::pem_file_iter(bundle).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        roots.add_parsable_certificates(read.map_err(|cause| error!(Io, "AWS_CA_BUNDLE: {cause}"))?);
    }
    #[allow(deprecated, reason = "the provider that has post-quantum key exchange needs cmake")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = rustls::ClientConfig::builder_with_provider(provider.into());
    let builder = builder.with_safe_default_protocol_versions().expect("ring has the default versions");
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

impl Session {
    fn new() -> Result<Self> {
        esker_array::parallel::read_environment()?;
        let lookups = esker_array::parallel::limit().unwrap_or(crate::CONCURRENCY);
        // A thread that looked a host up must be gone before the process forks.
        let runtime = Builder::new_current_thread()
            .enable_all()
            .thread_keep_alive(Duration::ZERO)
            .max_blocking_threads(lookups)
            .build()?;
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls()?)
            .user_agent(concat!("esker/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            // Servers close idle connections, and nothing here is awake to notice.
            .pool_idle_timeout(Duration::from_secs(15))
            .build()
            .map_err(|cause| error!(Io, "cannot make an HTTP client: {cause}"))?;
        Ok(Self { process: std::process::id(), runtime, client })
    }

    fn current() -> Result<&'static Self> {
        static CURRENT: Mutex<Option<&'static Session>> = Mutex::new(None);
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        match current.filter(|session| session.process == std::process::id()) {
            Some(session) => Ok(session),
            None => Ok(current.insert(Box::leak(Box::new(Self::new()?)))),
        }
    }
}

/// One request, and the head of its answer.
pub async fn send(
    method: &Method,
    url: &Url,
    mut headers: HeaderMap,
    body: Option<Body>,
    timeout: Duration,
) -> Result<Response, Failure> {
    let session = Session::current().map_err(|error| Failure::Lasting(error.to_string()))?;
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let mut request = session.client.request(method.clone(), url.clone()).headers(headers).build()?;
    *request.body_mut() = body;
    let sent = tokio::time::timeout(timeout, session.client.execute(request));
    Ok(sent.await.map_err(|_| Failure::Silent(timeout))??)
}

/// Runs `work` to its end, unless `interrupt` fails first.
pub fn wait<T: Send>(work: impl Future<Output = T> + Send, interrupt: Interrupt<'_>) -> Result<T> {
    let runtime = &Session::current()?.runtime;
    let mut work = pin!(work);
    loop {
        let mut a_while = || runtime.block_on(async { tokio::time::timeout(PATIENCE, &mut work).await.ok() });
        // One runtime cannot be entered from inside another, which may be the caller's.
        let done = match Handle::try_current() {
            Err(_) => a_while(),
            Ok(_) => std::thread::scope(|scope| scope.spawn(a_while).join())
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        };
        match done {
            Some(outcome) => return Ok(outcome),
            None => interrupt()?,
        }
    }
}
