//! Knows which of MPI's basic datatypes fits which type of a variable.

use skep_model::{BufferUse, DatatypeBlock};

use crate::dwarf::types::{Scalar, Shape, Type};

/// Consecutive items of one basic datatype, within an element of a datatype.
#[derive(Clone)]
pub(super) struct Items {
    pub offset: i64,
    pub count: u64,
    pub size: u64,
    pub name: String,
    /// This is `None` for raw bytes, which may be any variable's.
    pub scalar: Option<Scalar>,
}

/// Returns the items of one element of the buffer's datatype, as far as they are known.
pub(super) fn items_of(buffer: &BufferUse) -> Vec<Items> {
    buffer.blocks.iter().flat_map(items_of_block).collect()
}

/// The pairs that `MPI_MAXLOC` takes are basic datatypes, but hold two items each.
fn items_of_block(block: &DatatypeBlock) -> Vec<Items> {
    let items = |name: &str, offset: u64, count, size| Items {
        offset: block.offset.wrapping_add(offset as i64),
        count,
        size,
        name: name.into(),
        scalar: scalar_of(name),
    };
    if let Some(half) = block.datatype.strip_prefix("MPI_2") {
        return vec![items(
            &format!("MPI_{half}"),
            0,
            block.count.saturating_mul(2),
            block.size / 2,
        )];
    }
    match block.datatype.strip_suffix("_INT") {
        Some(
            value @ ("MPI_FLOAT" | "MPI_DOUBLE" | "MPI_LONG" | "MPI_SHORT" | "MPI_LONG_DOUBLE"),
        ) => {
            let size = block.size.saturating_sub(4);
            vec![
                items(value, 0, 1, size),
                items("MPI_INT", size.max(4), 1, 4),
            ]
        }
        _ => vec![items(&block.datatype, 0, block.count, block.size)],
    }
}

fn scalar_of(datatype: &str) -> Option<Scalar> {
    let name = datatype.strip_prefix("MPI_")?;
    let begins_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    if name.contains("CHAR") || ["INT8_T", "UINT8_T", "INTEGER1"].contains(&name) {
        None
    } else if name.contains("COMPLEX") {
        Some(Scalar::Complex)
    } else if name.ends_with("BOOL") || name.starts_with("LOGICAL") {
        Some(Scalar::Boolean)
    } else if begins_with(&["FLOAT", "DOUBLE", "LONG_DOUBLE", "REAL"]) {
        Some(Scalar::Real)
    } else if begins_with(&["UNSIGNED", "UINT"]) {
        Some(Scalar::Unsigned)
    } else if begins_with(&["INT", "SHORT", "LONG", "AINT", "OFFSET", "COUNT"]) {
        Some(Scalar::Signed)
    } else {
        None
    }
}

/// How closely a datatype must fit.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub is_fortran: bool,
    /// A signed datatype carries an unsigned variable unharmed, so only strict mode minds that.
    pub minds_signs: bool,
}

impl Items {
    /// Whether an item may begin this many bytes into a value that is no array and no struct.
    pub fn is_aligned_in(&self, value_type: &Type, offset: u64) -> bool {
        let is_complex = matches!(value_type.shape, Shape::Scalar(Scalar::Complex));
        offset == 0 || (is_complex && Some(offset * 2) == value_type.size)
    }

    /// Whether MPI represents an item just as the program represents a value of this type.
    pub fn fits(&self, value_type: &Type, rules: Rules) -> bool {
        let (Some(sent), Some(size)) = (self.scalar, value_type.size) else {
            return true;
        };
        let is_integer = matches!(sent, Scalar::Signed | Scalar::Unsigned);
        let Shape::Scalar(declared) = value_type.shape else {
            // An enumeration or an address is an integer of either sign.
            return is_integer && size == self.size;
        };
        match (declared, sent) {
            (Scalar::Complex, Scalar::Real) => size == self.size.wrapping_mul(2),
            (Scalar::Real, Scalar::Complex) => size.wrapping_mul(2) == self.size,
            _ if size != self.size => false,
            (Scalar::Signed, Scalar::Unsigned) | (Scalar::Unsigned, Scalar::Signed) => {
                rules.is_fortran || !rules.minds_signs
            }
            // C keeps Fortran's logicals in integers.
            (Scalar::Signed | Scalar::Unsigned | Scalar::Character, Scalar::Boolean) => {
                !rules.is_fortran
            }
            _ => declared == sent,
        }
    }
}

/// Returns the datatype that is meant for a type.
pub(super) fn datatype_for(value_type: &Type, is_fortran: bool) -> Option<&'static str> {
    let scalar = match value_type.shape {
        Shape::Scalar(scalar) => scalar,
        Shape::Enumeration(_) => Scalar::Signed,
        _ => return None,
    };
    let size = value_type.size?;
    if is_fortran {
        fortran_datatype(scalar, size)
    } else {
        c_datatype(scalar, size, &value_type.name)
    }
}

fn c_datatype(scalar: Scalar, size: u64, name: &str) -> Option<&'static str> {
    Some(match (scalar, size) {
        _ if name == "long long" => "MPI_LONG_LONG",
        _ if name == "unsigned long long" => "MPI_UNSIGNED_LONG_LONG",
        (Scalar::Character, 1) => "MPI_CHAR",
        (Scalar::Signed, 2) => "MPI_SHORT",
        (Scalar::Signed, 4) => "MPI_INT",
        (Scalar::Signed, 8) => "MPI_LONG",
        (Scalar::Unsigned, 2) => "MPI_UNSIGNED_SHORT",
        (Scalar::Unsigned, 4) => "MPI_UNSIGNED",
        (Scalar::Unsigned, 8) => "MPI_UNSIGNED_LONG",
        (Scalar::Boolean, 1) => "MPI_C_BOOL",
        (Scalar::Real, 4) => "MPI_FLOAT",
        (Scalar::Real, 8) => "MPI_DOUBLE",
        (Scalar::Real, 16) => "MPI_LONG_DOUBLE",
        (Scalar::Complex, 8) => "MPI_C_FLOAT_COMPLEX",
        (Scalar::Complex, 16) => "MPI_C_DOUBLE_COMPLEX",
        _ => return None,
    })
}

fn fortran_datatype(scalar: Scalar, size: u64) -> Option<&'static str> {
    Some(match (scalar, size) {
        (Scalar::Signed, 2) => "MPI_INTEGER2",
        (Scalar::Signed, 4) => "MPI_INTEGER",
        (Scalar::Signed, 8) => "MPI_INTEGER8",
        (Scalar::Boolean, 4) => "MPI_LOGICAL",
        (Scalar::Real, 4) => "MPI_REAL",
        (Scalar::Real, 8) => "MPI_DOUBLE_PRECISION",
        (Scalar::Complex, 8) => "MPI_COMPLEX",
        (Scalar::Complex, 16) => "MPI_DOUBLE_COMPLEX",
        _ => return None,
    })
}
