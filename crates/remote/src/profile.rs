//! S3's settings: the `AWS_` variables, over a profile in the shared files of the AWS tools.

use std::collections::BTreeMap;
use std::path::PathBuf;

use esker_error::{Result, ensure};

/// By the variable's name in lower case, without `aws_`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Settings(pub BTreeMap<String, String>);

const KEYS: [&str; 3] = ["access_key_id", "secret_access_key", "session_token"];

/// The settings under `[section]`, if there is one. Indented lines belong to a nested table.
fn section<'a>(text: &'a str, name: &str) -> Option<impl Iterator<Item = (&'a str, &'a str)> + use<'a>> {
    let mut lines = text.lines();
    lines.find(|line| line.trim().strip_prefix('[').and_then(|it| it.strip_suffix(']')) == Some(name))?;
    let lines = lines.take_while(|line| !line.starts_with('[')).filter(|line| !line.starts_with([' ', '\t']));
    Some(lines.filter_map(|line| line.split_once('=')).map(|(key, value)| (key.trim(), value.trim())))
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.to_str()?.strip_prefix("AWS_")?.to_ascii_lowercase();
            Some((name, value.to_str()?.trim().to_owned())).filter(|(_, value)| !value.is_empty())
        });
        let mut settings = Self(variables.collect());
        let read = |variable, name| {
            let usual = || Some(std::env::home_dir()?.join(".aws").join(name));
            let path = settings.get(variable).map(PathBuf::from).or_else(usual);
            path.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default()
        };
        let (credentials, config) =
            (read("shared_credentials_file", "credentials"), read("config_file", "config"));
        settings.add_profile(&credentials, &config).map(|()| settings)
    }

    fn add_profile(&mut self, credentials: &str, config: &str) -> Result<()> {
        let name = self.get("profile").unwrap_or("default").to_owned();
        let heading = if name == "default" { name.clone() } else { format!("profile {name}") };
        let sections = [section(credentials, &name), section(config, &heading)];
        let (has_keys, has_region) = (self.has("access_key_id"), self.has("default_region"));
        let found = name == "default" || has_keys || sections.iter().any(Option::is_some);
        ensure!(found, Misuse, "AWS_PROFILE names the profile {name}, which the AWS files do not have");
        for (key, value) in sections.into_iter().flatten().flatten() {
            let key = key.strip_prefix("aws_").unwrap_or(key);
            if (KEYS.contains(&key) && !has_keys) || (key == "region" && !has_region) || key == "endpoint_url"
            {
                self.0.entry(key.to_owned()).or_insert_with(|| value.to_owned());
            }
        }
        Ok(())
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
        !signs || self.flag("skip_signature") == Some(true) || self.flag("no_sign_request") == Some(true)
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

    #[test]
    fn variables_outrank_the_profile_and_keys_are_never_mixed() {
        let credentials =
            "[default]\naws_access_key_id = a\n[lab]\naws_access_key_id = b\naws_session_token = t=\n";
        let config = "[profile lab]\ns3 =\n  endpoint_url = nested\nregion = eu-north-1\n";
        let with_profile = |pairs| {
            let mut settings = settings(pairs);
            settings.add_profile(credentials, config).map(|()| settings)
        };
        let lab = with_profile(&[("profile", "lab")]).unwrap();
        let expected =
            [("access_key_id", "b"), ("session_token", "t="), ("region", "eu-north-1"), ("profile", "lab")];
        assert!(lab == settings(&expected));
        let own = [("profile", "lab"), ("access_key_id", "c"), ("default_region", "r")];
        assert!(with_profile(&own).unwrap() == settings(&own));
        assert!(with_profile(&[("profile", "other")]).is_err());
    }
}
