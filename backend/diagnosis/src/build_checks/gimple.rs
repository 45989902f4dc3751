//! Reads GCC's dump of a function in SSA form, after its early optimisations.
//!
//! By then constants have been propagated, and branches that they rule out are gone. The dump is no
//! stable format, so whatever is not understood becomes [`Action::Other`], and is never accused.

use std::collections::{BTreeSet, HashMap};

pub(super) const FUNCTION_HEADING: &str = "\n;; Function ";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Location {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

#[derive(Debug, PartialEq)]
pub(super) enum Action {
    Assign {
        target: String,
        value: String,
    },
    Call {
        result: Option<String>,
        function: String,
        arguments: Vec<String>,
    },
    /// The target gets one of the values, depending on the block that came before.
    Phi {
        target: String,
        values: Vec<String>,
    },
    /// Control goes to one of the statement's successors.
    Jump,
    Other,
}

pub(super) struct Statement {
    pub location: Option<Location>,
    pub text: String,
    pub action: Action,
    /// The indices of the statements that may come next, unless an exception is thrown.
    pub successors: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Function {
    /// Each block begins with a statement that does nothing, and the first is the entry.
    pub statements: Vec<Statement>,
    /// The names of the local variables that are not static.
    pub locals: BTreeSet<String>,
    /// The index of the statement that gives each SSA name its one value.
    definitions: HashMap<String, usize>,
}

/// A basic block, while its function is read.
struct Block {
    number: u32,
    first_statement: usize,
    /// These include the edges of exceptions.
    edges: Vec<u32>,
    /// The targets of the block's `goto`s.
    jumps: Vec<u32>,
}

/// Returns the text of each function in a dump.
pub(super) fn functions_in(dump: &str) -> impl Iterator<Item = &str> {
    dump.split(FUNCTION_HEADING).skip(1)
}

impl Function {
    pub fn parse(text: &str) -> Self {
        let mut function = Self::default();
        let mut blocks: Vec<Block> = Vec::new();
        let mut is_listing_edges = false;

        for line in text.lines().skip_while(|line| *line != "{").skip(1) {
            let Some(comment) = line.strip_prefix(";;").map(str::trim) else {
                match blocks.last_mut() {
                    Some(block) => function.add_statement(line, block),
                    None => function.locals.extend(declared_local(line)),
                }
                continue;
            };

            if let Some(rest) = comment.strip_prefix("basic block ") {
                let first_statement = function.statements.len();
                let number = leading_number(rest).unwrap_or_default();
                blocks.push(Block {
                    number,
                    first_statement,
                    edges: Vec::new(),
                    jumps: Vec::new(),
                });
                function.statements.push(Statement::parse(""));
                is_listing_edges = false;
            }
            is_listing_edges |= comment.starts_with("succ:");
            if is_listing_edges && let Some(block) = blocks.last_mut() {
                block
                    .edges
                    .extend(leading_number(comment.trim_start_matches("succ:").trim()));
            }
        }

        function.link(&blocks);
        function
    }

    fn add_statement(&mut self, line: &str, block: &mut Block) {
        let statement = Statement::parse(line);
        if let Some(target) = statement.text.strip_prefix("goto <bb ") {
            block.jumps.extend(leading_number(target));
            return;
        }
        let defined = match &statement.action {
            Action::Assign { target, .. } | Action::Phi { target, .. } => Some(target),
            Action::Call { result, .. } => result.as_ref(),
            Action::Jump => None,
            Action::Other if statement.text.is_empty() || statement.text == "else" => return,
            Action::Other => None,
        };
        if let Some(name) = defined.filter(|name| is_ssa_name(name) && !self.locals.contains(*name))
        {
            self.definitions.insert(name.clone(), self.statements.len());
        }
        self.statements.push(statement);
    }

    fn link(&mut self, blocks: &[Block]) {
        let starts: HashMap<u32, usize> = blocks
            .iter()
            .map(|block| (block.number, block.first_statement))
            .collect();
        for (index, block) in blocks.iter().enumerate() {
            let next = blocks.get(index + 1);
            let last = next.map_or(self.statements.len(), |next| next.first_statement) - 1;
            for at in block.first_statement..last {
                self.statements[at].successors.push(at + 1);
            }

            let targets: Vec<u32> = if !block.jumps.is_empty() {
                block.jumps.clone()
            } else if self.statements[last].action == Action::Jump {
                block.edges.clone()
            } else {
                next.map(|next| next.number)
                    .into_iter()
                    .filter(|number| block.edges.contains(number))
                    .collect()
            };
            self.statements[last].successors = targets
                .iter()
                .filter_map(|number| starts.get(number).copied())
                .collect();
        }
    }

    /// Returns the index and the action of the statement that defines an SSA name.
    pub fn definition(&self, name: &str) -> Option<(usize, &Action)> {
        let index = *self.definitions.get(name)?;
        Some((index, &self.statements[index].action))
    }

    /// Returns whether an operand stands for memory, and not for a value or an address.
    pub fn is_memory(&self, operand: &str) -> bool {
        let is_reference = operand
            .starts_with(|first: char| first.is_alphabetic() || "_*".contains(first))
            || operand.starts_with("(*");
        let is_value = self.definitions.contains_key(operand) || operand.ends_with("(D)");
        is_reference && !is_value && (operand.starts_with("MEM") || !operand.contains(' '))
    }

    /// Returns the index, the function and the arguments of each call.
    pub fn calls(&self) -> impl Iterator<Item = (usize, &str, &[String])> {
        self.statements
            .iter()
            .enumerate()
            .filter_map(|(index, statement)| match &statement.action {
                Action::Call {
                    function,
                    arguments,
                    ..
                } => Some((index, function.as_str(), arguments.as_slice())),
                _ => None,
            })
    }
}

impl Statement {
    fn parse(line: &str) -> Self {
        // A statement that the compiler has added, such as the jump over an `else`, may have no file.
        let (location, text) = without_locations(line.trim().trim_start_matches("[0:0] "));
        let action = parse_action(text.trim_end_matches(';'));
        Self {
            location,
            text,
            action,
            successors: Vec::new(),
        }
    }

    /// Returns whether the statement has `name` as a whole word.
    pub fn mentions(&self, name: &str) -> bool {
        self.text.match_indices(name).any(|(at, _)| {
            !self.text[..at].ends_with(is_in_name)
                && !self.text[at + name.len()..].starts_with(is_in_name)
                && !self.is_in_temporary(at + name.len())
        })
    }

    /// The compiler's copy of `x` has a name such as `x.0_1`.
    fn is_in_temporary(&self, end_of_name: usize) -> bool {
        self.text[end_of_name..]
            .strip_prefix('.')
            .is_some_and(|rest| leading_number(rest).is_some())
    }
}

fn parse_action(text: &str) -> Action {
    if text.starts_with("if (") || text.starts_with("switch (") || text.starts_with("goto ") {
        return Action::Jump;
    }
    if text.contains("{CLOBBER") || text.starts_with("return") {
        return Action::Other;
    }

    let assignment = [" = ", " ={v} "]
        .iter()
        .find_map(|sign| text.split_once(sign))
        .filter(|(target, _)| !target.contains('"'));
    let (target, value) = match assignment {
        Some((target, value)) => (Some(target.trim_start_matches("# ").to_owned()), value),
        None => (None, text),
    };
    match (target, parse_call(value)) {
        (result, Some((function, arguments))) => Action::Call {
            result,
            function: function.to_owned(),
            arguments,
        },
        (Some(target), None) if let Some(list) = value.strip_prefix("PHI <") => {
            // Each value is followed by the number of its block, in brackets.
            let value_of = |entry: &str| entry.rsplit_once('(').map(|(value, _)| value.to_owned());
            Action::Phi {
                target,
                values: list.split(", ").filter_map(value_of).collect(),
            }
        }
        (Some(target), None) => Action::Assign {
            target,
            value: value.to_owned(),
        },
        (None, None) => Action::Other,
    }
}

/// Splits `name (first, second)`, after which flags such as `[return slot optimization]` may come.
pub(super) fn parse_call(text: &str) -> Option<(&str, Vec<String>)> {
    let call = text.split("); [").next()?;
    if text.starts_with(['(', '&', '"', '*'])
        || text.starts_with("MEM")
        || text.starts_with("PHI <")
    {
        return None;
    }
    let (function, rest) = call.split_once(" (")?;
    let list = if call.len() < text.len() {
        rest
    } else {
        rest.strip_suffix(')')?
    };
    Some((function, split_arguments(list)))
}

fn split_arguments(list: &str) -> Vec<String> {
    let mut arguments = vec![String::new()];
    let mut depth = 0;
    for (character, is_quoted) in with_quoting(list) {
        match character {
            _ if is_quoted => {}
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            ',' if depth == 0 => {
                arguments.push(String::new());
                continue;
            }
            _ => {}
        }
        if let Some(argument) = arguments.last_mut()
            && (character != ' ' || !argument.is_empty())
        {
            argument.push(character);
        }
    }
    arguments
}

/// Returns each character, and whether it is part of a string literal.
fn with_quoting(text: &str) -> impl Iterator<Item = (char, bool)> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    text.chars().map(move |character| {
        let was_quoted = is_quoted;
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = was_quoted && character == '\\' && !is_escaped;
        (character, was_quoted || is_quoted)
    })
}

/// Removes each `[file:line:column] ` from a line, and returns the first of them.
pub(super) fn without_locations(line: &str) -> (Option<Location>, String) {
    let mut first = None;
    let mut text = String::new();
    let mut rest = line;
    while let Some((before, after)) = rest.split_once('[') {
        text += before;
        let located = after
            .split_once("] ")
            .and_then(|(inside, after)| Some((parse_location(inside)?, after)));
        match located {
            Some((location, after)) => {
                first = first.or(Some(location));
                rest = after;
            }
            None => {
                text.push('[');
                rest = after;
            }
        }
    }
    (first, text + rest)
}

fn parse_location(text: &str) -> Option<Location> {
    let (rest, column) = text.split(" discrim ").next()?.rsplit_once(':')?;
    let (file, line) = rest.rsplit_once(':')?;
    if file.contains(['[', ']']) {
        return None;
    }
    Some(Location {
        file: file.to_owned(),
        line: line.parse().ok()?,
        column: column.parse().ok()?,
    })
}

/// Returns the name in a declaration such as `int cells[10];`.
fn declared_local(line: &str) -> Option<String> {
    let declaration = line.trim().strip_suffix(';')?;
    if declaration.starts_with("static ")
        || declaration.starts_with("extern ")
        || declaration.contains("value-expr")
    {
        return None;
    }
    let name = declaration.rsplit(' ').next()?.split('[').next()?;
    (!is_ssa_name(name)).then(|| name.to_owned())
}

/// An SSA name ends in its version, as `_7` and `count_12` do.
fn is_ssa_name(name: &str) -> bool {
    let is_plain = name
        .chars()
        .all(|character| is_in_name(character) || character == '.');
    is_plain
        && name
            .rsplit_once('_')
            .is_some_and(|(_, version)| version.parse::<u32>().is_ok())
}

pub(super) fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || character == '$'
}

fn leading_number(text: &str) -> Option<u32> {
    text.split(|character: char| !character.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}
