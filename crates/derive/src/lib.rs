//! Internal to Esker: the macro behind `#[derive(esker::Element)]`.

mod enumeration;
mod settings;
mod structure;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Result};

use crate::settings::Settings;

/// Stores a struct as a compound type, or an enum as an enumeration. The trait of the same name has the details.
#[proc_macro_derive(Element, attributes(esker))]
pub fn derive_element(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    syn::parse(input).and_then(expand).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    let name = Settings::name_of(&input.attrs, &input.ident)?;
    let [parts, form, store, load] = match &input.data {
        Data::Struct(data) => {
            structure::bound(&mut input.generics, &data.fields)?;
            structure::bodies(&input, &name, &data.fields)?
        }
        Data::Enum(data) => enumeration::bodies(&input, &name, data)?,
        Data::Union(_) => return Err(Error::new_spanned(&input.ident, "a union cannot be stored")),
    };
    let (ident, (parameters, arguments, bounds)) = (&input.ident, input.generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        impl #parameters ::esker::Element for #ident #arguments #bounds {
            const STORED_PARTS: ::core::primitive::usize = #parts;

            fn stored_form() -> ::esker::__private::Form {
                let _ = <Self as ::esker::Element>::STORED_PARTS;
                #form
            }

            #[inline]
            fn store_element(__value: &Self, __out: &mut ::esker::__private::Encoder<'_>) -> ::esker::Result<()> {
                #store
            }

            #[inline]
            fn load_element(__input: &mut ::esker::__private::Decoder<'_>) -> ::esker::Result<Self> {
                #load
            }
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_cannot_be_stored_is_refused_with_its_reason() {
        for (source, reason) in [
            ("union A { a: u8 }", "a union"),
            ("struct A;", "at least one field"),
            ("struct A { #[esker(skip)] a: u8 }", "at least one field"),
            ("struct A { a: u8, #[esker(rename = \"a\")] b: u8 }", "`a` is used twice"),
            ("struct A { #[esker(rename = \"\")] a: u8 }", "cannot be empty"),
            ("struct A { #[esker(name = \"b\")] a: u8 }", "expected `rename"),
            ("struct A { a: Vec<A> }", "cannot contain itself"),
            ("struct A(#[esker(rename = \"b\")] u8);", "has no name"),
            ("enum A { B }", "#[repr(u8)]"),
            ("#[repr(u8)] enum A {}", "at least one variant"),
            ("#[repr(u8)] enum A { B(u8) }", "cannot hold data"),
            ("#[repr(u8)] enum A { #[esker(skip)] B }", "only a struct's field"),
            ("#[repr(u8)] enum A { B, #[esker(rename = \"B\")] C }", "`B` is used twice"),
        ] {
            let message = super::expand(syn::parse_str(source).unwrap()).unwrap_err().to_string();
            assert!(message.contains(reason), "{source}: {message}");
        }
    }
}
