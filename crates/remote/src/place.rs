//! From a URL to a client and a key.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use esker_error::{Result, error};
use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;

use crate::Interrupt;
use crate::credentials::Credentials;
use crate::failure::{Failure, explain};
use crate::profile::Settings;
use crate::route::Route;
use crate::session::wait;
use crate::transport::{Transport, retries};
use crate::visitor::{Visitor, lock};

/// Where an object is, and the client that reaches it.
#[derive(Clone)]
pub struct Place {
    pub client: Arc<dyn ObjectStore>,
    pub key: Path,
    /// Whether requests go to S3 without a signature.
    pub anonymous: bool,
    /// The bucket's name and settings, if it is S3.
    pub bucket: Option<(String, Settings)>,
    /// The way to its URL, if it is not.
    pub server: Option<Transport>,
}

struct Known {
    settings: Settings,
    timeout: Duration,
    client: Arc<dyn ObjectStore>,
}

/// A client remembers the bucket's region and its temporary credentials, each of which costs a request.
fn known() -> MutexGuard<'static, BTreeMap<String, Known>> {
    static KNOWN: Mutex<BTreeMap<String, Known>> = Mutex::new(BTreeMap::new());
    lock(&KNOWN)
}

fn connect(bucket: &str, settings: &Settings, region: Option<&str>) -> Result<Arc<dyn ObjectStore>> {
    settings.check()?;
    let mut builder = AmazonS3Builder::new();
    for (name, value) in &settings.0 {
        if let Ok(key) = format!("aws_{name}").parse() {
            builder = builder.with_config(key, value);
        }
    }
    if let Some(endpoint) = settings.virtual_endpoint(bucket, region) {
        builder = builder.with_endpoint(endpoint).with_virtual_hosted_style_request(true);
    }
    if let Some(region) = region {
        builder = builder.with_region(region);
    }
    let transport = Transport::from_environment()?;
    let timeout = transport.timeout;
    let builder = builder.with_bucket_name(bucket).with_skip_signature(settings.is_anonymous());
    let client = builder.with_retry(retries()).with_http_connector(transport).build();
    let client: Arc<dyn ObjectStore> =
        Arc::new(client.map_err(|cause| error!(Misuse, "the AWS settings are wrong: {cause}"))?);
    known().insert(bucket.to_owned(), Known { settings: settings.clone(), timeout, client: client.clone() });
    Ok(client)
}

impl Place {
    pub fn of(url: &str) -> Result<Self> {
        match url.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => Self::in_bucket(rest),
            _ => Self::on_server(url),
        }
    }

    fn on_server(url: &str) -> Result<Self> {
        let invalid = |cause: &dyn std::fmt::Display| error!(Misuse, "not a valid URL: {cause}");
        let mut url = reqwest::Url::parse(url).map_err(|cause| invalid(&cause))?;
        url.set_fragment(None);
        let visitor = Visitor::with(Credentials::from_environment(&mut url)?);
        url.as_str().parse::<http::Uri>().map_err(|cause| invalid(&cause))?;
        let mut transport = Transport::from_environment()?;
        transport.route = Some(Arc::new(Route::new(url.clone(), visitor)));
        let builder = object_store::http::HttpBuilder::new().with_url(url).with_retry(retries());
        let client = builder.with_http_connector(transport.clone()).build();
        let client = Arc::new(client.expect("the URL was parsed, and the transport always connects"));
        Ok(Self { client, key: Path::default(), anonymous: false, bucket: None, server: Some(transport) })
    }

    fn in_bucket(rest: &str) -> Result<Self> {
        // netCDF-C wants `#mode=bytes` on a URL, so its users type that.
        let rest = rest.split("#mode=").next().unwrap_or_default();
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let named =
            !bucket.is_empty() && bucket.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it));
        let parsed =
            Path::parse(key).ok().filter(|parsed| named && !key.is_empty() && parsed.as_ref() == key);
        let form = "s3://BUCKET/KEY, where no part of the key is empty, `.` or `..`";
        let key = parsed.ok_or_else(|| error!(Misuse, "an object's URL is {form}"))?;
        let (settings, transport) = (Settings::from_environment()?, Transport::from_environment()?);
        let same = |known: &&Known| known.settings == settings && known.timeout == transport.timeout;
        let client = known().get(bucket).filter(same).map(|known| known.client.clone());
        let client = client.map_or_else(|| connect(bucket, &settings, None), Ok)?;
        Ok(Self {
            client,
            key,
            anonymous: settings.is_anonymous(),
            bucket: Some((bucket.to_owned(), settings)),
            server: None,
        })
    }

    /// Makes the first request. If S3 answers that the bucket is in another region, makes it again there.
    pub fn first<T: Send, F: Future<Output = object_store::Result<T>> + Send>(
        &mut self,
        request: impl Fn(Self) -> F,
        interrupt: Interrupt<'_>,
    ) -> Result<T> {
        let mut outcome = wait(request(self.clone()), interrupt)?;
        if let (Err(error), Some((bucket, settings))) = (&outcome, &self.bucket)
            && let Some(Failure::Status { status, region: Some(region), .. }) = Failure::inside(error)
            && matches!(status.as_u16(), 301 | 400)
        {
            self.client = connect(bucket, settings, Some(region))?;
            outcome = wait(request(self.clone()), interrupt)?;
        }
        outcome.map_err(|error| explain(&error, self.anonymous))
    }
}
