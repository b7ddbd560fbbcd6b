//! S3's settings: the `AWS_` variables, over a profile in the shared files of the AWS tools.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use esker_error::{Error, Result, ensure, error, fail};
use reqwest::Url;

use crate::ini::{self, Section};

/// By the variable's name in lower case, without `aws_`. Of S3's endpoints, only `endpoint_url` is left.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Settings(pub BTreeMap<String, String>);

const KEYS: [&str; 3] = ["access_key_id", "secret_access_key", "session_token"];

/// A profile's ways to get keys from elsewhere.
const INDIRECT: [&str; 5] =
    ["role_arn", "sso_session", "sso_start_url", "credential_process", "login_session"];

type Sections = BTreeMap<String, Section>;

fn value<'a>(section: &'a Section, key: &str) -> Option<&'a str> {
    section.get(key).map(String::as_str).filter(|value| !value.is_empty())
}

/// Whether `key` looks like an attempt to name S3's server.
fn names_endpoint(key: &str) -> bool {
    let key = ["aws_", "s3_", "s3."].iter().fold(key, |key, start| key.trim_start_matches(start));
    matches!(&*key.replace('-', "_"), "endpoint" | "endpoint_url" | "endpoint_url_s3" | "host_base")
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.to_str()?.strip_prefix("AWS_")?.to_ascii_lowercase();
            Some((name, value.to_str()?.trim().to_owned())).filter(|(_, value)| !value.is_empty())
        });
        let mut settings = Self(variables.collect());
        let credentials = settings.read("shared_credentials_file", "credentials")?;
        let config = settings.read("config_file", "config")?;
        settings.add_profile(&credentials, &config).map(|()| settings)
    }

    /// A file that is missing has no sections. One that cannot be read might have named a server.
    fn read(&self, variable: &str, name: &str) -> Result<Sections> {
        let given = self.get(variable).map_or_else(|| format!("~/.aws/{name}"), str::to_owned);
        let at_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| given.strip_prefix(home));
        let path =
            at_home.and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or(PathBuf::from(&given));
        match std::fs::read(&path) {
            Ok(bytes) => ini::parse(&String::from_utf8_lossy(&bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound || !path.exists() => Ok(Sections::new()),
            Err(error) => Err(Error::from(error)),
        }
        .map_err(|error| {
            error!(Misuse, "the AWS settings in {} cannot be read: {}", path.display(), error.cause())
        })
    }

    fn add_profile(&mut self, credentials: &Sections, config: &Sections) -> Result<()> {
        let name = self.get("default_profile").or(self.get("profile")).unwrap_or("default").to_owned();
        let bare = config.get(&name);
        let own = [
            bare.filter(|_| name == "default"),
            config.get(&format!("profile {name}")),
            credentials.get(&name),
        ];
        let found = name == "default" || own.iter().any(Option::is_some);
        ensure!(found, Misuse, "AWS_PROFILE names the profile {name}, which the AWS files do not have");
        let own = own.into_iter().flatten().map(|section| {
            section
                .iter()
                .map(|(key, value)| (key.trim_start_matches("aws_").to_owned(), value.clone()))
                .collect()
        });
        let own: Vec<Section> = own.collect();
        let profile: Section =
            own.iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect();
        if let Some(region) = value(&profile, "region").filter(|_| !self.has("default_region")) {
            self.0.entry("region".into()).or_insert_with(|| region.into());
        }
        match value(&profile, "s3.addressing_style") {
            None | Some("auto" | "path") => {}
            Some("virtual") => drop(self.0.insert("addressing_style".into(), "virtual".into())),
            Some(_) => {
                fail!(Misuse, "in the AWS profile {name}, addressing_style is not auto, path or virtual")
            }
        }
        self.add_keys(&own, &profile)
            .and_then(|()| self.add_endpoints(&profile, config, bare))
            .map_err(|error| error.context(format_args!("the AWS profile {name}")))
    }

    /// The keys all come from one place.
    fn add_keys(&mut self, sections: &[Section], profile: &Section) -> Result<()> {
        if self.has("access_key_id") || self.declines_to_sign() {
            return Ok(());
        }
        let with_keys = sections.iter().rfind(|section| value(section, "access_key_id").is_some());
        let counts = |key: &&str| profile.contains_key(*key) && (*key == "role_arn" || with_keys.is_none());
        if let Some(key) = INDIRECT.into_iter().find(counts).filter(|_| self.is_anonymous()) {
            let advice =
                "set AWS_NO_SIGN_REQUEST=YES, or the variables that `aws configure export-credentials` gives";
            fail!(Unsupported, "{key} is not supported; {advice}");
        }
        if let Some(section) = with_keys {
            self.0.retain(|key, _| !KEYS.contains(&key.as_str()));
            self.0.extend(KEYS.iter().filter_map(|&key| Some((key.into(), value(section, key)?.into()))));
        }
        Ok(())
    }

    /// In botocore's order, and then as its plugin for endpoints has them. `bare` is a section that lacks the word
    /// `profile` in its heading.
    fn add_endpoints(&mut self, profile: &Section, config: &Sections, bare: Option<&Section>) -> Result<()> {
        let (variables, none) = (self.0.clone(), Section::new());
        self.0.retain(|key, _| !key.starts_with("endpoint"));
        let ignores =
            [&variables, profile].into_iter().find_map(|it| value(it, "ignore_configured_endpoint_urls"));
        if ignores.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(());
        }
        let services = value(profile, "services").map_or(Ok(&none), |name| {
            let found = config.get(&format!("services {name}")).filter(|section| !section.is_empty());
            found.ok_or_else(|| error!(Misuse, "the AWS files have no section [services {name}]"))
        })?;
        for (service, setting) in [("s3", "endpoint_url"), ("sts", "endpoint_url_sts")] {
            let (own, nested) = (format!("endpoint_url_{service}"), format!("{service}.endpoint_url"));
            let places = [
                (&variables, &*own),
                (&variables, "endpoint_url"),
                (&variables, "endpoint"),
                (services, &nested),
                (profile, "endpoint_url"),
                (profile, &nested),
                (profile, "s3api.endpoint_url"),
            ];
            let found = places.into_iter().find_map(|(place, key)| Some((place, key, value(place, key)?)));
            let Some((place, key, url)) = found else { continue };
            let is_web = Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
            let key = if std::ptr::eq(place, &variables) {
                format!("AWS_{key}").to_uppercase()
            } else {
                key.into()
            };
            ensure!(
                is_web && url.parse::<http::Uri>().is_ok(),
                Misuse,
                "{key} is not an http:// or https:// URL"
            );
            self.0.insert(setting.into(), url.into());
        }
        let mut all = [&variables, profile, services].into_iter().chain(bare).flatten();
        let stray = all.find(|(key, value)| names_endpoint(key) || (*key == "s3" && !value.is_empty()));
        match stray.filter(|_| !self.has("endpoint_url")) {
            Some((key, _)) => fail!(Misuse, "its setting {key} is not understood; set AWS_ENDPOINT_URL"),
            None => Ok(()),
        }
    }

    /// The bucket's own host, if the profile asks for that and the names allow it.
    pub fn virtual_endpoint(&self, bucket: &str, region: Option<&str>) -> Option<String> {
        let is_label = bucket.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        self.get("addressing_style").filter(|style| *style == "virtual" && is_label)?;
        let region = region.or(self.get("region")).or(self.get("default_region")).unwrap_or("us-east-1");
        let amazon = format!("https://s3.{region}.amazonaws.com");
        let mut url = Url::parse(self.get("endpoint_url").unwrap_or(&amazon)).ok()?;
        url.set_host(Some(&format!("{bucket}.{}", url.domain()?))).ok()?;
        Some(url.as_str().trim_end_matches('/').to_owned())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn flag(&self, name: &str) -> Option<bool> {
        self.get(name)
            .map(|value| ["1", "true", "yes", "on"].iter().any(|yes| value.eq_ignore_ascii_case(yes)))
    }

    /// The machine's own role is used only when asked for: off the cloud, nothing answers at its address.
    pub fn is_anonymous(&self) -> bool {
        let signs = self.has("access_key_id")
            || self.has("secret_access_key")
            || (self.has("web_identity_token_file") && self.has("role_arn"))
            || self.has("container_credentials_relative_uri")
            || (self.has("container_credentials_full_uri") && self.has("container_authorization_token_file"))
            || self.flag("ec2_metadata_disabled") == Some(false);
        !signs || self.declines_to_sign()
    }

    fn declines_to_sign(&self) -> bool {
        self.flag("skip_signature") == Some(true) || self.flag("no_sign_request") == Some(true)
    }

    /// These go into headers, and `object_store` panics at one that cannot.
    pub fn check(&self) -> Result<()> {
        for name in KEYS.into_iter().chain(["region", "default_region"]) {
            let plain = self.get(name).unwrap_or_default().bytes().all(|byte| byte.is_ascii_graphic());
            ensure!(plain, Misuse, "AWS_{} has a character that it cannot have", name.to_ascii_uppercase());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(pairs: &[(&str, &str)]) -> Settings {
        Settings(pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    }

    #[test]
    fn without_credentials_requests_are_anonymous_and_no_service_is_asked_for_any() {
        assert!(settings(&[]).is_anonymous());
        assert!(settings(&[("role_arn", "r"), ("container_credentials_full_uri", "u")]).is_anonymous());
        assert!(settings(&[("ec2_metadata_disabled", "true")]).is_anonymous());
        assert!(settings(&[("access_key_id", "k"), ("no_sign_request", "YES")]).is_anonymous());
        assert!(!settings(&[("ec2_metadata_disabled", "false")]).is_anonymous());
        assert!(!settings(&[("access_key_id", "k")]).is_anonymous());
    }

    fn resolved(variables: &[(&str, &str)], credentials: &str, config: &str) -> Result<Settings> {
        let mut settings = settings(variables);
        settings.add_profile(&ini::parse(credentials)?, &ini::parse(config)?).map(|()| settings)
    }

    #[test]
    fn variables_outrank_the_profile_and_keys_are_never_mixed() {
        let credentials =
            "[default]\naws_access_key_id = a\n[lab]\naws_access_key_id = b\naws_session_token = t=\n";
        let config = "[profile lab]\naws_secret_access_key = other\nregion = eu-north-1\n";
        let lab = resolved(&[("profile", "lab")], credentials, config).unwrap();
        let expected =
            [("access_key_id", "b"), ("session_token", "t="), ("region", "eu-north-1"), ("profile", "lab")];
        assert!(lab == settings(&expected));
        let own = [("profile", "lab"), ("access_key_id", "c"), ("default_region", "r")];
        assert!(resolved(&own, credentials, config).unwrap() == settings(&own));
    }

    #[test]
    fn endpoints_come_in_botocores_order() {
        let mut variables = vec![("endpoint_url", "http://e2"), ("endpoint_url_s3", "http://e1")];
        let mut lines = vec![
            "s3api =\n endpoint_url = http://e6",
            "s3 =\n endpoint_url=http://e5",
            "endpoint_url: http://e4",
            "Services = x",
        ];
        let services = "[services  'x'] # ours\nec2 =\n  endpoint_url = http://no\ns3 =\n\n  ; here\n\tendpoint_url = http://e3";
        for rank in 1..=7 {
            let config = format!("[default]\r\n{}\n{services}", lines.join("\n"));
            let found = resolved(&variables, "", &config).unwrap();
            assert_eq!(found.get("endpoint_url"), (rank < 7).then_some(&*format!("http://e{rank}")));
            assert!(!found.has("endpoint_url_s3"));
            let ignoring = config.replacen('\r', "\nignore_configured_endpoint_urls = True", 1);
            assert!(!resolved(&variables, "", &ignoring).unwrap().has("endpoint_url"));
            let heeding = [&variables[..], &[("ignore_configured_endpoint_urls", "false")]].concat();
            assert_eq!(
                resolved(&heeding, "", &ignoring).unwrap().get("endpoint_url"),
                found.get("endpoint_url")
            );
            if variables.pop().is_none() {
                lines.pop();
            }
        }
        let indented =
            resolved(&[("default_profile", "a")], "", "[profile a]\n  endpoint_url = http://e\n  region = r");
        assert_eq!(indented.unwrap().get("endpoint_url_sts"), Some("http://e"));
    }

    #[test]
    fn a_profile_that_is_not_understood_is_an_error() {
        for config in [
            "[profile a]\nservices = missing",
            "[profile a]\nservices = x\n[services x]\nendpoint_url = http://SECRET",
            "[profile a]\nservices = x\n[services x]\ns3 = http://SECRET",
            "[profile a]\nservices = x\n[services x]\ns3 =\n endpoint = http://SECRET",
            "[profile a]\nendpoint_url = SECRET.example",
            "[profile a]\nendpoint_url =",
            "[profile a]\nendpoint-url = http://SECRET",
            "[profile a]\nregion = r\n  endpoint_url = http://SECRET",
            "[profile a]\nSECRET",
            "[profile a\nendpoint_url = http://SECRET",
            "[profile a]\n[profile a]",
            "[profile a]\ns3 =\n addressing_style = SECRET",
            "[profile a]\nrole_arn = SECRET",
            "[a]\nendpoint_url = http://SECRET",
        ] {
            let error =
                resolved(&[("profile", "a")], "[a]\naws_access_key_id = k", config).err().expect(config);
            assert!(!error.to_string().contains("SECRET"), "{error}");
        }
        assert!(resolved(&[("profile", "other"), ("access_key_id", "k")], "", "").is_err());
        assert!(resolved(&[("s3_endpoint", "server")], "", "").is_err());
        assert!(resolved(&[], "", "[default]\nsso_session = s").is_err());
        assert!(resolved(&[("no_sign_request", "YES")], "", "[default]\nsso_session = s").is_ok());
    }

    #[test]
    fn a_bucket_gets_its_own_host_if_it_can() {
        let host = |endpoint, bucket| {
            let config = "[default]\ns3 =\n addressing_style = virtual";
            resolved(&[("endpoint_url", endpoint)], "", config).unwrap().virtual_endpoint(bucket, None)
        };
        assert_eq!(host("https://lab.example:9000/", "b").as_deref(), Some("https://b.lab.example:9000"));
        assert_eq!((host("http://127.0.0.1:9000", "b"), host("https://lab.example", "a.b")), (None, None));
    }
}
