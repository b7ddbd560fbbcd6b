//! Data transforms: arithmetic that a transfer applies to each number in memory.

use esker_array::Datatype;
use esker_array::convert::Converter;

use crate::c::*;
use crate::types::Type;

/// The most operators and brackets in an expression, which bounds the depth of its tree.
const MOST_PARTS: usize = 1000;

#[derive(PartialEq)]
pub struct Transform {
    pub text: Vec<u8>,
    root: Node,
}

#[derive(PartialEq)]
enum Node {
    Element,
    /// A value, and whether it is an integer.
    Constant(f64, bool),
    Operation(u8, Box<[Node; 2]>),
}

impl Node {
    fn join(operator: u8, left: Self, right: Self) -> Self {
        let (&Self::Constant(_, one), &Self::Constant(_, other)) = (&left, &right) else {
            return Self::Operation(operator, Box::new([left, right]));
        };
        let is_integer = one && other;
        Self::Constant(Self::Operation(operator, Box::new([left, right])).value(0.0, is_integer), is_integer)
    }

    /// As in C, each step on integers drops its fraction.
    fn value(&self, element: f64, is_integer: bool) -> f64 {
        let (operator, [left, right]) = match self {
            Self::Element => return element,
            Self::Constant(value, _) => return *value,
            Self::Operation(operator, sides) => {
                (operator, sides.each_ref().map(|side| side.value(element, is_integer)))
            }
        };
        let value = match operator {
            b'+' => left + right,
            b'-' => left - right,
            b'*' => left * right,
            _ => left / right,
        };
        if is_integer { value.trunc() } else { value }
    }
}

/// The text that is still to be read.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn accept(&mut self, signs: &[u8]) -> Option<u8> {
        self.0 = self.0.trim_ascii_start();
        self.0.bytes().next().filter(|sign| signs.contains(sign)).inspect(|_| self.0 = &self.0[1..])
    }

    fn take(&mut self, belongs: fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.find(|next| !belongs(next)).unwrap_or(self.0.len()));
        taken
    }

    fn chain(&mut self, signs: &[u8], part: fn(&mut Self) -> Option<Node>) -> Option<Node> {
        let mut node = part(self)?;
        while let Some(operator) = self.accept(signs) {
            node = Node::join(operator, node, part(self)?);
        }
        Some(node)
    }

    fn sum(&mut self) -> Option<Node> {
        self.chain(b"+-", |parser| parser.chain(b"*/", Self::factor))
    }

    fn factor(&mut self) -> Option<Node> {
        match self.accept(b"(+-") {
            Some(b'(') => return self.sum().filter(|_| self.accept(b")").is_some()),
            Some(sign) => return Some(Node::join(sign, Node::Constant(0.0, true), self.factor()?)),
            None if !self.take(|next| next.is_ascii_alphabetic()).is_empty() => {
                self.take(|next| next.is_ascii_alphanumeric());
                return Some(Node::Element);
            }
            None => {}
        }
        let all = self.0;
        self.take(|next| next.is_ascii_digit() || next == '.');
        if let Some(rest) = self.0.strip_prefix(['e', 'E']) {
            self.0 = rest.strip_prefix(['+', '-']).unwrap_or(rest);
            self.take(|next| next.is_ascii_digit());
        }
        let number = &all[..all.len() - self.0.len()];
        Some(Node::Constant(number.parse().ok()?, number.bytes().all(|byte| byte.is_ascii_digit())))
    }
}

impl Transform {
    pub fn new(text: &[u8]) -> Result<Self> {
        let is_short = text.iter().filter(|byte| b"(+-*/".contains(byte)).count() <= MOST_PARTS;
        let mut parser = Parser(str::from_utf8(text).ok().filter(|_| is_short).unwrap_or_default());
        let root = parser.sum().filter(|_| parser.0.is_empty());
        let root =
            root.ok_or_else(|| failure!(ARGS, BADVALUE, "unable to generate parse tree from expression"))?;
        Ok(Self { text: text.to_vec(), root })
    }

    pub fn apply(&self, memory: &Type, packed: &mut [u8]) -> Result {
        let datatype = memory.stored()?;
        let is_integer = match datatype.class {
            _ if self.root == Node::Element => return Ok(()),
            esker_array::Class::Integer { .. } => true,
            esker_array::Class::Float(_) => false,
            _ => return fail!(ARGS, BADVALUE, "Cannot perform data transform on this type."),
        };
        let (widen, narrow) =
            (Converter::new(&datatype, &Datatype::F64)?, Converter::new(&Datatype::F64, &datatype)?);
        let mut room = [[0; 8]; 1024];
        for part in packed.chunks_mut(room.len() * datatype.size) {
            let values = &mut room[..part.len() / datatype.size];
            widen.convert_into(part, values.as_flattened_mut())?;
            for value in &mut *values {
                *value = self.root.value(f64::from_ne_bytes(*value), is_integer).to_ne_bytes();
            }
            narrow.convert_into(values.as_flattened(), part)?;
        }
        Ok(())
    }
}
