//! Decides whether an access lies within a buffer. In doubt, it does not.

use super::accesses::{Access, is_harmless_call};
use super::calls::Buffer;
use super::datatypes::{Class, Element};
use super::functions::{Count, mpi_name};
use super::gimple::{Action, Function};
use super::values::{Base, Linear, Place, Step, parse_integer};

pub(super) struct Overlap<'a> {
    pub function: &'a Function,
    /// The index of the call that has the buffers.
    pub call: usize,
    /// This marks the statements at which the call's operation is active.
    pub active: &'a [bool],
}

impl Overlap<'_> {
    pub fn is_certain(&self, buffer: &Buffer, access: &Access) -> bool {
        let Some(start) = self.start_in_same_object(buffer, access) else {
            return false;
        };
        if start.is_start_of_base() && covers_its_object(buffer) {
            return true;
        }
        distance(buffer, start, access)
            .and_then(|distance| distance.as_constant())
            .is_some_and(|distance| is_within(buffer, distance))
    }

    /// Returns whether the access is in a loop after the call, and begins within the buffer.
    pub fn is_in_first_round(&self, buffer: &Buffer, access: &Access) -> bool {
        let first_distance = || {
            let distance = distance(buffer, self.start_in_same_object(buffer, access)?, access)?;
            let (index, Action::Phi { values, .. }) =
                self.function.definition(distance.symbol()?)?
            else {
                return None;
            };
            let [first, second] = &values[..] else {
                return None;
            };
            let (initial, stepped) = match parse_integer(first) {
                Some(initial) => (initial, second),
                None => (parse_integer(second)?, first),
            };
            let is_counter = self.function.number(stepped).symbol() == distance.symbol();
            (is_counter && self.active[index]).then(|| distance.at(initial))
        };
        first_distance().is_some_and(|distance| is_within(buffer, distance))
    }

    fn start_in_same_object<'a>(&self, buffer: &'a Buffer, access: &Access) -> Option<&'a Place> {
        let start = buffer.variable.place.as_ref()?;
        let is_same = match (&start.base, &access.place.base) {
            (Base::Pointee(first), Base::Pointee(second)) => {
                first == second || self.is_reloaded(first, second)
            }
            (first, second) => first == second,
        };
        is_same.then_some(start)
    }

    /// The compiler loads a global pointer or a member again after each call. Returns whether two
    /// loads, from before and from after the call, must have got the same pointer.
    fn is_reloaded(&self, before: &str, after: &str) -> bool {
        let (
            Some((first, Action::Assign { value, .. })),
            Some((second, Action::Assign { value: again, .. })),
        ) = (
            self.function.definition(before),
            self.function.definition(after),
        )
        else {
            return false;
        };
        if value != again
            || !self.function.is_memory(value)
            || !self.active[second]
            || first > self.call
        {
            return false;
        }

        let statements = &self.function.statements;
        let may_change_it = |index: usize| match &statements[index].action {
            Action::Assign { target, .. } => {
                target == value
                    || (self.function.is_memory(target) && self.may_be_pointer_store(index))
            }
            Action::Call { function, .. } => {
                mpi_name(function).is_none() && !is_harmless_call(function)
            }
            _ => false,
        };
        let is_straight =
            (first..self.call).all(|index| statements[index].successors == [index + 1]);
        let later = (self.call..second).filter(|&index| self.active[index]);
        is_straight && self.call < second && !(first..self.call).chain(later).any(may_change_it)
    }

    /// A store of a constant, or of the result of arithmetic, is taken to move no pointer.
    fn may_be_pointer_store(&self, index: usize) -> bool {
        let Action::Assign { value, .. } = &self.function.statements[index].action else {
            return false;
        };
        match self.function.definition(value) {
            Some((_, Action::Assign { value, .. })) => {
                self.function.is_memory(value) || value.starts_with('&')
            }
            Some(_) => true,
            None => !value.starts_with(|first: char| first.is_ascii_digit() || first == '-'),
        }
    }
}

fn covers_its_object(buffer: &Buffer) -> bool {
    let Some(room) = &buffer.variable.room else {
        return false;
    };
    let spare = buffer
        .bytes()
        .and_then(|bytes| room.minus(&bytes)?.as_constant());
    let is_one_number =
        matches!(buffer.variable.element, Element::Scalar(scalar) if *room == scalar.size.into());
    spare.is_some_and(|spare| spare <= 0) || (is_one_number && buffer.count.is_some())
}

/// Only a predefined datatype is known to have no gaps.
fn is_within(buffer: &Buffer, distance: i64) -> bool {
    let is_varied = buffer.parameter.count == Count::Varied;
    let least_bytes = buffer
        .bytes()
        .and_then(|bytes| bytes.as_constant())
        .unwrap_or(1);
    buffer.datatype.is_some() && !is_varied && (0..least_bytes).contains(&distance)
}

/// Returns the bytes from the start of a buffer to an access in the same object.
fn distance(buffer: &Buffer, start: &Place, access: &Access) -> Option<Linear> {
    // A pointer to characters may well lead to wider elements.
    let element_bytes = match buffer.variable.element {
        Element::Scalar(scalar) if access.is_scalar && scalar.class != Class::Character => {
            Some(if scalar.name.starts_with("complex") {
                2 * scalar.size
            } else {
                scalar.size
            })
        }
        _ => None,
    };

    // The address of a row is that of its first element.
    let indices = |place: &Place| {
        place
            .steps
            .iter()
            .filter(|step| matches!(step, Step::Index(_)))
            .count()
    };
    let missing = indices(&access.place).checked_sub(indices(start))?;
    let mut start_steps = start.steps.clone();
    start_steps.extend(std::iter::repeat_n(Step::Index(0.into()), missing));

    let (start_path, start_offset) = split_offset(&start_steps, element_bytes)?;
    let (path, offset) = split_offset(&access.place.steps, element_bytes)?;
    (start_path == path).then(|| offset.minus(&start_offset))?
}

/// Splits steps into the last few, whose length in bytes is known, and those before them.
fn split_offset(mut steps: &[Step], mut element_bytes: Option<i64>) -> Option<(&[Step], Linear)> {
    let mut offset = Linear::default();
    while let Some((last, before)) = steps.split_last() {
        match last {
            Step::Bytes(bytes) => offset = offset.plus(bytes)?,
            // Only the innermost index counts elements, and the others count rows.
            Step::Index(index) => match element_bytes.take() {
                Some(size) => offset = offset.plus(&index.times(size))?,
                None if index.as_constant() == Some(0) => {}
                None => break,
            },
            Step::Field(_) => break,
        }
        steps = before;
    }
    Some((steps, offset))
}
