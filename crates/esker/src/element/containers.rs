//! Arrays and lists as elements.

use esker_array::{Class, Datatype};
use esker_error::{Result, ensure};

use super::{Decoder, Element, Encoder, Form};

impl<T: Element, const N: usize> Element for [T; N] {
    const STORED_PARTS: usize = T::STORED_PARTS;

    fn stored_form() -> Form {
        const { assert!(N > 0, "an array that is stored cannot be empty") };
        let (mut item, mut shape) = (T::stored_form(), vec![N as u64]);
        let size = N * item.datatype.size;
        // An array of arrays is one array with more axes, as in NumPy.
        if let Class::Array { shape: inner, .. } = &item.datatype.class {
            shape.extend(inner);
            item = item.parts.remove(0);
        }
        let class = Class::Array { shape, base: Box::new(item.datatype.clone()) };
        Form { parts: vec![item], ..Form::of(Datatype { size, class }) }
    }

    fn store_element(value: &Self, out: &mut Encoder<'_>) -> Result<()> {
        out.put_all(value)
    }

    fn load_element(input: &mut Decoder<'_>) -> Result<Self> {
        let mut outcome = Ok(());
        let items =
            std::array::from_fn(|_| T::load_element(input).map_err(|error| outcome = Err(error)).ok());
        outcome.map(|()| items.map(|item| item.expect("no item failed")))
    }

    fn stored_bytes(values: &[Self]) -> Option<&[u8]> {
        T::stored_bytes(values.as_flattened())
    }

    fn stored_bytes_mut(values: &mut [Self]) -> Option<&mut [u8]> {
        T::stored_bytes_mut(values.as_flattened_mut())
    }
}

impl<T: Element> Element for Vec<T> {
    const STORED_PARTS: usize = T::STORED_PARTS;

    fn stored_form() -> Form {
        let item = T::stored_form();
        Form { datatype: Datatype::sequence(item.datatype.clone()), name: "", parts: vec![item] }
    }

    fn store_element(value: &Self, out: &mut Encoder<'_>) -> Result<()> {
        ensure!(u32::try_from(value.len()).is_ok(), Limit, "a list must have under 2^32 items");
        // The items may put strings and lists of their own in the heap, so they go there last.
        let start = out.elements.bytes.len();
        out.put_all(value)?;
        let items = out.elements.bytes.split_off(start);
        out.elements.push_slot(value.len(), &items);
        Ok(())
    }

    fn load_element(input: &mut Decoder<'_>) -> Result<Self> {
        let (count, mut items) = input.take_slot();
        items.take_all(count)
    }
}
