//! Reads the types and the constants of Fortran calls from gfortran's first dump of a file.
//!
//! Fortran passes everything by address, so the dump in SSA form shows neither.

use std::collections::HashMap;

use super::calls::{Language, Variable};
use super::datatypes::{Element, FORTRAN_SCALARS, Scalar};
use super::functions::{mpi_name, signature_of};
use super::gimple::{Action, Function, is_in_name, parse_call, without_locations};
use super::values::{Linear, parse_integer};

/// The handle of each datatype in Open MPI and in MPICH. Both keep them from release to release.
const HANDLES: [(&str, i64, i64); 24] = [
    ("MPI_BYTE", 1, 0x4c00_010d),
    ("MPI_PACKED", 2, 0x4c00_010f),
    ("MPI_CHARACTER", 5, 0x4c00_011a),
    ("MPI_LOGICAL", 6, 0x4c00_041d),
    ("MPI_INTEGER", 7, 0x4c00_041b),
    ("MPI_INTEGER2", 9, 0x4c00_022f),
    ("MPI_INTEGER4", 10, 0x4c00_0430),
    ("MPI_INTEGER8", 11, 0x4c00_0831),
    ("MPI_REAL", 13, 0x4c00_041c),
    ("MPI_REAL4", 14, 0x4c00_0427),
    ("MPI_REAL8", 15, 0x4c00_0829),
    ("MPI_DOUBLE_PRECISION", 17, 0x4c00_081f),
    ("MPI_COMPLEX", 18, 0x4c00_081e),
    ("MPI_COMPLEX8", 19, 0x4c00_0828),
    ("MPI_COMPLEX16", 20, 0x4c00_102a),
    ("MPI_DOUBLE_COMPLEX", 22, 0x4c00_1022),
    ("MPI_2REAL", 23, 0x4c00_0821),
    ("MPI_2DOUBLE_PRECISION", 24, 0x4c00_1023),
    ("MPI_2INTEGER", 25, 0x4c00_0820),
    ("MPI_INT", 39, 0x4c00_0405),
    ("MPI_LONG", 41, 0x4c00_0807),
    ("MPI_LONG_LONG", 43, 0x4c00_0809),
    ("MPI_FLOAT", 45, 0x4c00_040a),
    ("MPI_DOUBLE", 46, 0x4c00_080b),
];

#[derive(Clone, Default, PartialEq)]
struct Declaration {
    name: Option<String>,
    scalar: Option<Scalar>,
    /// The size of a local variable whose bounds are constants.
    bytes: Option<i64>,
}

/// A call's line, and its function's name in lower case.
type CallKey = (u32, String);

#[derive(Default)]
pub(super) struct Fortran {
    /// The values of the compiler's own variables, whose names are unique in the file.
    constants: HashMap<String, i64>,
    /// This holds `None` for a line with several calls of one function.
    arguments: HashMap<CallKey, Option<Vec<Declaration>>>,
}

impl Fortran {
    pub fn of(first_dump: &str) -> Self {
        let mut fortran = Self::default();
        let mut declarations = HashMap::new();
        let mut line_number = 0;

        for line in first_dump.lines() {
            let (location, text) = without_locations(line.trim());
            line_number = location.map_or(line_number, |location| location.line);
            let text = text.trim_end_matches(';');

            let is_heading = line.starts_with(char::is_alphabetic) && text.ends_with(')');
            if is_heading {
                declarations.clear();
                let parameters = text.split_once(" (").map_or("", |(_, list)| list);
                for parameter in parameters.trim_end_matches(')').split(", ") {
                    declare(&mut declarations, parameter);
                }
            } else if let Some((symbol, arguments)) = parse_call(text)
                && let Some(signature) = signature_of(symbol)
            {
                let described = arguments
                    .iter()
                    .map(|argument| describe(&declarations, argument))
                    .collect();
                fortran
                    .arguments
                    .entry((line_number, signature.name.to_lowercase()))
                    .and_modify(|known| *known = None)
                    .or_insert(Some(described));
            } else {
                fortran.note_constant(text);
                declare(&mut declarations, text);
            }
        }
        fortran
    }

    /// Reads `static integer(kind=4) C.1 = 7`, and the two steps in which `mpi_f08` passes a handle:
    /// `mpi_datatype.2.mpi_val = 7` and `D.3 = mpi_datatype.2`.
    fn note_constant(&mut self, text: &str) -> Option<()> {
        let (target, value) = text.split_once(" = ")?;
        let name = target.rsplit(' ').next()?;
        let (name, value) = if let Some(handle) = name
            .strip_suffix(".mpi_val")
            .filter(|name| name.starts_with("mpi_datatype."))
        {
            (handle, parse_integer(value)?)
        } else if name.starts_with("C.") {
            (name, parse_integer(value)?)
        } else if name.starts_with("D.") && value.starts_with("mpi_datatype.") {
            (name, *self.constants.get(value)?)
        } else {
            return None;
        };
        self.constants.insert(name.to_owned(), value);
        Some(())
    }

    fn constant(&self, argument: &str) -> Option<i64> {
        self.constants.get(argument.strip_prefix('&')?).copied()
    }
}

fn scalar_at_start(text: &str) -> Option<Scalar> {
    FORTRAN_SCALARS
        .into_iter()
        .find(|scalar| text.starts_with(scalar.name))
}

/// Reads a declaration such as `real(kind=8) u[10]` or `struct array01_real(kind=8) parm.3`.
fn declare(declarations: &mut HashMap<String, Declaration>, text: &str) -> Option<()> {
    let whole = text.trim_start_matches("static ").split(" = ").next()?;
    let is_shared = whole.contains(" [value-expr");
    let (kind, declarator) = whole.split(" [value-expr").next()?.rsplit_once(' ')?;
    let (name, bound) = declarator.split_once('[').unwrap_or((declarator, "1]"));

    let described_type = kind
        .strip_prefix("struct array")
        .and_then(|rest| rest.split_once('_'));
    let scalar = scalar_at_start(described_type.map_or(kind, |(_, element)| element));
    let is_local = scalar.is_some_and(|scalar| scalar.name == kind) && !is_shared;
    let numbers = if kind.starts_with("complex") { 2 } else { 1 };
    let bytes = parse_integer(bound.trim_end_matches(']'))
        .zip(scalar)
        .filter(|(count, _)| is_local && *count > 0)
        .and_then(|(count, scalar)| count.checked_mul(scalar.size * numbers));

    let declaration = Declaration {
        name: None,
        scalar,
        bytes,
    };
    // A BLOCK may give a name another meaning for a while.
    let known = declarations
        .entry(name.to_owned())
        .or_insert(declaration.clone());
    if *known != declaration {
        *known = Declaration::default();
    }
    Some(())
}

/// Describes an argument such as `&u`, `&(*u)[1]` or `(real(kind=8)[0:] * restrict) u.data`.
fn describe(declarations: &HashMap<String, Declaration>, argument: &str) -> Declaration {
    let start = argument.trim_start_matches(['&', '(', '*']);
    let cast = scalar_at_start(start);
    let start = match cast {
        Some(_) => start.split_once("*").map_or("", |(_, rest)| {
            rest.trim_start_matches(" restrict")
                .trim_start_matches(") ")
        }),
        None => start,
    };
    let end = start
        .find(|character| !is_in_name(character) && character != '.')
        .unwrap_or(start.len());
    let name = start[..end].trim_end_matches(".data");

    // MPI_IN_PLACE and MPI_BOTTOM are variables too.
    if name.starts_with("mpi_") {
        return Declaration::default();
    }
    let declared = declarations.get(name).cloned().unwrap_or_default();
    let is_whole = argument.strip_prefix('&') == Some(name);
    let is_users_name = !name.is_empty() && !name.contains('.') && !start[end..].starts_with("->");
    Declaration {
        name: is_users_name.then(|| name.to_owned()),
        scalar: cast.or(declared.scalar),
        bytes: if is_whole { declared.bytes } else { None },
    }
}

impl Language for Fortran {
    fn is_fortran(&self) -> bool {
        true
    }

    fn number(&self, _function: &Function, argument: &str) -> Option<Linear> {
        self.constant(argument).map(Linear::from)
    }

    fn datatype_name(&self, argument: &str) -> Option<&str> {
        let handle = self.constant(argument)?;
        let (name, ..) = HANDLES
            .into_iter()
            .find(|&(_, open_mpi, mpich)| handle == open_mpi || handle == mpich)?;
        Some(name)
    }

    /// One MPI's `MPI_PROC_NULL` is the other's `MPI_ANY_SOURCE`, so neither is checked.
    fn is_no_peer(&self, rank: i64) -> bool {
        rank < 0
    }

    fn variable(&self, function: &Function, index: usize, position: usize) -> Option<Variable> {
        let statement = &function.statements[index];
        let Action::Call {
            function: symbol,
            arguments,
            ..
        } = &statement.action
        else {
            return None;
        };
        let key = (statement.location.as_ref()?.line, mpi_name(symbol)?);
        let declared = self.arguments.get(&key)?.as_ref()?.get(position)?;
        Some(Variable {
            words: declared.name.clone(),
            element: Element::Scalar(declared.scalar?),
            place: function.pointee(&arguments[position]),
            room: declared.bytes.map(Linear::from),
        })
    }
}
