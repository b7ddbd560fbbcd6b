//! A struct, which is stored as a compound type, or as the one value that it wraps.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    DeriveInput, Error, Fields, GenericArgument, Generics, Ident, PathArguments, Result, Type, parse_quote,
};

use crate::settings::{Settings, claim, repr};

/// Asks of a generic struct's parameters only what its fields need, since a field that is skipped is no element.
pub fn bound(generics: &mut Generics, fields: &Fields) -> Result<()> {
    if generics.type_params().next().is_none() {
        return Ok(());
    }
    for field in fields {
        let needed = if Settings::of(&field.attrs)?.skip {
            quote!(::core::default::Default)
        } else {
            quote!(::esker::Element)
        };
        let ty = &field.ty;
        generics.make_where_clause().predicates.push(parse_quote!(#ty: #needed));
    }
    Ok(())
}

/// The bodies of `STORED_PARTS`, `stored_form`, `store_element` and `load_element`.
pub fn bodies(input: &DeriveInput, name: &str, fields: &Fields) -> Result<[TokenStream; 4]> {
    let stored = fields.iter().filter(|field| Settings::of(&field.attrs).is_ok_and(|it| !it.skip));
    let is_wrapper = matches!(fields, Fields::Unnamed(_)) && stored.count() == 1;
    let is_packed = repr(&input.attrs, &["packed"]).is_some();
    let (mut names, mut elements, mut stores, mut loads) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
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
        stores.push(quote!(#element::store_element(&#value, __out)?;));
        loads.push(quote!(#member: #element::load_element(__input)?));
        elements.push(element);
    }
    if names.is_empty() {
        return Err(Error::new_spanned(&input.ident, "a struct that is stored needs at least one field"));
    }
    let compound =
        quote!(::esker::__private::Form::compound(#name, [#((#names, #elements::stored_form())),*]));
    Ok([
        quote!(#(#elements::STORED_PARTS)+*),
        if is_wrapper { quote!(#(#elements)*::stored_form()) } else { compound },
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
