//! Finds a function's MPI calls, and what is known of their buffers.

use std::collections::HashMap;

use super::datatypes::{Datatype, Element, NO_PEERS};
use super::functions::{BufferParameter, Count, Signature, mpi_name, signature_of};
use super::gimple::{Action, Function, Location, functions_in};
use super::values::{Linear, Place, parse_integer};

/// What the dump of one language shows in a way of its own.
pub(super) trait Language {
    fn is_fortran(&self) -> bool;
    /// Returns the value of an integer argument.
    fn number(&self, function: &Function, argument: &str) -> Option<Linear>;
    /// Returns the name of the MPI constant that an argument is, such as `MPI_INT`.
    fn datatype_name(&self, argument: &str) -> Option<&str>;
    /// Returns whether a rank is one of [`NO_PEERS`].
    fn is_no_peer(&self, rank: i64) -> bool;
    /// Describes the argument at `position` of the call that is the statement `index`.
    fn variable(&self, function: &Function, index: usize, position: usize) -> Option<Variable>;
}

/// The argument that a call gets as a buffer.
pub(super) struct Variable {
    /// The argument as the source has it, if that is known.
    pub words: Option<String>,
    pub element: Element,
    pub place: Option<Place>,
    /// The bytes from the buffer's address to the end of its object.
    pub room: Option<Linear>,
}

pub(super) struct Buffer {
    pub parameter: &'static BufferParameter,
    pub variable: Variable,
    pub count: Option<Linear>,
    /// This is `None` unless the datatype is a predefined one.
    pub datatype: Option<&'static Datatype>,
    /// The predefined datatype from which this function has built the buffer's derived one.
    pub base_datatype: Option<&'static Datatype>,
    /// The peer is not a constant, so it may be `MPI_PROC_NULL`.
    pub may_have_no_peer: bool,
}

pub(super) struct MpiCall<'a> {
    /// The index of the call's statement.
    pub index: usize,
    pub location: &'a Location,
    pub signature: &'static Signature,
    pub arguments: &'a [String],
    /// This leaves out the buffers that the call is known to ignore.
    pub buffers: Vec<Buffer>,
}

impl Buffer {
    /// Returns the least number of bytes that the call covers.
    pub fn bytes(&self) -> Option<Linear> {
        Some(self.count.as_ref()?.times(self.datatype?.bytes()))
    }

    /// Names the buffer in a sentence.
    pub fn name(&self) -> String {
        match &self.variable.words {
            Some(words) => format!("\"{words}\""),
            None if self.parameter.is_written => "its receive buffer".into(),
            None => "its buffer".into(),
        }
    }
}

pub(super) fn mpi_calls<'a>(function: &'a Function, language: &dyn Language) -> Vec<MpiCall<'a>> {
    let mut calls = Vec::new();
    for (index, symbol, arguments) in function.calls() {
        let Some(signature) = signature_of(symbol).filter(|known| arguments.len() >= known.arity)
        else {
            continue;
        };
        let Some(location) = &function.statements[index].location else {
            continue;
        };
        let mut call = MpiCall {
            index,
            location,
            signature,
            arguments,
            buffers: Vec::new(),
        };
        call.buffers = signature
            .buffers
            .iter()
            .filter_map(|parameter| find_buffer(function, language, &call, parameter))
            .collect();
        calls.push(call);
    }
    calls
}

fn find_buffer(
    function: &Function,
    language: &dyn Language,
    call: &MpiCall,
    parameter: &'static BufferParameter,
) -> Option<Buffer> {
    let number_at = |position: usize| language.number(function, &call.arguments[position]);
    let constant_at = |position: usize| number_at(position)?.as_constant();

    let count = match parameter.count {
        Count::One => Some(1.into()),
        Count::At(position) => number_at(position),
        Count::Varied => None,
    };
    let is_empty = count
        .as_ref()
        .and_then(Linear::as_constant)
        .is_some_and(|count| count <= 0);
    let rank = parameter.peer.or(call.signature.root).and_then(constant_at);
    if is_empty || rank.is_some_and(|rank| language.is_no_peer(rank)) {
        return None;
    }

    let datatype = &call.arguments[parameter.datatype?];
    Some(Buffer {
        parameter,
        variable: language.variable(function, call.index, parameter.position)?,
        count,
        datatype: language.datatype_name(datatype).and_then(Datatype::named),
        base_datatype: base_datatype(function, language, datatype),
        may_have_no_peer: parameter.peer.is_some() && rank.is_none(),
    })
}

/// Returns the one predefined datatype of which a local variable's derived datatype is made.
fn base_datatype(
    function: &Function,
    language: &dyn Language,
    argument: &str,
) -> Option<&'static Datatype> {
    const CONSTRUCTORS: [&str; 5] = [
        "contiguous",
        "vector",
        "indexed",
        "create_indexed_block",
        "create_subarray",
    ];

    let (
        _,
        Action::Assign {
            value: variable, ..
        },
    ) = function.definition(argument)?
    else {
        return None;
    };
    if !function.locals.contains(variable) {
        return None;
    }

    let mut names = Vec::new();
    for statement in function
        .statements
        .iter()
        .filter(|statement| statement.mentions(variable))
    {
        match &statement.action {
            Action::Assign { value, .. }
                if value == variable
                    || language.datatype_name(value) == Some("MPI_DATATYPE_NULL") => {}
            Action::Call {
                function,
                arguments,
                ..
            } => match mpi_name(function)?.strip_prefix("mpi_type_")? {
                "commit" | "free" => {}
                name if CONSTRUCTORS.contains(&name) => {
                    names.push(language.datatype_name(arguments.iter().nth_back(1)?)?);
                }
                _ => return None,
            },
            Action::Other => {}
            _ => return None,
        }
    }
    names.dedup();
    match names[..] {
        [only] => Datatype::named(only),
        _ => None,
    }
}

/// C or C++, compiled with the checking header.
pub(super) struct CFamily {
    /// The names of MPI's datatypes, by the operands that stand for them.
    datatype_names: HashMap<String, String>,
    no_peers: Vec<i64>,
}

impl CFamily {
    pub fn of(dump: &str) -> Self {
        let mut language = Self {
            datatype_names: HashMap::new(),
            no_peers: Vec::new(),
        };
        for text in functions_in(dump).filter(|text| text.starts_with("skep_constants ")) {
            for (_, _, arguments) in Function::parse(text).calls() {
                let [name, value] = arguments else { continue };
                let name = name.trim_matches('"');
                if NO_PEERS.contains(&name) {
                    language.no_peers.extend(parse_integer(value));
                } else {
                    // A datatype that this MPI lacks equals the null one, which is listed first.
                    language
                        .datatype_names
                        .entry(value.clone())
                        .or_insert_with(|| name.to_owned());
                }
            }
        }
        language
    }
}

impl Language for CFamily {
    fn is_fortran(&self) -> bool {
        false
    }

    fn number(&self, function: &Function, argument: &str) -> Option<Linear> {
        Some(function.number(argument))
    }

    fn datatype_name(&self, argument: &str) -> Option<&str> {
        self.datatype_names.get(argument).map(String::as_str)
    }

    fn is_no_peer(&self, rank: i64) -> bool {
        self.no_peers.contains(&rank)
    }

    fn variable(&self, function: &Function, index: usize, position: usize) -> Option<Variable> {
        let Action::Call { arguments, .. } = &function.statements[index].action else {
            return None;
        };
        let (
            _,
            Action::Call {
                function: marker,
                arguments,
                ..
            },
        ) = function.definition(&arguments[position])?
        else {
            return None;
        };
        let [address, code, room, words] = &arguments[..] else {
            return None;
        };
        if marker != "skep_buffer" {
            return None;
        }

        let place = function.pointee(address);
        let static_room = parse_integer(room)
            .filter(|&bytes| bytes >= 0)
            .map(Linear::from);
        let is_null = parse_integer(address).is_some();
        (!is_null).then(|| Variable {
            words: Some(words.trim_matches('"').to_owned()).filter(|words| !words.contains('\\')),
            element: code.parse().map(Element::from_code).unwrap_or_default(),
            room: static_room.or_else(|| function.allocated_room(place.as_ref()?)),
            place,
        })
    }
}
