//! Writes the `mpi.h` of the compile that only checks.

use super::datatypes::{DATATYPES, Element, NO_PEERS, SCALARS};
use super::functions::{Signature, signatures};

/// `SKEP_PICK` in `checking.h` can count this many arguments.
const MAX_ARGUMENTS: usize = 24;

pub fn checking_header() -> String {
    let scalars: String = SCALARS
        .iter()
        .zip(Element::FIRST_SCALAR_CODE..)
        .map(|(scalar, code)| {
            format!(
                " each({}, {code})",
                scalar.name.replace("bool", "SKEP_BOOL")
            )
        })
        .collect();
    let mut lines = vec![
        "#pragma once".to_owned(),
        format!("#define SKEP_OTHER {}", Element::OTHER_CODE),
        format!("#define SKEP_POINTER {}", Element::POINTER_CODE),
        format!("#define SKEP_CONTAINER {}", Element::CONTAINER_CODE),
        format!("#define SKEP_ELEMENTS(each){scalars}"),
        include_str!("checking.h").to_owned(),
    ];

    // The dump of this function shows how this MPI writes each constant.
    lines.push("static __attribute__((used)) void skep_constants(void) {".into());
    let datatypes = DATATYPES.iter().map(|datatype| datatype.name);
    for name in ["MPI_DATATYPE_NULL"]
        .into_iter()
        .chain(NO_PEERS)
        .chain(datatypes)
    {
        lines.push(format!(
            "#ifdef {name}\nskep_constant(\"{name}\", {name});\n#endif"
        ));
    }
    lines.push("}".into());

    lines.extend(signatures().map(macros_of));
    lines.join("\n") + "\n"
}

fn macros_of(signature: &Signature) -> String {
    let name = &signature.name;
    let parameters: Vec<String> = (0..signature.arity).map(|at| format!("a{at}")).collect();
    let mut arguments = parameters.clone();
    for buffer in &signature.buffers {
        arguments[buffer.position] = format!("SKEP_BUFFER(a{})", buffer.position);
    }

    let checked = format!("SKEP_{name}");
    let by_arity: Vec<&str> = (0..=MAX_ARGUMENTS)
        .rev()
        .map(|arity| {
            if arity == signature.arity {
                checked.as_str()
            } else {
                name.as_str()
            }
        })
        .collect();
    format!(
        "#define {checked}({}) {name}({})\n\
         #define {name}(...) SKEP_PICK(__VA_ARGS__, {})(__VA_ARGS__)",
        parameters.join(", "),
        arguments.join(", "),
        by_arity.join(", ")
    )
}
