//! Reads the parts of a record that say where a rank's variables are.

use std::fs::File;
use std::mem::offset_of;

use skep_model::{BufferUse, DatatypeBlock, MemoryCopy, Registers};

use super::layout::{self, FrameRegisters, Record};
use super::tables::{TableReader, clamped, read_rows, table};
use super::{CallSiteTable, RecordHeader};

impl RecordHeader {
    /// Whether the rank is about to end, and waits for its variables to be read.
    pub fn is_failing(&self) -> bool {
        self.0.is_failing != 0
    }

    /// Returns the registers of the thread that is failing, or else of the one that is in a call.
    pub fn registers(&self, file: &File) -> Option<Registers> {
        let is_in_call = self.0.wait != layout::NOT_WAITING || self.0.stage == layout::FINALIZING;
        let offset = if self.is_failing() {
            offset_of!(Record, failure_registers)
        } else if is_in_call && self.0.stage != layout::FINALIZED {
            offset_of!(Record, call_registers)
        } else {
            return None;
        };
        let saved: FrameRegisters = read_rows(file, offset, 1).pop()?;
        (saved.known != 0).then(|| registers(&saved))
    }

    /// Returns the buffers that the rank has published. Their sites are added to `call_sites`.
    pub fn buffer_uses(&self, file: &File, call_sites: &mut CallSiteTable) -> Vec<BufferUse> {
        let mut reader = TableReader::new(file, self.0, call_sites);
        let rows = table!(file, buffer_uses, self.0.buffer_uses);
        let mut uses: Vec<BufferUse> = rows.iter().map(|row| reader.buffer_use(row)).collect();
        for buffer in &mut uses {
            if let Some(site) = call_sites.sites().get(buffer.site as usize) {
                buffer.call.clone_from(&site.call);
                buffer.caller = site.module.clone().into();
            }
        }
        uses
    }
}

impl TableReader<'_> {
    fn buffer_use(&mut self, row: &layout::BufferUse) -> BufferUse {
        let blocks = row.blocks.iter().take(clamped(row.block_count) as usize);
        let copies = row.copies.iter().filter(|copy| copy.length > 0);
        BufferUse {
            site: self.site(row.site),
            is_strict: row.is_strict != 0,
            address: row.address as u64,
            first_item: row.first_item as u64,
            start: row.start as u64,
            end: row.end as u64,
            is_dense: row.is_dense != 0,
            count: clamped(row.count),
            datatype: self.name(row.datatype).unwrap_or("a datatype".into()),
            extent: row.extent,
            is_predefined: row.is_predefined != 0,
            has_byte_offsets: row.has_byte_offsets != 0,
            blocks: blocks.map(|block| self.datatype_block(block)).collect(),
            has_all_blocks: row.has_all_blocks != 0,
            module: self.path(row.module).unwrap_or_default().into(),
            bias: row.bias as u64,
            registers: registers(&row.registers),
            cfa: (row.cfa != 0).then_some(row.cfa as u64),
            memory: copies.map(memory_copy).collect(),
            ..BufferUse::default()
        }
    }

    fn datatype_block(&self, block: &layout::TypeBlock) -> DatatypeBlock {
        DatatypeBlock {
            offset: block.offset,
            count: clamped(block.count),
            datatype: self.name(block.datatype).unwrap_or_default(),
            size: clamped(block.size),
        }
    }
}

fn memory_copy(copy: &layout::MemoryCopy) -> MemoryCopy {
    let length = copy.bytes.len().min(clamped(copy.length) as usize);
    MemoryCopy {
        address: copy.address as u64,
        bytes: copy.bytes[..length].to_vec(),
    }
}

fn registers(saved: &FrameRegisters) -> Registers {
    let numbered = (0..).zip(saved.values.map(|value| value as u64));
    Registers {
        pc: saved.pc as u64,
        values: numbered
            .filter(|(number, _)| saved.known >> number & 1 == 1)
            .collect(),
    }
}
