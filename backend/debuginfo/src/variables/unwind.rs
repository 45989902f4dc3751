//! Walks the stack of another process, by the tables that its modules keep for exceptions.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection, X86_64,
};
use procfs::process::{MMapPath, MemoryMaps};
use skep_model::Registers;

use crate::dwarf::Expression;
use crate::evaluate::{Frame, Memory, Place};
use crate::module::{Module, Modules};

const MAX_CALLS: usize = 64;
/// A function keeps these registers for its caller.
const PRESERVED: [gimli::Register; 6] = [
    X86_64::RBX,
    X86_64::RBP,
    X86_64::R12,
    X86_64::R13,
    X86_64::R14,
    X86_64::R15,
];

pub(super) struct Process {
    memory: File,
    maps: MemoryMaps,
}

/// One call on the stack.
pub(super) struct Call {
    pub module: PathBuf,
    /// The module's own address of the instruction that the function is at.
    pub address: u64,
    pub bias: u64,
    pub registers: Registers,
    pub cfa: Option<u64>,
}

impl Memory for Process {
    fn read(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.memory.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }
}

impl Process {
    pub fn open(pid: i32) -> Option<Self> {
        let process = procfs::process::Process::new(pid).ok()?;
        Some(Self {
            memory: process.mem().ok()?,
            maps: process.maps().ok()?,
        })
    }

    /// Returns the calls from the one that `registers` describes outwards, as far as they are known.
    pub fn stack(&self, modules: &mut Modules, registers: &Registers) -> Vec<Call> {
        let mut calls = Vec::new();
        let mut next = Some(registers.clone());
        while let Some(registers) = next.take()
            && calls.len() < MAX_CALLS
        {
            let Some((path, offset)) = self.file_at(registers.pc) else {
                break;
            };
            let Some((module, _)) = modules.get(path) else {
                break;
            };
            let Some(address) = module.address_of(offset) else {
                break;
            };
            let mut call = Call {
                module: path.clone(),
                address,
                bias: registers.pc.wrapping_sub(address),
                registers,
                cfa: None,
            };
            next = self.step_out(module, &mut call);
            calls.push(call);
        }
        calls
    }

    /// Returns the file that is mapped at an address, and the offset in it.
    fn file_at(&self, address: u64) -> Option<(&PathBuf, u64)> {
        let map = self
            .maps
            .iter()
            .find(|map| (map.address.0..map.address.1).contains(&address))?;
        match &map.pathname {
            MMapPath::Path(path) => Some((path, map.offset.wrapping_add(address - map.address.0))),
            _ => None,
        }
    }

    /// Fills in the call's frame address, and returns the registers of its caller.
    fn step_out(&self, module: &Module, call: &mut Call) -> Option<Registers> {
        let bases = BaseAddresses::default()
            .set_eh_frame(module.eh_frame.address)
            .set_eh_frame_hdr(module.eh_frame_header.address);
        let section = EhFrame::new(&module.eh_frame.bytes, NativeEndian);
        let header = EhFrameHdr::new(&module.eh_frame_header.bytes, NativeEndian)
            .parse(&bases, 8)
            .ok()?;
        let description = header
            .table()?
            .fde_for_address(&section, &bases, call.address, EhFrame::cie_from_offset)
            .ok()?;
        let mut context = UnwindContext::new();
        let row = description
            .unwind_info_for_address(&section, &bases, &mut context, call.address)
            .ok()?;

        let frame = call.frame(self);
        let compute = |expression: &UnwindExpression<usize>, initial| {
            let expression = Expression {
                code: expression.get(&section).ok()?.0.to_vec(),
                encoding: description.cie().encoding(),
            };
            frame.number(&expression, None, initial)
        };
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                call.registers.get(register.0)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => compute(expression, None)?,
        };
        let stored = |address| frame.unsigned(&Place::Memory(address), 8);
        let restore = |register: gimli::Register| match row.register(register) {
            None | Some(RegisterRule::SameValue) => call.registers.get(register.0),
            Some(RegisterRule::Offset(offset)) => stored(cfa.wrapping_add_signed(offset)),
            Some(RegisterRule::Register(other)) => call.registers.get(other.0),
            Some(RegisterRule::Expression(expression)) => stored(compute(&expression, Some(cfa))?),
            Some(_) => None,
        };

        let mut values = vec![(X86_64::RSP.0, cfa)];
        values.extend(
            PRESERVED
                .into_iter()
                .filter_map(|register| Some((register.0, restore(register)?))),
        );
        let return_address = restore(X86_64::RA);
        call.cfa = Some(cfa);
        // A return address is just past its call, and may belong to the next line.
        Some(Registers {
            pc: return_address?.checked_sub(1)?,
            values,
        })
    }
}

impl Call {
    pub fn frame<'a>(&'a self, process: &'a Process) -> Frame<'a> {
        Frame {
            memory: process,
            registers: &self.registers,
            cfa: self.cfa,
            bias: self.bias,
            frame_base: None,
            entry_values: &[],
        }
    }
}
