//! What a rank's probe publishes so that its variables can be found. The job can forge all of it,
//! and none of it leaves the sandbox.

use std::path::PathBuf;

/// What is known of a thread's registers, in one of its frames.
#[derive(Debug, Clone, Default)]
pub struct Registers {
    /// The address of the instruction that the frame is at.
    pub pc: u64,
    /// The number that DWARF gives to each register, and its value.
    pub values: Vec<(u16, u64)>,
}

impl Registers {
    pub fn get(&self, number: u16) -> Option<u64> {
        let found = self.values.iter().find(|(known, _)| *known == number);
        found.map(|&(_, value)| value)
    }
}

/// One buffer of one MPI call, and where to look for the variable that it is.
#[derive(Debug, Clone, Default)]
pub struct BufferUse {
    pub site: u32,
    pub call: String,
    /// The program or the library that made the call.
    pub caller: PathBuf,
    pub is_strict: bool,

    /// The address that was passed to MPI.
    pub address: u64,
    /// The address of the first item that the call touches.
    pub first_item: u64,
    /// The call may touch the bytes from `start` to just before `end`.
    pub start: u64,
    pub end: u64,
    /// It touches every one of those bytes.
    pub is_dense: bool,
    pub count: u64,

    /// The datatype's name, as words for a sentence.
    pub datatype: String,
    pub extent: i64,
    pub is_predefined: bool,
    /// The datatype was given offsets in bytes, which may be distances between variables.
    pub has_byte_offsets: bool,
    /// The first blocks of one element.
    pub blocks: Vec<DatatypeBlock>,
    pub has_all_blocks: bool,

    /// The module whose variables may hold the buffer, or point to it.
    pub module: PathBuf,
    /// The distance by which the module's addresses were moved when it was loaded.
    pub bias: u64,
    /// The registers of a frame in that module. Their `pc` is the module's own address.
    pub registers: Registers,
    /// The value that the stack pointer had before that frame's function was called.
    pub cfa: Option<u64>,
    pub memory: Vec<MemoryCopy>,
}

/// Consecutive items of one basic datatype, within an element of a datatype.
#[derive(Debug, Clone, Default)]
pub struct DatatypeBlock {
    pub offset: i64,
    pub count: u64,
    pub datatype: String,
    /// The size of one item.
    pub size: u64,
}

/// A piece of a rank's memory, as it was during a call.
#[derive(Debug, Clone)]
pub struct MemoryCopy {
    pub address: u64,
    pub bytes: Vec<u8>,
}
