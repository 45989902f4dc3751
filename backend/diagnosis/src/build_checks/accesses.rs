//! Lists the reads and the writes of memory that a function makes itself.

use super::gimple::{Action, Function};
use super::values::Place;

/// These functions of the C library neither complete a request nor call back into the program.
const HARMLESS_FUNCTIONS: &str = "printf fprintf sprintf snprintf puts putchar fputs fputc fwrite fflush \
    malloc calloc free memset memcpy memmove strcpy strlen strcmp sleep usleep rand \
    sqrt pow exp log sin cos fabs alloca_with_align stack_save stack_restore object_size expect skep_buffer";
const HARMLESS_PREFIXES: [&str; 5] = [
    "std::basic_ostream",
    "std::ostream",
    "std::operator<<",
    "_gfortran_st_",
    "_gfortran_transfer_",
];

pub(super) struct Access {
    /// The index of the statement.
    pub index: usize,
    /// The place of the first byte.
    pub place: Place,
    pub is_write: bool,
    /// It reads or writes one number, and not a whole struct or array.
    pub is_scalar: bool,
}

/// Returns a function's name without what GCC and `_FORTIFY_SOURCE` add to it.
fn plain_name(symbol: &str) -> &str {
    symbol
        .trim_start_matches("__builtin_")
        .trim_start_matches("__")
        .trim_end_matches("_chk")
}

pub(super) fn is_harmless_call(symbol: &str) -> bool {
    HARMLESS_FUNCTIONS
        .split_whitespace()
        .any(|name| name == plain_name(symbol))
        || HARMLESS_PREFIXES
            .iter()
            .any(|prefix| symbol.starts_with(prefix))
}

/// Returns the position of the argument that a library function writes through, and that of the one
/// which it reads through.
fn pointer_arguments(symbol: &str) -> [Option<usize>; 2] {
    match plain_name(symbol) {
        "memset" | "sprintf" => [Some(0), None],
        "memcpy" | "memmove" | "strcpy" => [Some(0), Some(1)],
        "puts" | "fputs" | "strlen" => [None, Some(0)],
        name => match name.strip_prefix("_gfortran_transfer_") {
            Some("integer" | "real" | "complex" | "logical") => [Some(1), None],
            Some("integer_write" | "real_write" | "complex_write" | "logical_write") => {
                [None, Some(1)]
            }
            _ => [None, None],
        },
    }
}

pub(super) fn accesses(function: &Function) -> Vec<Access> {
    let place_of = |operand: &str| {
        function
            .is_memory(operand)
            .then(|| function.place(operand))
            .flatten()
    };
    let mut accesses = Vec::new();

    for (index, statement) in function.statements.iter().enumerate() {
        let (written, read, is_scalar) = match &statement.action {
            Action::Assign { target, value } => {
                let is_aggregate = function.is_memory(target)
                    && (function.is_memory(value) || value.starts_with(['{', '"']));
                (place_of(target), place_of(value), !is_aggregate)
            }
            Action::Call {
                function: symbol,
                arguments,
                ..
            } => {
                let [written, read] = pointer_arguments(symbol)
                    .map(|position| function.pointee(arguments.get(position?)?));
                (written, read, symbol.starts_with("_gfortran_"))
            }
            _ => continue,
        };
        accesses.extend(written.map(|place| Access {
            index,
            place,
            is_write: true,
            is_scalar,
        }));
        accesses.extend(read.map(|place| Access {
            index,
            place,
            is_write: false,
            is_scalar,
        }));
    }
    accesses
}
