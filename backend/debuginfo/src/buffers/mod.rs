//! Compares the buffers of MPI calls with the variables that they are.
//!
//! The rank may have ended, so all that is known of it is what its probe has published: the buffer,
//! one frame's registers, and a few copies of memory. When in doubt, nothing is reported.

mod datatypes;
mod fit;
mod literals;
mod storage;

use std::sync::Arc;

use skep_model::{BufferUse, DatatypeBlock, MemoryCopy, Violation};

use crate::dwarf::Variable;
use crate::evaluate::{Frame, Memory};
use crate::module::Modules;
use datatypes::items_of;
use literals::Source;
use storage::{Kind, Storage};

impl Memory for Vec<MemoryCopy> {
    fn read(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        self.iter().find_map(|copy| {
            let rest = copy
                .bytes
                .get(address.checked_sub(copy.address)? as usize..)?;
            Some(rest.get(..length)?.to_vec())
        })
    }
}

pub(crate) fn check(modules: &mut Modules, buffer: &BufferUse) -> Option<Violation> {
    // An installed library may do as it likes with a buffer, and its user cannot fix that.
    if !(modules.is_own)(&buffer.caller) {
        return None;
    }
    let point = modules.code_point(&buffer.module, buffer.registers.pc);
    let frame = Frame {
        memory: &buffer.memory,
        registers: &buffer.registers,
        cfa: buffer.cfa,
        bias: buffer.bias,
        frame_base: point.as_ref().and_then(|point| point.frame_base.as_ref()),
        entry_values: &[],
    };

    let mut variables = static_variables(modules, buffer)?;
    let static_count = variables.len();
    if let Some(point) = &point {
        variables.extend(
            point
                .functions
                .iter()
                .flat_map(|function| function.variables.iter().rev().cloned()),
        );
    }
    let may_hide_temporaries = point
        .as_ref()
        .is_some_and(|point| point.may_hide_temporaries);

    let mut storages = Vec::new();
    for (position, variable) in variables.iter().enumerate() {
        modules.budget.check_time()?;
        let may_be_shared = may_hide_temporaries && position >= static_count;
        storages.extend(
            Storage::all_of(variable, &frame)
                .filter(|storage| !(may_be_shared && may_be_temporary(storage, buffer))),
        );
    }

    // Most buffers fit, and then the source need not be read.
    check_among(buffer, &storages)?;
    let source = point
        .as_ref()
        .map(|point| Source::of(&point.functions))
        .unwrap_or_default();
    storages.retain(|storage| {
        !(may_be_temporary(storage, buffer) && source.may_hide(&storage.variable.name))
    });
    check_among(buffer, &storages)
}

/// Returns the static variables that the buffer may be, and those that may point to it.
fn static_variables(modules: &mut Modules, buffer: &BufferUse) -> Option<Vec<Arc<Variable>>> {
    let mut addresses = vec![buffer.first_item];
    addresses.extend(buffer.memory.iter().map(|copy| copy.address));
    if buffer.has_byte_offsets {
        addresses.extend(buffer.blocks.iter().map(|block| address_of(buffer, block)));
    }

    let mut variables: Vec<Arc<Variable>> = Vec::new();
    for address in addresses {
        for variable in modules.statics_near(&buffer.module, address.wrapping_sub(buffer.bias))? {
            if !variables.iter().any(|known| Arc::ptr_eq(known, &variable)) {
                variables.push(variable);
            }
        }
    }
    Some(variables)
}

/// Things that share a place on the stack begin at the same address.
fn may_be_temporary(storage: &Storage, buffer: &BufferUse) -> bool {
    let is_on_stack = buffer
        .cfa
        .is_some_and(|cfa| storage.address < cfa && cfa - storage.address < 1 << 30);
    is_on_stack && storage.variable.is_fixed && storage.address == buffer.first_item
}

fn address_of(buffer: &BufferUse, block: &DatatypeBlock) -> u64 {
    buffer.address.wrapping_add_signed(block.offset)
}

fn check_among(buffer: &BufferUse, storages: &[Storage]) -> Option<Violation> {
    let owners = owners_of(buffer, storages);
    if owners.iter().any(|owner| is_scattered(buffer, owner)) {
        return check_each_block(buffer, storages);
    }
    // Variables may share their place. There is a mistake only if the buffer fits none of them.
    let items = items_of(buffer);
    let misfits: Option<Vec<Violation>> = owners
        .iter()
        .map(|owner| fit::misfit(buffer, &items, owner))
        .collect();
    misfits?.into_iter().next()
}

/// Returns the variables that may hold the buffer's first item.
fn owners_of<'a>(buffer: &BufferUse, storages: &'a [Storage<'a>]) -> Vec<&'a Storage<'a>> {
    let mut owners: Vec<&Storage> = storages
        .iter()
        .filter(|storage| storage.contains(buffer.first_item))
        .collect();

    // Memory from the heap has no type. A pointer tells of one only to a datatype for a struct.
    let is_direct = |owner: &&Storage| owner.kind != Kind::Pointed;
    if !buffer.has_byte_offsets || owners.iter().any(is_direct) {
        owners.retain(is_direct);
    }
    // The compiler may say that a scalar is where it has only copied its value from.
    let is_copy = |owner: &&Storage| {
        owner.kind == Kind::Single && !owner.variable.is_fixed && !owner.variable.is_parameter
    };
    owners.retain(|owner| !is_copy(owner));

    let has_equivalence = |owner: &&Storage| {
        owner.variable.is_fortran
            && storages.iter().any(|other| {
                let overlaps = other.address < owner.end() && owner.address < other.end();
                overlaps && other.variable.is_fixed && other.variable.name != owner.variable.name
            })
    };
    if owners.iter().any(has_equivalence) {
        owners.clear();
    }
    owners
}

/// Whether the datatype may have been built from the addresses of several variables.
fn is_scattered(buffer: &BufferUse, owner: &Storage) -> bool {
    let is_elsewhere = |block| !owner.contains(address_of(buffer, block));
    let is_inside = owner.address <= buffer.start && buffer.end <= owner.end();
    buffer.has_byte_offsets
        && (buffer.blocks.iter().any(is_elsewhere) || (!buffer.has_all_blocks && !is_inside))
}

fn check_each_block(buffer: &BufferUse, storages: &[Storage]) -> Option<Violation> {
    buffer.blocks.iter().find_map(|block| {
        let address = address_of(buffer, block);
        let alone = BufferUse {
            address,
            first_item: address,
            start: address,
            end: address.saturating_add(block.count.saturating_mul(block.size)),
            count: block.count,
            datatype: block.datatype.clone(),
            extent: block.size.try_into().ok()?,
            is_predefined: true,
            is_dense: true,
            has_byte_offsets: false,
            blocks: vec![DatatypeBlock {
                offset: 0,
                count: 1,
                ..block.clone()
            }],
            ..buffer.clone()
        };
        check_among(&alone, storages)
    })
}
