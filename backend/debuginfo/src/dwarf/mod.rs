//! Turns a module's debug information into types, variables and functions that own their data.

mod index;
mod reader;
mod scopes;
mod type_reader;
pub(crate) mod types;

use std::sync::Arc;

use gimli::{DebugInfoOffset, DwarfSections, Encoding, EndianSlice, NativeEndian, UnitOffset};

use crate::budget::Budget;
pub(crate) use index::Index;
use reader::UnitReader;
use types::Type;

pub(crate) type Slice<'data> = EndianSlice<'data, NativeEndian>;
type Entry<'data> = gimli::DebuggingInformationEntry<Slice<'data>>;
type Sections = DwarfSections<Vec<u8>>;

/// The place of one entry of a module's debug information.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct EntryId {
    unit: DebugInfoOffset,
    entry: UnitOffset,
}

/// A small program that computes a place or a number.
pub(crate) struct Expression {
    pub code: Vec<u8>,
    pub encoding: Encoding,
}

/// Where a variable is while the code is at one address.
pub(crate) enum Location {
    Computed(Expression),
    /// The variable lies at this address of its module.
    Static(u64),
    Constant(Vec<u8>),
    OptimisedAway,
}

pub(crate) struct Variable {
    pub name: String,
    pub value_type: Arc<Type>,
    pub location: Location,
    /// The variable has one place for all its life. Otherwise its place may be one from which the
    /// compiler has only copied its value.
    pub is_fixed: bool,
    pub is_parameter: bool,
    pub is_fortran: bool,
}

/// A function that the code is in, with the variables that are in scope.
#[derive(Default)]
pub(crate) struct Function {
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The line of the function's heading.
    pub first_line: Option<u32>,
    pub is_c: bool,
    pub variables: Vec<Arc<Variable>>,
    /// The compiler has made the function, as it makes the `main` of a Fortran program.
    pub is_generated: bool,
}

/// A call, and what the caller still knows of the values that it passed in registers.
pub(crate) struct OutgoingCall {
    pub callee: String,
    pub arguments: Vec<(u16, Expression)>,
}

/// All that is known about one address of a module's code.
pub(crate) struct CodePoint {
    /// The functions, with the innermost first. All but the last were inlined.
    pub functions: Vec<Function>,
    pub frame_base: Option<Expression>,
    pub call: Option<OutgoingCall>,
    /// The compiler may have put a nameless temporary where a variable is not yet in use.
    pub may_hide_temporaries: bool,
}

pub(crate) fn code_point(
    sections: &Sections,
    function: EntryId,
    address: u64,
    budget: &Budget,
) -> Option<CodePoint> {
    with_entry(sections, function, budget, |reader, entry| {
        reader.address = Some(address);
        reader.code_point(entry, address)
    })
}

pub(crate) fn static_variable(
    sections: &Sections,
    id: EntryId,
    budget: &Budget,
) -> Option<Variable> {
    with_entry(sections, id, budget, |reader, entry| reader.variable(entry))
}

fn with_entry<Output>(
    sections: &Sections,
    id: EntryId,
    budget: &Budget,
    read: impl for<'data> FnOnce(&mut UnitReader<'_, 'data>, &Entry<'data>) -> Option<Output>,
) -> Option<Output> {
    let dwarf = borrow(sections);
    let unit = dwarf.unit(dwarf.unit_header(id.unit).ok()?).ok()?;
    let mut reader = UnitReader::new(&dwarf, &unit, budget)?;
    read(&mut reader, &unit.entry(id.entry).ok()?)
}

fn borrow(sections: &Sections) -> gimli::Dwarf<Slice<'_>> {
    sections.borrow(|bytes| EndianSlice::new(bytes, NativeEndian))
}
