//! The attributes `#[esker(...)]` and `#[repr(...)]`.

use proc_macro2::TokenTree;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{Attribute, Error, Ident, LitStr, Result};

#[derive(Default)]
pub struct Settings {
    pub rename: Option<String>,
    pub skip: bool,
}

impl Settings {
    pub fn of(attributes: &[Attribute]) -> Result<Self> {
        let mut settings = Self::default();
        for attribute in attributes.iter().filter(|it| it.path().is_ident("esker")) {
            attribute.parse_nested_meta(|setting| {
                if setting.path.is_ident("skip") {
                    settings.skip = true;
                } else if setting.path.is_ident("rename") {
                    let name = setting.value()?.parse::<LitStr>()?.value();
                    if name.is_empty() || name.contains('\0') {
                        return Err(setting.error("a name cannot be empty or hold a null byte"));
                    }
                    settings.rename = Some(name);
                } else {
                    return Err(setting.error("expected `rename = \"...\"` or `skip`"));
                }
                Ok(())
            })?;
        }
        Ok(settings)
    }

    /// The name that a type or a variant has in the file.
    pub fn name_of(attributes: &[Attribute], ident: &Ident) -> Result<String> {
        match Self::of(attributes)? {
            Self { skip: true, .. } => Err(Error::new_spanned(ident, "only a struct's field can be skipped")),
            Self { rename, .. } => Ok(rename.unwrap_or_else(|| ident.unraw().to_string())),
        }
    }
}

/// Adds the name of the field or variant `at` to those of its type.
pub fn claim(names: &mut Vec<String>, name: String, at: impl ToTokens) -> Result<()> {
    if names.contains(&name) {
        return Err(Error::new_spanned(at, format!("the name `{name}` is used twice")));
    }
    names.push(name);
    Ok(())
}

/// The first of `words` that a `#[repr(...)]` has.
pub fn repr(attributes: &[Attribute], words: &[&str]) -> Option<Ident> {
    let lists = attributes.iter().filter(|it| it.path().is_ident("repr"));
    lists.filter_map(|it| it.meta.require_list().ok()).flat_map(|it| it.tokens.clone()).find_map(|token| {
        let TokenTree::Ident(ident) = token else { return None };
        words.iter().any(|word| ident == word).then_some(ident)
    })
}
