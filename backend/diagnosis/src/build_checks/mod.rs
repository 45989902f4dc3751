//! Checks the buffers of MPI calls while a program is built.
//!
//! After a compile has succeeded, the wrapper compiles the source once more, only as far as GCC's
//! early optimisations, and has GCC dump each function. This module reads that dump. For C and C++,
//! a header first makes each buffer's type visible in it. The program itself is never touched.

mod accesses;
mod arguments;
mod calls;
mod datatypes;
mod fortran;
mod functions;
mod gimple;
mod header;
mod in_use;
mod overlap;
mod values;
mod warning;

use std::collections::BTreeMap;

use calls::{CFamily, Language, mpi_calls};
use fortran::Fortran;
pub use functions::names_checked_call;
use gimple::{Function, Location, functions_in};
pub use header::checking_header;
pub use warning::BuildWarning;

/// These flags make GCC print the dump. With `-flto` it stops after its early optimisations. The
/// threading of jumps would copy calls onto paths that are never taken.
pub const CHECKING_FLAGS: &str = "-O1 -g0 -w -flto -fno-thread-jumps -S -o /dev/null \
                                  -fdump-tree-release_ssa-lineno-blocks=stdout";
pub const FORTRAN_CHECKING_FLAG: &str = "-fdump-tree-original-lineno=stdout";

const MAX_WARNINGS_PER_FILE: usize = 50;

/// Checks C or C++ that was compiled with the [`checking_header`].
pub fn check_c(ssa_dump: &str) -> Vec<BuildWarning> {
    check(ssa_dump, &CFamily::of(ssa_dump), "skep_buffer")
}

/// `dumps` has gfortran's original dump, and then the one in SSA form.
pub fn check_fortran(dumps: &str) -> Vec<BuildWarning> {
    let (original, ssa) = dumps.split_at(dumps.find(gimple::FUNCTION_HEADING).unwrap_or_default());
    check(ssa, &Fortran::of(original), "mpi_")
}

/// Only a function whose text has `sign` can have a checked call.
fn check(ssa_dump: &str, language: &dyn Language, sign: &str) -> Vec<BuildWarning> {
    // Templates, macros and inlining make several calls of one place in the source. The program
    // may choose among those as it runs, so a place is accused only if all of them are wrong.
    let mut by_place: BTreeMap<(Location, &str), Option<BuildWarning>> = BTreeMap::new();
    let mut warnings = Vec::new();

    for text in functions_in(ssa_dump).filter(|text| text.contains(sign)) {
        let function = Function::parse(text);
        let calls = mpi_calls(&function, language);
        // The compiler does not fold a comparison of types by typeid.
        let asks_for_types = text.contains("&_ZTI");
        for call in &calls {
            let warning = if asks_for_types {
                None
            } else {
                arguments::check_arguments(call, language.is_fortran())
            };
            let is_wrong = warning.is_some();
            let known = by_place
                .entry((call.location.clone(), &call.signature.name))
                .or_insert(warning);
            if !is_wrong {
                *known = None;
            }
        }
        warnings.extend(in_use::check_uses(&function, &calls));
    }

    warnings.extend(by_place.into_values().flatten());
    warnings.retain(|warning| !skep_model::is_installed_path(&warning.file));
    warnings.sort();
    warnings.dedup_by(|next, kept| {
        (&next.file, next.line, next.kind) == (&kept.file, kept.line, kept.kind)
    });
    warnings.truncate(MAX_WARNINGS_PER_FILE);
    warnings
}
