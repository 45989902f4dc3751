//! Reads the attributes and the children of the entries of one compilation unit.

use std::collections::HashMap;
use std::sync::Arc;

use gimli::{AttributeValue, DwAt, Dwarf, Operation, Unit, UnitOffset, constants};

use super::types::Type;
use super::{Entry, Expression, Location, Slice};
use crate::budget::Budget;

const MAX_TEXT_BYTES: usize = 300;
const MAX_EXPRESSION_BYTES: usize = 400;
const MAX_CHILDREN: usize = 10_000;
/// An entry may take its attributes from another, and that from a third.
const MAX_ORIGINS: usize = 4;

pub(super) type Value<'data> = AttributeValue<Slice<'data>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    C,
    Fortran,
    Other,
}

pub(super) struct UnitReader<'unit, 'data> {
    pub dwarf: &'unit Dwarf<Slice<'data>>,
    pub unit: &'unit Unit<Slice<'data>>,
    pub budget: &'unit Budget,
    pub language: Language,
    /// The address of the code for which locations are chosen.
    pub address: Option<u64>,
    /// The types that have been read, by their entry and the depth that was left for them.
    pub types: HashMap<(UnitOffset, u32), Arc<Type>>,
}

impl<'unit, 'data> UnitReader<'unit, 'data> {
    pub fn new(
        dwarf: &'unit Dwarf<Slice<'data>>,
        unit: &'unit Unit<Slice<'data>>,
        budget: &'unit Budget,
    ) -> Option<Self> {
        let root = unit.entry(unit.header.root_offset()).ok()?;
        let name = match root.attr_value(constants::DW_AT_language) {
            Some(Value::Language(language)) => language.static_string().unwrap_or_default(),
            _ => "",
        };
        let language = match name {
            "DW_LANG_C" | "DW_LANG_C89" | "DW_LANG_C99" | "DW_LANG_C11" | "DW_LANG_C17" => {
                Language::C
            }
            _ if name.starts_with("DW_LANG_Fortran") => Language::Fortran,
            _ => Language::Other,
        };
        Some(Self {
            dwarf,
            unit,
            budget,
            language,
            address: None,
            types: HashMap::new(),
        })
    }

    pub fn children(&self, parent: &Entry<'data>) -> Option<Vec<Entry<'data>>> {
        let mut children = Vec::new();
        if !parent.has_children() {
            return Some(children);
        }
        let mut cursor = self.unit.entries_at_offset(parent.offset()).ok()?;
        cursor.next_entry().ok()?;
        cursor.next_entry().ok()?;
        while let Some(child) = cursor.current() {
            self.budget.check_time()?;
            if children.len() == MAX_CHILDREN || child.attrs().len() > 64 {
                return None;
            }
            children.push(child.clone());
            cursor.next_sibling().ok()?;
        }
        Some(children)
    }

    pub fn referred_entry(&self, reference: Value<'data>) -> Option<Entry<'data>> {
        let offset = match reference {
            Value::UnitRef(offset) => offset,
            Value::DebugInfoRef(offset) => offset.to_unit_offset(&self.unit.header)?,
            _ => return None,
        };
        self.unit.entry(offset).ok()
    }

    /// Returns an attribute of the entry, or else of the declaration that it is an instance of.
    pub fn attribute(&self, entry: &Entry<'data>, name: DwAt) -> Option<Value<'data>> {
        let mut origin: Option<Entry> = None;
        for _ in 0..MAX_ORIGINS {
            let current = origin.as_ref().unwrap_or(entry);
            if let Some(value) = current.attr_value(name) {
                return Some(value);
            }
            let reference = current
                .attr_value(constants::DW_AT_abstract_origin)
                .or(current.attr_value(constants::DW_AT_specification))?;
            origin = Some(self.referred_entry(reference)?);
        }
        None
    }

    pub fn number(&self, entry: &Entry<'data>, name: DwAt) -> Option<u64> {
        self.attribute(entry, name)?.udata_value()
    }

    /// Names end up in findings, so they must not be able to steer a terminal.
    pub fn text(&self, value: Value<'data>) -> Option<String> {
        let bytes = self.dwarf.attr_string(self.unit, value).ok()?.slice();
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT_BYTES)]);
        Some(text.replace(char::is_control, " "))
    }

    pub fn name(&self, entry: &Entry<'data>) -> Option<String> {
        self.text(self.attribute(entry, constants::DW_AT_name)?)
    }

    pub fn contains(&self, entry: &Entry<'data>, address: u64) -> Option<bool> {
        let mut ranges = self.dwarf.die_ranges(self.unit, entry).ok()?;
        while let Some(range) = ranges.next().ok()? {
            if (range.begin..range.end).contains(&address) {
                return Some(true);
            }
        }
        Some(false)
    }

    /// Returns the expression that an attribute holds, or the one of its list that applies.
    pub fn expression(&self, value: Value<'data>) -> Option<Expression> {
        let code = match value.exprloc_value() {
            Some(expression) => expression.0,
            None => self.listed_expression(value)?,
        };
        (!code.is_empty() && code.len() <= MAX_EXPRESSION_BYTES).then(|| Expression {
            code: code.to_vec(),
            encoding: self.unit.encoding(),
        })
    }

    fn listed_expression(&self, list: Value<'data>) -> Option<Slice<'data>> {
        let address = self.address?;
        let mut list = self.dwarf.attr_locations(self.unit, list).ok()??;
        while let Some(item) = list.next().ok()? {
            if (item.range.begin..item.range.end).contains(&address) {
                return Some(item.data.0);
            }
        }
        None
    }

    /// Returns the address of a variable that lies in the module's own data.
    pub fn static_address(&self, variable: &Entry<'data>) -> Option<u64> {
        let expression = variable
            .attr_value(constants::DW_AT_location)?
            .exprloc_value()?;
        let mut operations = expression.operations(self.unit.encoding());
        let address = match operations.next().ok()?? {
            Operation::Address { address } => address,
            Operation::AddressIndex { index } => self.dwarf.address(self.unit, index).ok()?,
            _ => return None,
        };
        // The linker gives the address 0 to what it has left out.
        (address != 0 && operations.next().ok()?.is_none()).then_some(address)
    }

    pub fn location(&self, variable: &Entry<'data>) -> Location {
        if let Some(address) = self.static_address(variable) {
            return Location::Static(address);
        }
        let location = match variable.attr_value(constants::DW_AT_location) {
            Some(value) => self.expression(value).map(Location::Computed),
            None => self.constant(variable).map(Location::Constant),
        };
        location.unwrap_or(Location::OptimisedAway)
    }

    fn constant(&self, variable: &Entry<'data>) -> Option<Vec<u8>> {
        match self.attribute(variable, constants::DW_AT_const_value)? {
            Value::Block(bytes) => Some(bytes[..bytes.len().min(MAX_EXPRESSION_BYTES)].to_vec()),
            value => Some(integer(&value)?.to_le_bytes().to_vec()),
        }
    }
}

/// Only a number that is stored as signed is negative, whatever the highest bit of another is.
pub(super) fn integer(value: &Value) -> Option<i64> {
    match value {
        Value::Sdata(number) => Some(*number),
        _ => value.udata_value().map(|number| number as i64),
    }
}
