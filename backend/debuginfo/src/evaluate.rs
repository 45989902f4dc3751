//! Works out where a variable is and what it holds, from a frame's registers and memory.

use gimli::{EndianSlice, EvaluationResult, NativeEndian, Operation, Piece, Value};
use skep_model::Registers;

use crate::dwarf::types::{Array, Bound, Shape, Type, length_between};
use crate::dwarf::{Expression, Location, Slice, Variable};

const MAX_STEPS: u32 = 1000;
/// A variable that is spread over registers is followed for this many bytes.
const MAX_PIECED_BYTES: u64 = 512;
/// An expression may ask for the address of a variable that has none, in order to read it. It gets
/// this address, at which no process has memory.
const STAND_IN_ADDRESS: u64 = 1 << 62;

/// These are DWARF's numbers of the frame pointer and the stack pointer.
const STACK_REGISTERS: [u16; 2] = if cfg!(target_arch = "x86_64") {
    [6, 7]
} else {
    [29, 31]
};
/// Only the return address and the saved registers lie above a frame's variables.
const MAX_BYTES_ABOVE_VARIABLES: u64 = 80;

pub(crate) trait Memory {
    fn read(&self, address: u64, length: usize) -> Option<Vec<u8>>;
}

#[derive(Clone)]
pub(crate) enum Place {
    Memory(u64),
    /// The value's bytes themselves. Some of them may have been optimised away.
    Bytes(Vec<Option<u8>>),
}

impl Place {
    pub fn at(&self, offset: u64) -> Self {
        match self {
            Self::Memory(address) => Self::Memory(address.wrapping_add(offset)),
            Self::Bytes(bytes) => {
                Self::Bytes(bytes.get(offset as usize..).unwrap_or_default().to_vec())
            }
        }
    }
}

/// The elements of an array or of a `std::vector`, as they are now.
pub(crate) struct Elements<'a> {
    pub first: Place,
    pub value_type: &'a Type,
    /// This is `None` if the program has left it open, or if it has been optimised away.
    pub count: Option<u64>,
    pub stride: u64,
    /// This many elements from the first on are `stride` bytes apart.
    pub evenly_spaced: Option<u64>,
}

/// One call that is under way.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub memory: &'a dyn Memory,
    pub registers: &'a Registers,
    /// The canonical frame address: the value of the stack pointer before the call.
    pub cfa: Option<u64>,
    /// The distance by which the module's addresses were moved when it was loaded.
    pub bias: u64,
    pub frame_base: Option<&'a Expression>,
    /// The values that some registers had when the function was called.
    pub entry_values: &'a [(u16, u64)],
}

/// Returns the ordinary register that a place is counted down from, if there is one.
///
/// With AddressSanitizer, GCC names a register that points to the top of the variables. It says that
/// this holds in the whole function, although it uses the register for other values too.
fn borrowed_base(expression: &Expression) -> Option<u16> {
    let code = EndianSlice::new(&expression.code, NativeEndian);
    let mut operations = gimli::Expression(code).operations(expression.encoding);
    match operations.next().ok()?? {
        Operation::RegisterOffset {
            register,
            offset: ..0,
            ..
        } if !STACK_REGISTERS.contains(&register.0) => Some(register.0),
        _ => None,
    }
}

impl Frame<'_> {
    pub fn place_of(&self, variable: &Variable) -> Option<Place> {
        if let Location::Computed(expression) = &variable.location
            && variable.is_fixed
            && let Some(register) = borrowed_base(expression)
        {
            let depth = self.cfa?.checked_sub(self.registers.get(register)?)?;
            if depth > MAX_BYTES_ABOVE_VARIABLES {
                return None;
            }
        }
        self.place(&variable.location)
    }

    fn place(&self, location: &Location) -> Option<Place> {
        match location {
            Location::Static(address) => Some(Place::Memory(address.wrapping_add(self.bias))),
            Location::Constant(bytes) => {
                Some(Place::Bytes(bytes.iter().copied().map(Some).collect()))
            }
            Location::Computed(expression) => self.assemble(&self.run(expression, None, None)?),
            Location::OptimisedAway => None,
        }
    }

    pub fn bytes(&self, place: &Place, length: usize) -> Option<Vec<u8>> {
        match place {
            Place::Memory(address) => self.memory.read(*address, length),
            Place::Bytes(bytes) => bytes.get(..length)?.iter().copied().collect(),
        }
    }

    /// Reads an unsigned number of up to 8 bytes.
    pub fn unsigned(&self, place: &Place, size: u64) -> Option<u64> {
        let mut word = [0; 8];
        word.get_mut(..size as usize)?
            .copy_from_slice(&self.bytes(place, size as usize)?);
        Some(u64::from_le_bytes(word))
    }

    pub fn signed(&self, place: &Place, size: u64) -> Option<i64> {
        let number = self.unsigned(place, size)? as i64;
        let unused_bits = 64 - 8 * size as u32;
        Some(number.checked_shl(unused_bits)? >> unused_bits)
    }

    /// Returns the number that an expression computes. It may be about `object`, or may expect
    /// `initial` on its stack.
    pub fn number(
        &self,
        expression: &Expression,
        object: Option<&Place>,
        initial: Option<u64>,
    ) -> Option<u64> {
        match self.run(expression, object, initial)?.first()?.location {
            gimli::Location::Address { address } => Some(address),
            gimli::Location::Register { register } => self.registers.get(register.0),
            gimli::Location::Value { value } => value.to_u64(u64::MAX).ok(),
            _ => None,
        }
    }

    pub fn bound(&self, bound: &Bound, object: &Place) -> Option<i64> {
        match bound {
            Bound::Constant(number) => Some(*number),
            Bound::Computed(expression) => {
                Some(self.number(expression, Some(object), None)? as i64)
            }
            Bound::Stored(location, size) => self.signed(&self.place(location)?, *size),
        }
    }

    /// Whether a Fortran array is allocated or associated. Any other array always exists.
    pub fn exists(&self, array: &Array, place: &Place) -> Option<bool> {
        match &array.exists {
            Some(expression) => Some(self.number(expression, Some(place), None)? != 0),
            None => Some(true),
        }
    }

    pub fn elements<'a>(&self, array: &'a Array, place: &Place) -> Option<Elements<'a>> {
        let first = match &array.data {
            Some(expression) => Place::Memory(self.number(expression, Some(place), None)?),
            None => place.clone(),
        };
        let mut count = Some(1_u64);
        let mut evenly_spaced = None;
        let mut stride = array.element.size?;
        for (position, dimension) in array.dimensions.iter().enumerate() {
            if let Some(bound) = &dimension.stride {
                let step = self.bound(bound, place).map(|step| step as u64);
                if position == 0 {
                    stride = step.unwrap_or(stride);
                    evenly_spaced = step.is_none().then_some(1);
                } else if evenly_spaced.is_none()
                    && step != count.map(|count| count.wrapping_mul(stride))
                {
                    evenly_spaced = count;
                }
            }
            let upper = dimension
                .upper
                .as_ref()
                .and_then(|upper| self.bound(upper, place));
            let bounds = self.bound(&dimension.lower, place).zip(upper);
            let length = bounds.and_then(|(lower, upper)| length_between(lower, upper));
            count = count
                .zip(length)
                .and_then(|(count, length)| count.checked_mul(length));
        }
        Some(Elements {
            first,
            value_type: &array.element,
            count,
            stride,
            evenly_spaced: evenly_spaced.or(count),
        })
    }

    /// Returns `None` unless the value is a `std::vector` that has been constructed.
    pub fn vector_elements<'a>(&self, vector: &'a Type, place: &Place) -> Option<Elements<'a>> {
        let (start_offset, pointer) = vector.library_member("_M_start")?;
        let (end_offset, _) = vector.library_member("_M_finish")?;
        let Shape::Pointer(element) = &pointer.shape else {
            return None;
        };
        let start = self.unsigned(&place.at(start_offset), 8)?;
        let stride = element.size?;
        let count = match self.unsigned(&place.at(end_offset), 8) {
            Some(end) => Some(end.checked_sub(start)?.checked_div(stride)?),
            None => None,
        };
        Some(Elements {
            first: Place::Memory(start),
            value_type: element,
            count,
            stride,
            evenly_spaced: count,
        })
    }

    fn run<'code>(
        &self,
        expression: &'code Expression,
        object: Option<&Place>,
        initial: Option<u64>,
    ) -> Option<Vec<Piece<Slice<'code>>>> {
        let code = EndianSlice::new(&expression.code, NativeEndian);
        let mut evaluation = gimli::Expression(code).evaluation(expression.encoding);
        evaluation.set_max_iterations(MAX_STEPS);
        match object {
            Some(Place::Memory(address)) => evaluation.set_object_address(*address),
            Some(Place::Bytes(_)) => evaluation.set_object_address(STAND_IN_ADDRESS),
            None => {}
        }
        if let Some(value) = initial {
            evaluation.set_initial_value(value);
        }

        let mut step = evaluation.evaluate();
        loop {
            step = match step.ok()? {
                EvaluationResult::Complete => return Some(evaluation.result()),
                EvaluationResult::RequiresMemory {
                    address,
                    size,
                    base_type,
                    ..
                } if base_type.0 == 0 => {
                    let place = match (object, address.checked_sub(STAND_IN_ADDRESS)) {
                        (Some(object), Some(offset)) => object.at(offset),
                        _ => Place::Memory(address),
                    };
                    evaluation
                        .resume_with_memory(Value::Generic(self.unsigned(&place, size.into())?))
                }
                EvaluationResult::RequiresRegister {
                    register,
                    base_type,
                } if base_type.0 == 0 => {
                    evaluation.resume_with_register(Value::Generic(self.registers.get(register.0)?))
                }
                EvaluationResult::RequiresFrameBase => {
                    let without_base = Frame {
                        frame_base: None,
                        ..*self
                    };
                    evaluation.resume_with_frame_base(without_base.number(
                        self.frame_base?,
                        None,
                        None,
                    )?)
                }
                EvaluationResult::RequiresCallFrameCfa => {
                    evaluation.resume_with_call_frame_cfa(self.cfa?)
                }
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(address.wrapping_add(self.bias))
                }
                EvaluationResult::RequiresEntryValue(register) => {
                    let operation = register.operations(expression.encoding).next().ok()??;
                    evaluation.resume_with_entry_value(Value::Generic(self.entry_value(operation)?))
                }
                _ => return None,
            };
        }
    }

    fn entry_value(&self, operation: Operation<Slice>) -> Option<u64> {
        let Operation::Register { register } = operation else {
            return None;
        };
        let found = self
            .entry_values
            .iter()
            .find(|(number, _)| *number == register.0);
        found.map(|&(_, value)| value)
    }

    fn assemble(&self, pieces: &[Piece<Slice>]) -> Option<Place> {
        if let [
            whole @ Piece {
                size_in_bits: None, ..
            },
        ] = pieces
        {
            return self.place_of_piece(whole);
        }
        let mut bytes = Vec::new();
        for piece in pieces {
            let bits = piece.size_in_bits?;
            if bits % 8 != 0 || bytes.len() as u64 + bits / 8 > MAX_PIECED_BYTES {
                break;
            }
            let length = bits as usize / 8;
            match self
                .place_of_piece(piece)
                .and_then(|place| self.bytes(&place, length))
            {
                Some(known) => bytes.extend(known.into_iter().map(Some)),
                None => bytes.resize(bytes.len() + length, None),
            }
        }
        Some(Place::Bytes(bytes))
    }

    fn place_of_piece(&self, piece: &Piece<Slice>) -> Option<Place> {
        let word = match piece.location {
            gimli::Location::Address { address } => return Some(Place::Memory(address)),
            gimli::Location::Bytes { value } => {
                return Some(Place::Bytes(value.iter().copied().map(Some).collect()));
            }
            gimli::Location::Register { register } => self.registers.get(register.0)?,
            gimli::Location::Value { value } => value.to_u64(u64::MAX).ok()?,
            _ => return None,
        };
        Some(Place::Bytes(word.to_le_bytes().map(Some).to_vec()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_register_counts_only_while_it_points_to_the_top_of_the_frame() {
        const CFA: u64 = 0x7000;
        let encoding = gimli::Encoding {
            address_size: 8,
            format: gimli::Format::Dwarf32,
            version: 5,
        };
        // The place is 16 bytes below the address in register 14.
        let code = vec![gimli::DW_OP_breg14.0, 0x70];
        let variable = Variable {
            name: "cells".into(),
            value_type: Type {
                name: String::new(),
                size: None,
                shape: Shape::Opaque,
            }
            .into(),
            location: Location::Computed(Expression { code, encoding }),
            is_fixed: true,
            is_parameter: false,
            is_fortran: false,
        };
        let address_with = |base| {
            let frame = Frame {
                memory: &Vec::new(),
                registers: &Registers {
                    pc: 0,
                    values: vec![(14, base)],
                },
                cfa: Some(CFA),
                bias: 0,
                frame_base: None,
                entry_values: &[],
            };
            match frame.place_of(&variable)? {
                Place::Memory(address) => Some(address),
                Place::Bytes(_) => None,
            }
        };

        assert_eq!(address_with(CFA - 64), Some(CFA - 80));
        assert_eq!(address_with(CFA - 200), None);
        assert_eq!(address_with(CFA + 64), None);
    }
}
