//! BP5 values as JSON and as text.

use esker_array::Datatype;
use esker_array::convert::Converter;
use esker_bp5::{Type, Value};
use serde_json::{Value as Json, json};

/// The most elements of an array to show in a line of text.
const MOST_SHOWN: usize = 8;

/// JSON has no numbers that are not finite.
pub fn float(number: f64) -> Json {
    if number.is_finite() { json!(number) } else { json!(number.to_string()) }
}

fn element(element: Type, bytes: &[u8]) -> Json {
    macro_rules! number {
        ($number:ty) => {
            <$number>::from_ne_bytes(bytes.try_into().expect("it is one element"))
        };
    }
    let pair = |part| elements(part, bytes).collect();
    match element {
        Type::I8 | Type::Char => json!(number!(i8)),
        Type::I16 => json!(number!(i16)),
        Type::I32 => json!(number!(i32)),
        Type::I64 => json!(number!(i64)),
        Type::U8 | Type::String | Type::Bool => json!(number!(u8)),
        Type::U16 => json!(number!(u16)),
        Type::U32 => json!(number!(u32)),
        Type::U64 => json!(number!(u64)),
        // By way of text, so that 0.1 does not become 0.10000000149011612.
        Type::F32 => float(number!(f32).to_string().parse().expect("a float's text is a float")),
        Type::F64 => float(number!(f64)),
        Type::ComplexF32 => pair(Type::F32),
        Type::ComplexF64 => pair(Type::F64),
        Type::ComplexLongDouble => pair(Type::LongDouble),
        Type::LongDouble => {
            let (converter, mut double) = (Converter::new(&element.datatype(), &Datatype::F64), [0; 8]);
            converter
                .and_then(|converter| converter.convert_into(bytes, &mut double))
                .expect("floats convert");
            float(f64::from_ne_bytes(double))
        }
    }
}

pub fn elements(kind: Type, bytes: &[u8]) -> impl Iterator<Item = Json> {
    bytes.chunks_exact(kind.size()).map(move |bytes| element(kind, bytes))
}

fn items(value: &Value) -> Box<dyn Iterator<Item = Json> + '_> {
    match value.element() {
        Type::String => Box::new(value.texts().map(|text| json!(String::from_utf8_lossy(text)))),
        kind => Box::new(elements(kind, value.bytes())),
    }
}

pub fn to_json(value: &Value) -> Json {
    if value.is_array() { items(value).collect() } else { items(value).next().into() }
}

pub fn shown(value: &Value) -> String {
    let text = |item: Json| item.to_string();
    let first = items(value).take(MOST_SHOWN).map(text).collect::<Vec<_>>().join(", ");
    match value.count() {
        _ if !value.is_array() => first,
        ..=MOST_SHOWN => format!("[{first}]"),
        count => format!("[{first}, … {count} in all]"),
    }
}
