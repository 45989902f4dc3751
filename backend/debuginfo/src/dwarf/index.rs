//! Lists a module's functions and static variables by address.

use std::ops::Range;

use gimli::{DebugInfoOffset, constants};

use super::reader::UnitReader;
use super::{Entry, EntryId, Sections, borrow};
use crate::budget::Budget;

const MAX_ROWS: usize = 500_000;
/// Several variables may share an address, so a search returns this many on each side of it.
const NEIGHBOURS: usize = 4;

#[derive(Default)]
pub(crate) struct Index {
    functions: Vec<(Range<u64>, EntryId)>,
    statics: Vec<(u64, EntryId)>,
}

impl Index {
    pub fn of(sections: &Sections, budget: &Budget) -> Option<Self> {
        let dwarf = borrow(sections);
        let mut index = Self::default();
        let mut headers = dwarf.units();
        while let Some(header) = headers.next().ok()? {
            budget.check_time()?;
            let offset = header.debug_info_offset()?;
            let unit = dwarf.unit(header).ok()?;
            index.add_unit(&UnitReader::new(&dwarf, &unit, budget)?, offset)?;
        }
        index.functions.sort_by_key(|(range, _)| range.start);
        index.statics.sort_by_key(|&(address, _)| address);
        Some(index)
    }

    fn add_unit(&mut self, reader: &UnitReader, unit: DebugInfoOffset) -> Option<()> {
        let mut cursor = reader.unit.entries();
        // A lambda's code is described inside a class, which is inside a function.
        let mut function_depth = None;
        let mut has_more = cursor.next_entry().ok()?;
        while has_more {
            reader.budget.check_time()?;
            if let Some(entry) = cursor.current() {
                self.add_entry(
                    reader,
                    entry,
                    EntryId {
                        unit,
                        entry: entry.offset(),
                    },
                )?;
                function_depth.take_if(|depth| entry.depth() <= *depth);
                if entry.tag() == constants::DW_TAG_subprogram {
                    function_depth.get_or_insert(entry.depth());
                }
                if !may_hold_definitions(reader, entry, function_depth.is_some()) {
                    cursor.next_sibling().ok()?;
                    continue;
                }
            }
            has_more = cursor.next_entry().ok()?;
        }
        Some(())
    }

    fn add_entry<'data>(
        &mut self,
        reader: &UnitReader<'_, 'data>,
        entry: &Entry<'data>,
        id: EntryId,
    ) -> Option<()> {
        if entry.tag() == constants::DW_TAG_subprogram {
            let mut ranges = reader.dwarf.die_ranges(reader.unit, entry).ok()?;
            while let Some(range) = ranges.next().ok()? {
                self.check_room()?;
                if range.begin != 0 {
                    self.functions.push((range.begin..range.end, id));
                }
            }
        } else if entry.tag() == constants::DW_TAG_variable
            && let Some(address) = reader.static_address(entry)
        {
            self.check_room()?;
            self.statics.push((address, id));
        }
        Some(())
    }

    fn check_room(&self) -> Option<()> {
        (self.functions.len() + self.statics.len() < MAX_ROWS).then_some(())
    }

    pub fn function_at(&self, address: u64) -> Option<EntryId> {
        let after = self
            .functions
            .partition_point(|(range, _)| range.start <= address);
        let (range, id) = self.functions[..after].last()?;
        range.contains(&address).then_some(*id)
    }

    pub fn statics_near(&self, address: u64) -> impl Iterator<Item = EntryId> {
        let after = self.statics.partition_point(|&(start, _)| start <= address);
        let near = self.statics[after.saturating_sub(NEIGHBOURS)..].iter();
        near.take(2 * NEIGHBOURS).map(|&(_, id)| id)
    }
}

/// A common block is left out, since each routine may divide it in another way. So is the standard
/// library, which is most of a C++ program's debug information.
fn may_hold_definitions<'data>(
    reader: &UnitReader<'_, 'data>,
    entry: &Entry<'data>,
    is_in_function: bool,
) -> bool {
    match entry.tag() {
        constants::DW_TAG_compile_unit
        | constants::DW_TAG_module
        | constants::DW_TAG_lexical_block => true,
        constants::DW_TAG_namespace => {
            !matches!(reader.name(entry).as_deref(), Some("std" | "__gnu_cxx"))
        }
        constants::DW_TAG_subprogram => !entry.has_attr(constants::DW_AT_declaration),
        constants::DW_TAG_structure_type | constants::DW_TAG_class_type => is_in_function,
        _ => false,
    }
}
