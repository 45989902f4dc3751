//! Describes the memory that a variable stands for, and what lies at each byte of it.

use crate::dwarf::Variable;
use crate::dwarf::types::{Member, Shape, Type};
use crate::evaluate::{Elements, Frame, Place};

/// A variable's own memory, or the memory that it owns or points to.
pub(super) struct Storage<'a> {
    pub variable: &'a Variable,
    pub address: u64,
    /// The type of the value, or of each element if there are several. This is never an array.
    pub element: &'a Type,
    pub element_size: u64,
    pub length: u64,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Single,
    Array,
    /// There may be room for more, as in a `std::vector` or in an array of unknown length.
    Open,
    /// Only the first of the structs that a pointer points to is known to be there.
    Pointed,
}

/// What lies at one byte of a variable.
pub(super) enum Content<'a> {
    Value(Leaf<'a>),
    Padding,
    /// The program may keep anything there, or the debug information does not say.
    Unknown,
}

/// A value that is no array and no struct.
pub(super) struct Leaf<'a> {
    pub value_type: &'a Type,
    /// The offset of the byte within the value.
    pub offset: u64,
    /// The innermost member of a struct that holds the value.
    pub member: Option<&'a str>,
    pub is_in_array: bool,
}

impl<'a> Storage<'a> {
    /// Returns the memory of a variable, and that which it points to or owns.
    pub fn all_of(variable: &'a Variable, frame: &Frame) -> impl Iterator<Item = Self> + use<'a> {
        // A Fortran argument is its caller's variable, which may be larger or of another type.
        let is_borrowed = variable.is_fortran && variable.is_parameter;
        let place = if is_borrowed {
            None
        } else {
            frame.place_of(variable)
        };
        let found = place.map(|place| {
            [
                Self::own(variable, &place, frame),
                Self::indirect(variable, &place, frame),
            ]
        });
        found.into_iter().flatten().flatten()
    }

    fn own(variable: &'a Variable, place: &Place, frame: &Frame) -> Option<Self> {
        let value_type = &*variable.value_type;
        let Shape::Array(array) = &value_type.shape else {
            return Self::single(variable, place, value_type, Kind::Single);
        };
        let is_fortran_pointer = array.data.is_some() && !array.is_allocatable;
        if is_fortran_pointer || frame.exists(array, place) == Some(false) {
            return None;
        }
        Self::several(variable, frame.elements(array, place)?, Kind::Array)
    }

    fn indirect(variable: &'a Variable, place: &Place, frame: &Frame) -> Option<Self> {
        match &variable.value_type.shape {
            Shape::Pointer(target) if matches!(target.shape, Shape::Struct(_)) => Self::single(
                variable,
                &Place::Memory(frame.unsigned(place, 8)?),
                target,
                Kind::Pointed,
            ),
            _ => Self::several(
                variable,
                frame.vector_elements(&variable.value_type, place)?,
                Kind::Open,
            ),
        }
    }

    fn single(
        variable: &'a Variable,
        place: &Place,
        element: &'a Type,
        kind: Kind,
    ) -> Option<Self> {
        let Place::Memory(address) = *place else {
            return None;
        };
        let element_size = element.size.filter(|&size| size > 0)?;
        Some(Self {
            variable,
            address,
            element,
            element_size,
            length: 1,
            kind,
        })
    }

    fn several(variable: &'a Variable, elements: Elements<'a>, kind: Kind) -> Option<Self> {
        let mut element = elements.value_type;
        let kind = if elements.count.is_some() {
            kind
        } else {
            Kind::Open
        };
        let bytes = elements.count.unwrap_or(1).checked_mul(element.size?)?;
        while let Shape::Array(inner) = &element.shape {
            element = &inner.element;
        }
        let first = Self::single(variable, &elements.first, element, kind)?;
        Some(Self {
            length: bytes / first.element_size,
            ..first
        })
    }

    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.length * self.element_size)
    }

    pub fn contains(&self, address: u64) -> bool {
        (self.address..self.end()).contains(&address)
    }

    /// Whether nothing beyond `end` can belong to the variable.
    pub fn has_known_end(&self) -> bool {
        let is_open_ended = match &self.element.shape {
            Shape::Struct(members) => members.last().is_some_and(|last| {
                matches!(&last.value_type.shape, Shape::Array(array) if array.data.is_none())
                    && last.value_type.size.unwrap_or(0) == 0
            }),
            _ => false,
        };
        matches!(self.kind, Kind::Single | Kind::Array) && !is_open_ended
    }

    pub fn content_at(&self, address: u64) -> Content<'a> {
        let is_array = self.kind != Kind::Single;
        let is_beyond = address >= self.end() && self.kind != Kind::Pointed;
        // An array of bytes may hold anything.
        if address < self.address || is_beyond || (is_array && self.element_size == 1) {
            return Content::Unknown;
        }
        let offset = (address - self.address) % self.element_size;
        content_of(Leaf {
            value_type: self.element,
            offset,
            member: None,
            is_in_array: is_array,
        })
    }
}

/// Descends through structs and arrays. `leaf` is not yet a real one.
fn content_of(mut leaf: Leaf) -> Content {
    loop {
        leaf = match &leaf.value_type.shape {
            Shape::Scalar(_) | Shape::Enumeration(_) | Shape::Pointer(_) => {
                return Content::Value(leaf);
            }
            Shape::Array(array) if array.data.is_none() => match array.element.size {
                Some(size @ 2..) => Leaf {
                    value_type: &array.element,
                    offset: leaf.offset % size,
                    is_in_array: true,
                    ..leaf
                },
                _ => return Content::Unknown,
            },
            Shape::Struct(members) => {
                let Some(member) = member_at(members, leaf.offset) else {
                    return Content::Padding;
                };
                let own_name = member
                    .name
                    .as_deref()
                    .filter(|name| !name.starts_with("_M_"));
                Leaf {
                    value_type: &member.value_type,
                    offset: leaf.offset - member.offset,
                    member: own_name.or(leaf.member),
                    is_in_array: own_name.is_none() && leaf.is_in_array,
                }
            }
            _ => return Content::Unknown,
        };
    }
}

/// A member may lie in the padding of a base class, so the last that holds the byte is taken. One
/// of unknown size reaches to the next.
fn member_at(members: &[Member], offset: u64) -> Option<&Member> {
    let holds_data = |member: &&Member| !matches!(&member.value_type.shape, Shape::Struct(inner) if inner.is_empty());
    let before = members
        .iter()
        .filter(holds_data)
        .filter(|member| member.offset <= offset);
    let member = before.max_by_key(|member| member.offset)?;
    member
        .value_type
        .size
        .is_none_or(|size| size == 0 || offset - member.offset < size)
        .then_some(member)
}
