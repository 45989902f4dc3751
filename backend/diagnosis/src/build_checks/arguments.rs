//! Finds a datatype that does not match its variable, and a count beyond its buffer.

use skep_model::FindingKind;
use skep_model::words::count;

use super::calls::{Buffer, MpiCall};
use super::datatypes::{Class, Datatype, Element, Scalar};
use super::values::{Base, Linear};
use super::warning::BuildWarning;

const POINTER_BYTES: i64 = 8;

/// Returns the first fault of a call's buffers. Both often have the same.
pub(super) fn check_arguments(call: &MpiCall, is_fortran: bool) -> Option<BuildWarning> {
    let of_type = call
        .buffers
        .iter()
        .find_map(|buffer| wrong_type(call, buffer, is_fortran));
    of_type.or_else(|| call.buffers.iter().find_map(|buffer| overrun(call, buffer)))
}

fn wrong_type(call: &MpiCall, buffer: &Buffer, is_fortran: bool) -> Option<BuildWarning> {
    let datatype = buffer.datatype.or(buffer.base_datatype)?;
    let (contents, advice) = match buffer.variable.element {
        Element::Scalar(scalar) => (
            scalar.name,
            advice_on_scalar(buffer, scalar, datatype, is_fortran)?,
        ),
        Element::Pointer if !may_carry_addresses(buffer, datatype) => {
            ("a pointer", advice_on_pointer(buffer).to_owned())
        }
        Element::Container => (
            "an object whose elements are elsewhere",
            "Pass its data(), and not its address.".to_owned(),
        ),
        Element::Pointer | Element::Other => return None,
    };

    let given = match buffer.datatype {
        Some(_) => datatype.name.to_owned(),
        None => format!("a datatype made of {}", datatype.name),
    };
    let message = format!(
        "{} is given {given} for {}, which holds {contents}.",
        call.signature.name,
        buffer.name()
    );
    Some(BuildWarning::at_call(
        FindingKind::BufferType,
        call,
        message,
        advice,
    ))
}

/// Returns `None` if the datatype may describe the variable.
fn advice_on_scalar(
    buffer: &Buffer,
    scalar: Scalar,
    datatype: &Datatype,
    is_fortran: bool,
) -> Option<String> {
    let is_alike = scalar.class == datatype.class && scalar.size == datatype.size;
    let is_raw = match (scalar.class, datatype.class) {
        (Class::Character, _) | (_, Class::Bytes) => true,
        (_, Class::Character) => !counts_elements(buffer, scalar),
        _ => false,
    };
    if is_raw {
        return None;
    }

    let proper = scalar.datatype;
    if !is_fortran && datatype.is_only_for_fortran() {
        return Some(format!(
            "That datatype is for Fortran's variables. Use {proper}."
        ));
    }
    (!is_alike).then(|| {
        format!("MPI does not convert values. Use {proper}, or change the variable's type.")
    })
}

/// Returns whether a count of characters cannot be the size in bytes of wider elements.
fn counts_elements(buffer: &Buffer, scalar: Scalar) -> bool {
    let (Some(count), Some(_)) = (&buffer.count, buffer.datatype) else {
        return false;
    };
    let splits_an_element = count
        .as_constant()
        .is_some_and(|count| count % scalar.size != 0);
    let is_length = buffer.variable.room == Some(count.times(scalar.size));
    scalar.size > 1 && (splits_an_element || is_length)
}

/// A program may send addresses on purpose, as bytes or as integers that are wide enough.
fn may_carry_addresses(buffer: &Buffer, datatype: &Datatype) -> bool {
    let fits_addresses = match datatype.class {
        Class::Bytes | Class::Character => true,
        Class::Signed | Class::Unsigned => datatype.size == POINTER_BYTES,
        Class::Real | Class::Logical => false,
    };
    let is_one_pointer = buffer.variable.room == Some(POINTER_BYTES.into());
    fits_addresses
        && (!is_one_pointer
            || buffer
                .bytes()
                .is_none_or(|bytes| bytes == POINTER_BYTES.into()))
}

fn advice_on_pointer(buffer: &Buffer) -> &'static str {
    let variable = &buffer.variable;
    let is_address_of_pointer = variable
        .words
        .as_ref()
        .is_some_and(|words| words.starts_with('&'));
    if is_address_of_pointer {
        "MPI would use the pointer itself, and not the data that it leads to. Leave out the &."
    } else {
        "MPI would use the pointers, and not the rows that they lead to. Keep the data in one block, or send each row."
    }
}

fn overrun(call: &MpiCall, buffer: &Buffer) -> Option<BuildWarning> {
    let datatype = buffer.datatype?;
    let wanted = buffer.count.as_ref().and_then(Linear::as_constant)?;
    let room = buffer
        .variable
        .room
        .as_ref()
        .and_then(Linear::as_constant)?;
    let fitting = room.max(0) / datatype.bytes();
    if buffer.parameter.may_be_ignored || wanted <= fitting {
        return None;
    }

    let is_allocated = matches!(buffer.variable.place.as_ref()?.base, Base::Pointee(_));
    let advice = if room == wanted && is_allocated {
        "Its size in bytes equals the count, so the allocation probably lacks a sizeof."
    } else if room == wanted {
        "A count is a number of elements, and not of bytes."
    } else {
        "A buffer must have room for the whole count. Make it larger, or correct the count."
    };
    let message = format!(
        "{} is given a count of {wanted} for {}, which has room for {} of {}.",
        call.signature.name,
        buffer.name(),
        count(fitting as u64, "element"),
        datatype.name
    );
    Some(BuildWarning::at_call(
        FindingKind::BufferOverrun,
        call,
        message,
        advice.to_owned(),
    ))
}
