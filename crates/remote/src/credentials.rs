//! The passwords and tokens that the user has set, and the host that each is for.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use esker_error::{Result, error};
use http::HeaderValue;
use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::netrc;

const EARTHDATA_LOGIN: &str = "urs.earthdata.nasa.gov";
const EARTHDATA_DOMAINS: [&str; 3] = [".earthdata.nasa.gov", ".earthdatacloud.nasa.gov", ".eosdis.nasa.gov"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Credential {
    /// A name, or with a dot in front every name in that domain.
    host: String,
    pub port: Option<u16>,
    pub is_token: bool,
    /// The value of `Authorization`.
    pub header: HeaderValue,
    /// What to call it in messages.
    pub name: String,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Credentials {
    /// The one that the file's own URL holds.
    pub in_url: Option<Credential>,
    /// The first that fits a host is its own.
    others: Vec<Credential>,
    /// The `.netrc` file, and why it could not be read.
    pub netrc: Option<(PathBuf, Option<String>)>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|text| !text.trim().is_empty())
}

fn netrc_path() -> PathBuf {
    std::env::var_os("NETRC").filter(|path| !path.is_empty()).map(PathBuf::from).unwrap_or_else(|| {
        let paths = [".netrc", "_netrc"].map(|name| std::env::home_dir().unwrap_or("~".into()).join(name));
        paths.iter().find(|path| path.exists()).unwrap_or(&paths[0]).clone()
    })
}

impl Credential {
    /// `place` is `HOST` or `HOST:PORT`.
    fn new(place: &str, is_token: bool, header: &str, name: String) -> Result<Self> {
        let with_port = place.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
        let with_port = with_port.and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
        let (host, port) = with_port.unwrap_or((place, None));
        let mut header =
            HeaderValue::from_str(header).map_err(|_| error!(Misuse, "{name} has a control character"))?;
        header.set_sensitive(true);
        Ok(Self { host: host.trim_matches(['[', ']']).to_ascii_lowercase(), port, is_token, header, name })
    }

    fn password(place: &str, login: &[u8], password: &[u8], source: &str) -> Result<Self> {
        let header = format!("Basic {}", BASE64_STANDARD.encode([login, b":", password].concat()));
        Self::new(place, false, &header, format!("the password in {source}"))
    }

    fn token(place: &str, token: &str, source: &str) -> Result<Self> {
        Self::new(place, true, &format!("Bearer {}", token.trim()), format!("the token in {source}"))
    }

    fn is_for(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        (host == self.host || (self.is_token && self.host.starts_with('.') && host.ends_with(&self.host)))
            && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}

impl Credentials {
    /// Also takes the user and the password out of `url`.
    pub fn from_environment(url: &mut Url) -> Result<Self> {
        let path = netrc_path();
        let text = std::fs::read(&path);
        let source = path.display().to_string();
        let mut all = Self::new(&variable, text.as_deref().unwrap_or_default(), &source)?;
        all.netrc = Some((path, text.err().map(|error| error.kind().to_string())));
        if !url.username().is_empty() || url.password().is_some() {
            let [login, password] = [url.username(), url.password().unwrap_or_default()]
                .map(|part| Vec::from_iter(percent_decode_str(part)));
            all.in_url = Some(Credential::password("", &login, &password, "the URL")?);
            let _ = (url.set_username(""), url.set_password(None));
        }
        Ok(all)
    }

    fn new(variable: &dyn Fn(&str) -> Option<String>, netrc: &[u8], source: &str) -> Result<Self> {
        let mut others = Vec::new();
        for item in variable("ESKER_TOKENS").iter().flat_map(|list| list.split_terminator(',')) {
            let pair = item
                .trim()
                .split_once('=')
                .filter(|(place, token)| !place.contains('/') && !token.trim_matches('=').is_empty());
            let (place, token) = pair.ok_or_else(|| error!(Misuse, "ESKER_TOKENS is not HOST=TOKEN,..."))?;
            others.push(Credential::token(place, token, "ESKER_TOKENS")?);
        }
        if let Some((login, password)) = variable("EARTHDATA_USERNAME").zip(variable("EARTHDATA_PASSWORD")) {
            let (login, password) = (login.as_bytes(), password.as_bytes());
            others.push(Credential::password(EARTHDATA_LOGIN, login, password, "EARTHDATA_PASSWORD")?);
        }
        for netrc::Entry { machine, login, password } in netrc::entries(netrc) {
            others.push(Credential::password(&machine, &login, &password.unwrap_or_default(), source)?);
        }
        if let Some(token) = variable("EARTHDATA_TOKEN") {
            for domain in EARTHDATA_DOMAINS {
                others.push(Credential::token(&format!("{domain}:443"), &token, "EARTHDATA_TOKEN")?);
            }
        }
        Ok(Self { others, ..Self::default() })
    }

    /// One that names the port comes before one that names none.
    pub fn find(&self, url: &Url) -> Option<&Credential> {
        let fitting = || self.others.iter().filter(|credential| credential.is_for(url));
        fitting().find(|it| it.port.is_some() && it.port == url.port()).or_else(|| fitting().next())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_credential_fits_only_its_own_hosts() {
        let variable = |name: &str| match name {
            "ESKER_TOKENS" => Some("a.example:8443=one==, .B.example=two".to_owned()),
            _ => Some("made-up".to_owned()),
        };
        let netrc =
            b"machine a.example login x password y machine ::1 password z machine .c.example password z";
        let all = Credentials::new(&variable, netrc, "netrc").unwrap();
        for (url, expected) in [
            ("https://a.example:8443", Some("ESKER_TOKENS")),
            ("https://A.example", Some("netrc")),
            ("https://x.a.example", None),
            ("https://x.b.example", Some("ESKER_TOKENS")),
            ("https://xb.example", None),
            ("https://x.c.example", None),
            ("http://[::1]:81", Some("netrc")),
            ("https://urs.earthdata.nasa.gov", Some("EARTHDATA_PASSWORD")),
            ("https://data.x.earthdatacloud.nasa.gov", Some("EARTHDATA_TOKEN")),
            ("http://data.x.earthdatacloud.nasa.gov", None),
            ("https://data.earthdata.nasa.gov.example", None),
        ] {
            let found = all.find(&url.parse().unwrap());
            assert_eq!(found.and_then(|it| it.name.rsplit(' ').next()), expected, "{url}");
        }
    }
}
