//! A struct, which is stored as a compound type, or as the one value that it wraps.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{DeriveInput, Error, Fields, GenericArgument, Ident, PathArguments, Result, Type};

use crate::settings::{Settings, claim, repr};

/// The bodies of `stored_form`, `store_element` and `load_element`.
pub fn bodies(input: &DeriveInput, name: &str, fields: &Fields) -> Result<[TokenStream; 3]> {
    let is_wrapper = matches!(fields, Fields::Unnamed(_)) && fields.len() == 1;
    let is_packed = repr(&input.attrs, &["packed"]).is_some();
    let (mut names, mut forms, mut stores, mut loads) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (at, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
        let (Settings { rename, skip }, ty) = (Settings::of(&field.attrs)?, &field.ty);
        if skip {
            loads.push(quote_spanned!(ty.span()=> #member: <#ty as ::core::default::Default>::default()));
            continue;
        }
        if mentions(ty, &input.ident) {
            return Err(Error::new_spanned(ty, "a type that is stored cannot contain itself"));
        }
        if is_wrapper && rename.is_some() {
            return Err(Error::new_spanned(field, "a wrapper is stored as its value, which has no name"));
        }
        // NumPy gives these names to fields that have none.
        let usual = || field.ident.as_ref().map_or(format!("f{at}"), |ident| ident.unraw().to_string());
        claim(&mut names, rename.unwrap_or_else(usual), field)?;
        // The span puts the compiler's complaint about a field's type on that type.
        let element = quote_spanned!(ty.span()=> <#ty as ::esker::Element>);
        // Nobody may borrow a field of a packed struct, so that is copied.
        let value = if is_packed { quote!({ __value.#member }) } else { quote!(__value.#member) };
        forms.push(quote!(#element::stored_form()));
        stores.push(quote!(#element::store_element(&#value, __out)?;));
        loads.push(quote!(#member: #element::load_element(__input)?));
    }
    if names.is_empty() {
        return Err(Error::new_spanned(&input.ident, "a struct that is stored needs at least one field"));
    }
    let compound = quote!(::esker::__private::Form::compound(#name, [#((#names, #forms)),*]));
    Ok([
        if is_wrapper { forms.remove(0) } else { compound },
        quote!(#(#stores)* ::esker::Result::Ok(())),
        quote!(::esker::Result::Ok(Self { #(#loads),* })),
    ])
}

/// Whether `ty` is the struct `own`, or is made of it.
fn mentions(ty: &Type, own: &Ident) -> bool {
    match ty {
        Type::Array(array) => mentions(&array.elem, own),
        Type::Path(ty) => {
            let inside = |it: &GenericArgument| matches!(it, GenericArgument::Type(ty) if mentions(ty, own));
            ty.path.segments.iter().any(|segment| {
                (ty.path.segments.len() == 1 && (segment.ident == *own || segment.ident == "Self"))
                    || matches!(&segment.arguments, PathArguments::AngleBracketed(it) if it.args.iter().any(inside))
            })
        }
        _ => false,
    }
}
