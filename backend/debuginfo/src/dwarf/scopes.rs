//! Finds the functions and the variables that are in scope at one address of the code.

use std::path::PathBuf;
use std::sync::Arc;

use gimli::{Operation, constants};

use super::reader::{Language, UnitReader, Value};
use super::{CodePoint, Entry, Expression, Function, OutgoingCall, Variable};

const MAX_NESTING: usize = 64;

/// An entry that holds the address, such as a function or a block, with the entries inside it.
struct Scope<'data> {
    entry: Entry<'data>,
    children: Vec<Entry<'data>>,
}

/// The numbers of a file of the unit, and of a line in that.
#[derive(Clone, Copy, Default)]
struct SourceLine {
    file: Option<u64>,
    line: Option<u64>,
}

impl<'data> UnitReader<'_, 'data> {
    pub fn code_point(&mut self, function: &Entry<'data>, address: u64) -> Option<CodePoint> {
        let scopes = self.scopes_around(function, address)?;
        let mut place = self.source_line(address).unwrap_or_default();
        let mut functions = Vec::new();
        let mut variables = Vec::new();
        for Scope { entry, children } in scopes.iter().rev() {
            variables.splice(..0, self.declared_variables(children, place));
            if entry.tag() == constants::DW_TAG_lexical_block {
                continue;
            }
            functions.push(self.function(entry, place, std::mem::take(&mut variables)));
            place = SourceLine {
                file: entry
                    .attr_value(constants::DW_AT_call_file)
                    .and_then(file_number),
                line: self.number(entry, constants::DW_AT_call_line),
            };
        }

        let frame_base = function.attr_value(constants::DW_AT_frame_base);
        let mut entries = scopes.iter().flat_map(|scope| &scope.children);
        Some(CodePoint {
            functions,
            frame_base: frame_base.and_then(|value| self.expression(value)),
            call: entries
                .find_map(|entry| self.call_that_returns_to(entry, address.wrapping_add(1))),
            may_hide_temporaries: self.may_hide_temporaries().unwrap_or(true),
        })
    }

    /// Returns the scopes that hold the address, the outermost first.
    fn scopes_around(&self, function: &Entry<'data>, address: u64) -> Option<Vec<Scope<'data>>> {
        let mut scopes = Vec::new();
        let mut next = Some(function.clone());
        while let Some(entry) = next {
            if scopes.len() == MAX_NESTING {
                return None;
            }
            let children = self.children(&entry)?;
            next = children
                .iter()
                .find(|child| {
                    matches!(
                        child.tag(),
                        constants::DW_TAG_lexical_block | constants::DW_TAG_inlined_subroutine
                    ) && self.budget.check_time().is_some()
                        && self.contains(child, address) == Some(true)
                })
                .cloned();
            scopes.push(Scope { entry, children });
        }
        Some(scopes)
    }

    fn function(
        &self,
        entry: &Entry<'data>,
        place: SourceLine,
        variables: Vec<Arc<Variable>>,
    ) -> Function {
        let name = self.name(entry).unwrap_or_default();
        let is_fortran_main = self.language == Language::Fortran
            && name == "main"
            && self
                .attribute(entry, constants::DW_AT_main_subprogram)
                .is_none();
        Function {
            is_generated: name.is_empty() || is_fortran_main,
            name,
            first_line: self
                .number(entry, constants::DW_AT_decl_line)
                .and_then(|line| line.try_into().ok()),
            is_c: self.language == Language::C,
            file: place.file.and_then(|file| self.file_path(file)),
            line: place.line.and_then(|line| line.try_into().ok()),
            variables,
        }
    }

    /// A variable's scope is its whole block, but it means nothing before its declaration.
    fn declared_variables(
        &mut self,
        entries: &[Entry<'data>],
        place: SourceLine,
    ) -> Vec<Arc<Variable>> {
        let mut variables = Vec::new();
        for entry in entries {
            let declared_at = match entry.tag() {
                constants::DW_TAG_formal_parameter => None,
                constants::DW_TAG_variable => self.number(entry, constants::DW_AT_decl_line),
                _ => continue,
            };
            let file = self
                .attribute(entry, constants::DW_AT_decl_file)
                .and_then(file_number);
            let is_later = place.line.is_some() && declared_at > place.line && file == place.file;
            if !is_later && !entry.has_attr(constants::DW_AT_declaration) {
                variables.extend(self.variable(entry).map(Arc::new));
            }
        }
        variables
    }

    /// Returns `None` for a variable that the compiler has made up.
    pub fn variable(&mut self, entry: &Entry<'data>) -> Option<Variable> {
        self.budget.take_item()?;
        let name = self.name(entry)?;
        let is_artificial = self.attribute(entry, constants::DW_AT_artificial).is_some();
        if name.contains('.') || (is_artificial && name.starts_with('_')) {
            return None;
        }
        let location = entry.attr_value(constants::DW_AT_location);
        Some(Variable {
            name,
            value_type: self.type_of(entry),
            location: self.location(entry),
            is_fixed: location.is_some_and(|value| value.exprloc_value().is_some()),
            is_parameter: entry.tag() == constants::DW_TAG_formal_parameter,
            is_fortran: self.language == Language::Fortran,
        })
    }

    fn source_line(&self, address: u64) -> Option<SourceLine> {
        let mut rows = self.unit.line_program.clone()?.rows();
        let mut previous = None;
        while let Some((_, row)) = rows.next_row().ok()? {
            if let Some((start, place)) = previous
                && (start..row.address()).contains(&address)
            {
                return Some(place);
            }
            let place = SourceLine {
                file: Some(row.file_index()),
                line: row.line().map(u64::from),
            };
            previous = (!row.end_sequence()).then_some((row.address(), place));
        }
        None
    }

    fn file_path(&self, number: u64) -> Option<String> {
        let header = self.unit.line_program.as_ref()?.header();
        let file = header.file(number)?;
        let parts = [
            self.unit.comp_dir.map(Value::String),
            file.directory(header),
            Some(file.path_name()),
        ];
        let path: PathBuf = parts
            .into_iter()
            .filter_map(|part| self.text(part?))
            .collect();
        let path: PathBuf = path.components().collect();
        Some(path.to_string_lossy().into_owned())
    }

    fn call_that_returns_to(&self, entry: &Entry<'data>, address: u64) -> Option<OutgoingCall> {
        let return_address = entry.attr_value(constants::DW_AT_call_return_pc)?;
        if self.dwarf.attr_address(self.unit, return_address).ok()?? != address {
            return None;
        }
        let callee = self.referred_entry(entry.attr_value(constants::DW_AT_call_origin)?)?;
        let parameters = self.children(entry)?;
        Some(OutgoingCall {
            callee: self.name(&callee)?,
            arguments: parameters
                .iter()
                .take(16)
                .filter_map(|parameter| self.argument(parameter))
                .collect(),
        })
    }

    fn argument(&self, parameter: &Entry<'data>) -> Option<(u16, Expression)> {
        let place = parameter
            .attr_value(constants::DW_AT_location)?
            .exprloc_value()?;
        let Operation::Register { register } =
            place.operations(self.unit.encoding()).next().ok()??
        else {
            return None;
        };
        Some((
            register.0,
            self.expression(parameter.attr_value(constants::DW_AT_call_value)?)?,
        ))
    }

    /// C++ and Fortran pass the values of expressions by address. GCC records its flags, and those
    /// say whether such a temporary may share a variable's place.
    fn may_hide_temporaries(&self) -> Option<bool> {
        if self.language == Language::C {
            return Some(false);
        }
        let root = self.unit.entry(self.unit.header.root_offset()).ok()?;
        let producer = self
            .dwarf
            .attr_string(self.unit, root.attr_value(constants::DW_AT_producer)?)
            .ok()?;
        let producer = producer.to_string().ok()?;
        let last_flag = |prefix| {
            producer
                .rsplit(' ')
                .find_map(|flag| flag.strip_prefix(prefix))
        };
        let has_flags = producer.starts_with("GNU ") && last_flag("-g").is_some();
        let is_optimised = !matches!(last_flag("-O"), None | Some("0"));
        let keeps_apart = match last_flag("-fstack-reuse=") {
            Some("none") => true,
            Some("named_vars") => self.language != Language::Fortran,
            _ => false,
        };
        Some(!has_flags || (is_optimised && !keeps_apart))
    }
}

fn file_number(value: Value) -> Option<u64> {
    match value {
        Value::FileIndex(number) => Some(number),
        _ => None,
    }
}
