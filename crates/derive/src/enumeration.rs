//! An enum without data, which is stored as an enumeration.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DataEnum, DeriveInput, Error, Result};

use crate::settings::{Settings, claim, repr};

/// The bodies of `STORED_PARTS`, `stored_form`, `store_element` and `load_element`.
pub fn bodies(input: &DeriveInput, name: &str, data: &DataEnum) -> Result<[TokenStream; 4]> {
    let mut names = Vec::new();
    for variant in &data.variants {
        if !variant.fields.is_empty() {
            return Err(Error::new_spanned(&variant.fields, "a variant that is stored cannot hold data"));
        }
        claim(&mut names, Settings::name_of(&variant.attrs, &variant.ident)?, variant)?;
    }
    if names.is_empty() {
        return Err(Error::new_spanned(&input.ident, "an enum that is stored needs at least one variant"));
    }
    let base =
        repr(&input.attrs, &["u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"]).ok_or_else(|| {
            Error::new_spanned(
                &input.ident,
                "say which integer stores this enum, for example with #[repr(u8)]",
            )
        })?;
    let variants: Vec<_> = data.variants.iter().map(|variant| &variant.ident).collect();
    Ok([
        quote!(1),
        quote!(::esker::__private::Form::enumeration(#name, &[#((#names, Self::#variants as #base)),*])),
        quote! {
            let __number = match __value { #(Self::#variants => Self::#variants as #base),* };
            ::esker::Element::store_element(&__number, __out)
        },
        quote! {
            match <#base as ::esker::Element>::load_element(__input)? {
                #(__number if __number == Self::#variants as #base => ::esker::Result::Ok(Self::#variants),)*
                __number => ::esker::Result::Err(::esker::__private::no_variant(#name, __number.into())),
            }
        },
    ])
}
