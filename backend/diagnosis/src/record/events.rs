//! Reads the log of a rank's first messages.

use skep_model::MessageEvent;

use super::layout;
use super::tables::{TableReader, clamped, table};

impl TableReader<'_> {
    pub fn events(&mut self) -> Vec<MessageEvent> {
        let mut events = Vec::new();
        for raw in table!(self.file, events, self.header.events) {
            events.push(MessageEvent {
                is_sent: raw.kind == layout::SEND,
                at_ns: clamped(raw.time),
                site: self.site(raw.site),
                sequence: clamped(raw.sequence),
                communicator: raw.communicator as u64,
                peer: raw.peer as u32,
                tag: raw.tag as u32,
                bytes: clamped(raw.bytes),
            });
        }
        events
    }
}
