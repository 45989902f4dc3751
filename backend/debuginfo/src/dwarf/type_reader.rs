//! Reads types. Each is followed only to some depth, which also ends a type that refers to itself.

use std::sync::Arc;

use gimli::constants;

use super::reader::{Language, UnitReader, Value, integer};
use super::types::{Array, Bound, Dimension, Member, Scalar, Shape, Type};
use super::{Entry, Location};

/// This is enough for a reference to a vector of small structs.
const MAX_DEPTH: u32 = 16;
/// A pointer uses up this much of the depth, since most of a program can be reached through one.
const POINTER_DEPTH: u32 = 4;
const MAX_ALIASES: usize = 16;
const MAX_NAME_CHARS: usize = 60;

impl<'data> UnitReader<'_, 'data> {
    pub fn type_of(&mut self, entry: &Entry<'data>) -> Arc<Type> {
        self.inner_type(entry, MAX_DEPTH)
    }

    /// Returns the type that an entry refers to.
    fn inner_type(&mut self, entry: &Entry<'data>, depth: u32) -> Arc<Type> {
        let Some(reference) = self.attribute(entry, constants::DW_AT_type) else {
            return Type::opaque("void");
        };
        let Some(entry) = self.referred_entry(reference) else {
            return Type::opaque("?");
        };
        let key = (entry.offset(), depth);
        if let Some(known) = self.types.get(&key) {
            return known.clone();
        }
        let found = self
            .read_aliased(entry, depth)
            .map_or_else(|| Type::opaque("?"), Arc::new);
        self.types.insert(key, found.clone());
        found
    }

    /// Skips qualifiers and typedefs, but keeps the name of the first typedef.
    fn read_aliased(&mut self, mut entry: Entry<'data>, depth: u32) -> Option<Type> {
        self.budget.take_item()?;
        let mut alias = None;
        for _ in 0..MAX_ALIASES {
            match entry.tag() {
                constants::DW_TAG_typedef => alias = alias.or(self.name(&entry)),
                constants::DW_TAG_const_type
                | constants::DW_TAG_volatile_type
                | constants::DW_TAG_restrict_type
                | constants::DW_TAG_atomic_type => {}
                _ => {
                    let found = self.read_type(&entry, depth)?;
                    return Some(Type {
                        name: short_name(&alias.unwrap_or(found.name)),
                        ..found
                    });
                }
            }
            let Some(reference) = entry.attr_value(constants::DW_AT_type) else {
                return Some(Type {
                    name: alias.unwrap_or("void".into()),
                    size: None,
                    shape: Shape::Opaque,
                });
            };
            entry = self.referred_entry(reference)?;
        }
        None
    }

    fn read_type(&mut self, entry: &Entry<'data>, depth: u32) -> Option<Type> {
        let mut name = self.name(entry);
        let mut size = self.number(entry, constants::DW_AT_byte_size);
        let shape = match entry.tag() {
            constants::DW_TAG_base_type => scalar(entry).map(Shape::Scalar),
            constants::DW_TAG_enumeration_type => self.enumeration(entry),
            constants::DW_TAG_string_type => {
                name = Some("character".into());
                Some(Shape::Text(self.text_length(entry, size)))
            }
            _ if depth == 0 => None,
            constants::DW_TAG_array_type => return self.array(entry, depth - 1),
            constants::DW_TAG_structure_type | constants::DW_TAG_class_type => {
                name = name.or(Some("struct".into()));
                self.members(entry, depth - 1).map(Shape::Struct)
            }
            constants::DW_TAG_pointer_type => {
                let target = self.inner_type(entry, depth.saturating_sub(POINTER_DEPTH));
                name = Some(format!("{} *", target.name).replace("* *", "**"));
                size = Some(8);
                Some(Shape::Pointer(target))
            }
            constants::DW_TAG_reference_type | constants::DW_TAG_rvalue_reference_type => {
                let target = self.inner_type(entry, depth.saturating_sub(POINTER_DEPTH));
                name = Some(target.name.clone());
                size = Some(8);
                Some(Shape::Reference(target))
            }
            _ => None,
        };
        Some(Type {
            name: name.unwrap_or("?".into()),
            size,
            shape: shape.unwrap_or(Shape::Opaque),
        })
    }

    fn enumeration(&self, entry: &Entry<'data>) -> Option<Shape> {
        let mut values = Vec::new();
        for child in self.children(entry)? {
            self.budget.take_item()?;
            values.push((
                integer(&child.attr_value(constants::DW_AT_const_value)?)?,
                self.name(&child)?,
            ));
        }
        Some(Shape::Enumeration(values))
    }

    /// Returns `None` for a struct that is only declared, or that has a virtual base class.
    fn members(&mut self, entry: &Entry<'data>, depth: u32) -> Option<Vec<Member>> {
        if entry.has_attr(constants::DW_AT_declaration) {
            return None;
        }
        let mut members = Vec::new();
        for child in self.children(entry)? {
            let is_data = matches!(
                child.tag(),
                constants::DW_TAG_member | constants::DW_TAG_inheritance
            );
            if !is_data || child.has_attr(constants::DW_AT_declaration) {
                continue;
            }
            self.budget.take_item()?;
            let is_bit_field = child.has_attr(constants::DW_AT_bit_size);
            let offset = match self.number(&child, constants::DW_AT_data_bit_offset) {
                Some(bits) => bits / 8,
                None => self.number(&child, constants::DW_AT_data_member_location)?,
            };
            let value_type = if is_bit_field {
                Type::opaque("bit field")
            } else {
                self.inner_type(&child, depth)
            };
            members.push(Member {
                name: self.name(&child),
                offset,
                value_type,
            });
        }
        Some(members)
    }

    fn array(&mut self, entry: &Entry<'data>, depth: u32) -> Option<Type> {
        let mut dimensions = Vec::new();
        for child in self.children(entry)? {
            self.budget.take_item()?;
            dimensions.push(self.dimension(&child)?);
        }
        let expression = |name| self.expression(entry.attr_value(name)?);
        let data = expression(constants::DW_AT_data_location);
        let exists =
            expression(constants::DW_AT_allocated).or(expression(constants::DW_AT_associated));
        let element = self.inner_type(entry, depth);

        let mut size = if data.is_some() { None } else { element.size };
        let mut lengths = Vec::new();
        for length in dimensions.iter().map(Dimension::fixed_length) {
            size = size
                .zip(length)
                .and_then(|(size, length)| size.checked_mul(length));
            lengths.push(length.map(|length| length.to_string()));
        }
        let name = if self.language == Language::Fortran {
            let lengths: Vec<_> = lengths
                .iter()
                .map(|length| length.as_deref().unwrap_or(":"))
                .collect();
            format!("{}, dimension({})", element.name, lengths.join(","))
        } else {
            let lengths: Vec<_> = lengths.into_iter().map(Option::unwrap_or_default).collect();
            format!("{}[{}]", element.name, lengths.join("]["))
        };
        let is_allocatable = entry.has_attr(constants::DW_AT_allocated);
        Some(Type {
            name,
            size,
            shape: Shape::Array(Array {
                element,
                dimensions,
                data,
                exists,
                is_allocatable,
            }),
        })
    }

    fn dimension(&self, entry: &Entry<'data>) -> Option<Dimension> {
        let bound = |name| self.bound(entry.attr_value(name)?);
        let stride = bound(constants::DW_AT_byte_stride);
        if let Some(count) = bound(constants::DW_AT_count) {
            return Some(Dimension {
                lower: Bound::Constant(1),
                upper: Some(count),
                stride,
            });
        }
        let lower = match entry.attr_value(constants::DW_AT_lower_bound) {
            Some(value) => self.bound(value)?,
            None => Bound::Constant((self.language == Language::Fortran).into()),
        };
        Some(Dimension {
            lower,
            upper: bound(constants::DW_AT_upper_bound),
            stride,
        })
    }

    fn bound(&self, value: Value<'data>) -> Option<Bound> {
        if let Some(number) = integer(&value) {
            return Some(Bound::Constant(number));
        }
        let Some(variable) = self.referred_entry(value) else {
            return self.expression(value).map(Bound::Computed);
        };
        let mut its_type =
            self.referred_entry(self.attribute(&variable, constants::DW_AT_type)?)?;
        if let Some(unqualified) = its_type.attr_value(constants::DW_AT_type) {
            its_type = self.referred_entry(unqualified)?;
        }
        Some(Bound::Stored(
            self.location(&variable),
            self.number(&its_type, constants::DW_AT_byte_size)?,
        ))
    }

    fn text_length(&self, entry: &Entry<'data>, size: Option<u64>) -> Option<Bound> {
        let Some(length) = entry.attr_value(constants::DW_AT_string_length) else {
            return Some(Bound::Constant(size?.try_into().ok()?));
        };
        // Unlike an array's bound, this expression gives the place of the number.
        match self.bound(length)? {
            Bound::Computed(place) => Some(Bound::Stored(Location::Computed(place), 8)),
            stored => Some(stored),
        }
    }
}

fn scalar(entry: &Entry) -> Option<Scalar> {
    let Value::Encoding(encoding) = entry.attr_value(constants::DW_AT_encoding)? else {
        return None;
    };
    Some(match encoding {
        constants::DW_ATE_signed => Scalar::Signed,
        constants::DW_ATE_unsigned | constants::DW_ATE_UTF => Scalar::Unsigned,
        constants::DW_ATE_signed_char | constants::DW_ATE_unsigned_char => Scalar::Character,
        constants::DW_ATE_boolean => Scalar::Boolean,
        constants::DW_ATE_float => Scalar::Real,
        constants::DW_ATE_complex_float => Scalar::Complex,
        _ => return None,
    })
}

/// Writes a name as a program would, and not as the compiler spells it out.
fn short_name(name: &str) -> String {
    let name = match name {
        "long int" => "long",
        "short int" => "short",
        "long long int" => "long long",
        "long unsigned int" => "unsigned long",
        "short unsigned int" => "unsigned short",
        "long long unsigned int" => "unsigned long long",
        _ if name.starts_with("basic_string<char,") => "string",
        _ => name,
    };
    let mut short = match name.split_once(", std::allocator<") {
        Some((start, _)) => {
            start.to_owned()
                + &">".repeat(
                    start
                        .matches('<')
                        .count()
                        .saturating_sub(start.matches('>').count()),
                )
        }
        None => name.to_owned(),
    };
    short.truncate(short.floor_char_boundary(MAX_NAME_CHARS));
    short
}
