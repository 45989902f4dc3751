//! Reads the tables that say what a rank has sent and received in counts and types.

use skep_model::signatures::{Datatype, PairBlock};

use super::layout;
use super::tables::{TableReader, clamped, table};

impl TableReader<'_> {
    pub fn datatypes(&self) -> Vec<Datatype> {
        table!(self.file, datatypes, self.header.datatypes)
            .into_iter()
            .map(|raw| Datatype {
                name: self.name(raw.name).unwrap_or("a datatype".into()),
                is_predefined: raw.is_predefined != 0,
                bytes: clamped(raw.size),
                signature: self.name(raw.signature),
                signature_bytes: clamped(raw.signature_size),
            })
            .collect()
    }

    pub fn pairs(&mut self) -> Vec<PairBlock> {
        let mut pairs = Vec::new();
        for raw in table!(self.file, pairs, self.header.pairs) {
            if raw.kind == layout::IDLE {
                continue;
            }
            pairs.push(PairBlock {
                is_sent: raw.kind == layout::SEND,
                communicator: raw.communicator as u64,
                ordinal: clamped(raw.ordinal),
                site: self.site(raw.site),
                peer: raw.peer as u32,
                bytes: clamped(raw.block.bytes),
                datatype: raw.block.datatype_row as u32,
            });
        }
        pairs
    }
}
