//! Writes values out, briefly enough for a cell of a table.
//!
//! No address is printed. Addresses differ between ranks that are otherwise alike, and would hide
//! the differences that matter.

use crate::dwarf::Variable;
use crate::dwarf::types::{Array, Member, Scalar, Shape, Type};
use crate::evaluate::{Elements, Frame, Place};

const MAX_ELEMENTS: u64 = 6;
const MAX_MEMBERS: usize = 6;
const MAX_TEXT_BYTES: u64 = 40;
/// Arrays, structs and pointers are followed for this many levels.
const MAX_DEPTH: u32 = 3;
/// A list takes no further item once it is this long.
const MAX_LIST_BYTES: usize = 60;

/// Returns `None` if the value has been optimised away.
pub(super) fn variable(frame: &Frame, variable: &Variable) -> Option<String> {
    let printer = Printer {
        frame,
        is_fortran: variable.is_fortran,
    };
    printer.value(&variable.value_type, &frame.place_of(variable)?, MAX_DEPTH)
}

struct Printer<'a> {
    frame: &'a Frame<'a>,
    is_fortran: bool,
}

impl Printer<'_> {
    fn value(&self, value_type: &Type, place: &Place, depth: u32) -> Option<String> {
        let frame = self.frame;
        match &value_type.shape {
            Shape::Scalar(scalar) => self.scalar(*scalar, value_type, place),
            Shape::Enumeration(values) => {
                let number = frame.signed(place, value_type.size?)?;
                let found = values.iter().find(|(value, _)| *value == number);
                Some(found.map_or(number.to_string(), |(_, name)| name.clone()))
            }
            Shape::Text(length) => {
                let length = frame.bound(length.as_ref()?, place)?.try_into().ok()?;
                self.text(place, Some(length))
            }
            Shape::Reference(target) => {
                self.value(target, &Place::Memory(frame.unsigned(place, 8)?), depth)
            }
            Shape::Pointer(target) => self.pointer(target, frame.unsigned(place, 8)?, depth),
            Shape::Opaque => Some("…".into()),
            _ if depth == 0 => Some("…".into()),
            Shape::Array(array) => self.array(array, place, depth - 1),
            Shape::Struct(members) => self.structure(value_type, members, place, depth - 1),
        }
    }

    fn scalar(&self, scalar: Scalar, value_type: &Type, place: &Place) -> Option<String> {
        let frame = self.frame;
        let size = value_type.size?;
        Some(match scalar {
            Scalar::Real => self.real(value_type, size, place)?,
            Scalar::Complex => {
                let part = |offset| self.real(value_type, size / 2, &place.at(offset));
                format!("({}, {})", part(0)?, part(size / 2)?)
            }
            _ if size > 8 => "…".into(),
            Scalar::Signed => frame.signed(place, size)?.to_string(),
            Scalar::Unsigned => frame.unsigned(place, size)?.to_string(),
            Scalar::Character => match frame.unsigned(place, 1)? as u8 {
                byte if is_letter(value_type) => format!("'{}'", byte.escape_ascii()),
                byte if value_type.name.starts_with('u') => byte.to_string(),
                byte => (byte as i8).to_string(),
            },
            Scalar::Boolean => {
                let is_true = frame.unsigned(place, size)? != 0;
                if self.is_fortran {
                    format!(".{is_true}.")
                } else {
                    is_true.to_string()
                }
            }
        })
    }

    fn real(&self, value_type: &Type, size: u64, place: &Place) -> Option<String> {
        let is_extended =
            value_type.name.ends_with("long double") || value_type.name.ends_with("(kind=10)");
        Some(match size {
            4 => format!(
                "{:?}",
                f32::from_bits(self.frame.unsigned(place, 4)? as u32)
            ),
            8 => format!("{:?}", f64::from_bits(self.frame.unsigned(place, 8)?)),
            16 if is_extended => {
                let mantissa = self.frame.unsigned(place, 8)? as f64 / 2_f64.powi(63);
                let sign_and_exponent = self.frame.unsigned(&place.at(8), 2)? as i32;
                let size = mantissa * 2_f64.powi((sign_and_exponent & 0x7fff) - 16383);
                format!(
                    "{:?}",
                    if sign_and_exponent >> 15 == 1 {
                        -size
                    } else {
                        size
                    }
                )
            }
            _ => "…".into(),
        })
    }

    fn pointer(&self, target: &Type, address: u64, depth: u32) -> Option<String> {
        let place = Place::Memory(address);
        if address == 0 {
            Some("null".into())
        } else if self.frame.bytes(&place, 1).is_none() {
            Some("invalid address".into())
        } else if is_letter(target) {
            self.text(&place, None)
        } else if depth == 0 || matches!(target.shape, Shape::Opaque) {
            Some("not null".into())
        } else {
            let value = self.value(target, &place, depth - 1);
            Some(value.map_or("not null".into(), |value| format!("→ {value}")))
        }
    }

    /// The text ends at a zero byte, or after `length` bytes.
    fn text(&self, place: &Place, length: Option<u64>) -> Option<String> {
        let mut bytes = Vec::new();
        let mut is_cut = length.is_none_or(|length| length > MAX_TEXT_BYTES);
        for offset in 0..length.unwrap_or(u64::MAX).min(MAX_TEXT_BYTES) {
            match self.frame.unsigned(&place.at(offset), 1) {
                None if offset == 0 => return None,
                None | Some(0) => {
                    is_cut = false;
                    break;
                }
                Some(byte) => bytes.push(byte as u8),
            }
        }
        let text = String::from_utf8_lossy(&bytes);
        // Fortran fills its strings up with blanks.
        let shown = if self.is_fortran {
            text.trim_end()
        } else {
            &text
        };
        let ending = if is_cut && shown.len() == text.len() {
            "…"
        } else {
            ""
        };
        Some(format!("{shown:?}{ending}"))
    }

    fn array(&self, array: &Array, place: &Place, depth: u32) -> Option<String> {
        if !self.frame.exists(array, place)? {
            return Some(
                if array.is_allocatable {
                    "not allocated"
                } else {
                    "not associated"
                }
                .into(),
            );
        }
        let elements = self.frame.elements(array, place)?;
        if is_letter(elements.value_type) && array.dimensions.len() == 1 {
            return self.text(&elements.first, elements.count);
        }
        self.list(&elements, depth)
    }

    fn list(&self, elements: &Elements, depth: u32) -> Option<String> {
        let shown = elements.evenly_spaced.unwrap_or(1).min(MAX_ELEMENTS);
        let values = (0..shown).map(|index| {
            let place = elements.first.at(index.wrapping_mul(elements.stride));
            self.value(elements.value_type, &place, depth)
                .unwrap_or("?".into())
        });
        let (text, count) = joined(values);
        Some(match elements.count {
            Some(total) if total == count as u64 => format!("[{text}]"),
            Some(total) => format!("{total} items [{text}, …]"),
            None => format!("[{text}, …]"),
        })
    }

    fn structure(
        &self,
        value_type: &Type,
        members: &[Member],
        place: &Place,
        depth: u32,
    ) -> Option<String> {
        if value_type.library_member("_M_finish").is_some() {
            return self.list(&self.frame.vector_elements(value_type, place)?, depth);
        }
        if let Some((length, _)) = value_type.library_member("_M_string_length") {
            let (start, _) = value_type.library_member("_M_p")?;
            let start = Place::Memory(self.frame.unsigned(&place.at(start), 8)?);
            return self.text(&start, self.frame.unsigned(&place.at(length), 8));
        }
        // This is how `std::array` and `std::complex` hold their values.
        if let [only] = members
            && matches!(only.name.as_deref(), Some("_M_elems" | "_M_value"))
        {
            return self.value(&only.value_type, place, depth + 1);
        }

        let shown: Vec<&Member> = members
            .iter()
            .filter(|member| is_shown(member, value_type))
            .collect();
        let values = shown.iter().take(MAX_MEMBERS).map(|member| {
            let value = self
                .value(&member.value_type, &place.at(member.offset), depth)
                .unwrap_or("?".into());
            match &member.name {
                Some(name) => format!("{name} = {value}"),
                None => value,
            }
        });
        let (text, count) = joined(values);
        Some(match count {
            0 => "…".into(),
            _ if count < shown.len() => format!("{{{text}, …}}"),
            _ => format!("{{{text}}}"),
        })
    }
}

/// Names that begin with an underscore are a library's own, as is most of MPI's status.
fn is_shown(member: &Member, owner: &Type) -> bool {
    match &member.name {
        Some(name) if owner.name == "MPI_Status" => name == "MPI_SOURCE" || name == "MPI_TAG",
        Some(name) => {
            !name.starts_with("_M_") && !name.starts_with("_vptr") && !name.starts_with("__")
        }
        None => member.value_type.size > Some(1),
    }
}

/// Other types of one byte, such as `uint8_t`, hold numbers.
fn is_letter(value_type: &Type) -> bool {
    value_type.name == "char" || value_type.name == "character(kind=1)"
}

/// Joins as many values as there is room for, and returns how many those are.
fn joined(values: impl Iterator<Item = String>) -> (String, usize) {
    let mut taken = Vec::new();
    let mut length = 0;
    for value in values {
        length += value.len() + 2;
        taken.push(value);
        if length >= MAX_LIST_BYTES {
            break;
        }
    }
    (taken.join(", "), taken.len())
}
