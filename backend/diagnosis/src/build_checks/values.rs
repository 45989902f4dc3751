//! Works out the numbers and the addresses that the operands of a function stand for.

use super::gimple::{Action, Function, is_in_name};

/// The chain of definitions behind an operand is followed this far.
const MAX_DEPTH: u32 = 12;

/// A number of the form `factor * symbol + constant`, where the symbol is an SSA name.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Linear {
    term: Option<(i64, String)>,
    constant: i64,
}

impl From<i64> for Linear {
    fn from(constant: i64) -> Self {
        Self {
            term: None,
            constant,
        }
    }
}

impl Linear {
    pub fn as_constant(&self) -> Option<i64> {
        self.term.is_none().then_some(self.constant)
    }

    pub fn symbol(&self) -> Option<&str> {
        self.term.as_ref().map(|(_, symbol)| symbol.as_str())
    }

    /// Returns the value if the symbol is `value`.
    pub fn at(&self, value: i64) -> i64 {
        let factor = self.term.as_ref().map_or(0, |(factor, _)| *factor);
        factor.wrapping_mul(value).wrapping_add(self.constant)
    }

    pub fn times(&self, by: i64) -> Self {
        let term = self
            .term
            .clone()
            .map(|(factor, symbol)| (factor.wrapping_mul(by), symbol));
        Self {
            term: term.filter(|(factor, _)| *factor != 0),
            constant: self.constant.wrapping_mul(by),
        }
    }

    /// Returns `None` if the two have different symbols.
    pub fn plus(&self, other: &Self) -> Option<Self> {
        let term = match (&self.term, &other.term) {
            (Some((factor, symbol)), Some((other_factor, other_symbol)))
                if symbol == other_symbol =>
            {
                Some((factor.wrapping_add(*other_factor), symbol.clone()))
            }
            (Some(_), Some(_)) => return None,
            (term, None) | (None, term) => term.clone(),
        };
        Some(Self {
            term: term.filter(|(factor, _)| *factor != 0),
            constant: self.constant.wrapping_add(other.constant),
        })
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.plus(&other.times(-1))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Base {
    Variable(String),
    /// The memory that a pointer with this SSA name leads to.
    Pointee(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Field(String),
    Index(Linear),
    Bytes(Linear),
}

/// A part of memory, and the way to it from the object that it is in.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Place {
    pub base: Base,
    pub steps: Vec<Step>,
}

impl Place {
    fn of(base: Base) -> Self {
        Self {
            base,
            steps: Vec::new(),
        }
    }

    pub fn is_start_of_base(&self) -> bool {
        self.steps.iter().all(|step| match step {
            Step::Field(_) => false,
            Step::Index(number) | Step::Bytes(number) => number.as_constant() == Some(0),
        })
    }
}

/// Reads an integer as the dump writes it, where a negative offset is a huge unsigned number.
pub(super) fn parse_integer(text: &str) -> Option<i64> {
    let number: i128 = text.trim_end_matches('B').parse().ok()?;
    Some(number as i64)
}

/// Returns the operand of `(type) operand`.
fn without_cast(value: &str) -> Option<&str> {
    let (_, operand) = value.strip_prefix('(')?.rsplit_once(") ")?;
    (!value.starts_with("(*")).then_some(operand)
}

impl Function {
    pub fn number(&self, operand: &str) -> Linear {
        self.number_at_depth(operand, 0)
    }

    fn number_at_depth(&self, operand: &str, depth: u32) -> Linear {
        if let Some(constant) = parse_integer(operand) {
            return constant.into();
        }
        let computed = match self.definition(operand) {
            Some((_, Action::Assign { value, .. })) if depth < MAX_DEPTH => {
                self.compute(value, depth + 1)
            }
            _ => None,
        };
        computed.unwrap_or_else(|| Linear {
            term: Some((1, operand.to_owned())),
            constant: 0,
        })
    }

    fn compute(&self, value: &str, depth: u32) -> Option<Linear> {
        if let Some(operand) = without_cast(value) {
            return Some(self.number_at_depth(operand, depth));
        }
        let [left, operator, right] = value.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let left = self.number_at_depth(left, depth);
        let right = self.number_at_depth(right, depth);
        match operator {
            "+" => left.plus(&right),
            "-" => left.minus(&right),
            "*" => Some(left.times(right.as_constant()?)),
            _ => None,
        }
    }

    /// Returns the place that a pointer leads to.
    pub fn pointee(&self, pointer: &str) -> Option<Place> {
        self.pointee_at_depth(pointer, 0)
    }

    fn pointee_at_depth(&self, pointer: &str, depth: u32) -> Option<Place> {
        if depth > MAX_DEPTH || parse_integer(pointer).is_some() || pointer.contains('"') {
            return None;
        }
        if let Some(reference) = pointer.strip_prefix('&') {
            return self.place_at_depth(reference, depth + 1);
        }

        if let Some((_, Action::Assign { value, .. })) = self.definition(pointer) {
            if let Some((start, offset)) = value
                .rsplit_once(" + ")
                .filter(|(_, offset)| !offset.contains(']'))
            {
                let mut place = self.pointee_at_depth(start, depth + 1)?;
                place.steps.push(Step::Bytes(self.number(offset)));
                return Some(place);
            }
            if value.starts_with('&') {
                return self.pointee_at_depth(value, depth + 1);
            }
        }
        Some(Place::of(Base::Pointee(pointer.to_owned())))
    }

    /// Returns the place that a reference such as `cells[2]` or `p_3->count` names.
    pub fn place(&self, reference: &str) -> Option<Place> {
        self.place_at_depth(reference, 0)
    }

    fn place_at_depth(&self, reference: &str, depth: u32) -> Option<Place> {
        let (mut place, mut rest) = self.start_of_reference(reference, depth)?;
        while !rest.is_empty() {
            if let Some(inside) = rest.strip_prefix('[') {
                let (index, after) = inside.split_once(']')?;
                place.steps.push(Step::Index(self.number(index)));
                rest = after;
            } else {
                let (field, after) =
                    split_name(rest.strip_prefix("->").or(rest.strip_prefix('.'))?)?;
                place.steps.push(Step::Field(field.to_owned()));
                rest = after;
            }
        }
        Some(place)
    }

    /// Returns the place that a reference begins with, and the indices and fields that follow.
    fn start_of_reference<'a>(&self, reference: &'a str, depth: u32) -> Option<(Place, &'a str)> {
        if reference.starts_with("MEM[") || reference.starts_with("MEM <") {
            // This has the form `MEM <type> [(type)pointer + 8B]`.
            let (_, inside) = reference.split_once("[(")?;
            let end_of_type = closing(inside, '(', ')')?;
            let inside = &inside[end_of_type + 1..];
            let end = closing(inside, '[', ']')?;
            let (pointer, offset) = inside[..end]
                .rsplit_once(" + ")
                .unwrap_or((&inside[..end], "0"));
            let mut place = self.pointee_at_depth(pointer, depth + 1)?;
            place.steps.push(Step::Bytes(parse_integer(offset)?.into()));
            return Some((place, &inside[end + 1..]));
        }
        if let Some(inside) = reference.strip_prefix("(*") {
            let end = closing(inside, '(', ')')?;
            return Some((
                self.pointee_at_depth(&inside[..end], depth + 1)?,
                &inside[end + 1..],
            ));
        }
        if let Some(pointer) = reference.strip_prefix('*') {
            return Some((self.pointee_at_depth(pointer, depth + 1)?, ""));
        }

        let (name, rest) = split_name(reference)?;
        if rest.starts_with("->") {
            return Some((self.pointee_at_depth(name, depth + 1)?, rest));
        }
        Some((Place::of(Base::Variable(name.to_owned())), rest))
    }

    /// Returns the bytes from a place to the end of the block that this function has allocated.
    pub fn allocated_room(&self, place: &Place) -> Option<Linear> {
        let Base::Pointee(pointer) = &place.base else {
            return None;
        };
        let (
            _,
            Action::Call {
                function,
                arguments,
                ..
            },
        ) = self.definition(pointer)?
        else {
            return None;
        };
        let mut room = match (function.trim_start_matches("__builtin_"), &arguments[..]) {
            (
                "malloc" | "alloca" | "alloca_with_align" | "operator new" | "operator new[]"
                | "operator new []",
                [size, ..],
            ) if arguments.len() == 1 || function.contains("alloca") => self.number(size),
            ("calloc", [count, size]) => self.number(count).times(self.number(size).as_constant()?),
            _ => return None,
        };
        for step in &place.steps {
            let Step::Bytes(offset) = step else {
                return None;
            };
            room = room.minus(offset)?;
        }
        Some(room)
    }
}

/// Splits off a name, which may have a number after a dot, as `D.4250` and `n.0_1(D)` do.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let is_end = |&(at, character): &(usize, char)| match character {
        '.' => !text[at + 1..].starts_with(|next: char| next.is_ascii_digit()),
        _ => !is_in_name(character),
    };
    let mut end = text
        .char_indices()
        .find(is_end)
        .map_or(text.len(), |(at, _)| at);
    if text[end..].starts_with("(D)") {
        end += "(D)".len();
    }
    (end > 0).then(|| text.split_at(end))
}

/// Returns the position of the bracket that closes one which was opened just before `text`.
fn closing(text: &str, open: char, close: char) -> Option<usize> {
    let mut depth = 1;
    text.find(|character| {
        depth += i32::from(character == open) - i32::from(character == close);
        depth == 0
    })
}
