//! Reads the tables of a record into the model's types. No count, index or offset is trusted.

use std::fs::File;

use std::os::unix::fs::FileExt;

use bytemuck::{Pod, Zeroable};
use skep_model::signatures::{Balances, OwnReduction};
use skep_model::{
    CollectiveLog, CollectiveStep, MessageCount, Operation, OperationKind, PeerTotals, SiteCost,
    SiteSpan,
};

use super::call_sites::{CallSiteTable, RawSite};
use super::layout::{self, Header, Record};

/// Sums of many numbers below this still fit in 64 bits.
const MAX_AMOUNT: i64 = 1 << 56;
const MAX_CALL_BYTES: usize = 40;
const MAX_NAME_BYTES: usize = 160;
const MAX_PATH_BYTES: usize = 4096;

/// Makes a count, a size or a time safe to calculate with.
pub(super) fn clamped(number: i64) -> u64 {
    number.clamp(0, MAX_AMOUNT) as u64
}

/// Returns no rows if the file is too short.
pub(super) fn read_rows<Row: Pod>(file: &File, offset: usize, count: usize) -> Vec<Row> {
    let mut rows = vec![Row::zeroed(); count];
    match file.read_exact_at(bytemuck::cast_slice_mut(&mut rows), offset as u64) {
        Ok(()) => rows,
        Err(_) => Vec::new(),
    }
}

/// `_field` is never called. It tells the compiler the type of the table's rows, and its capacity.
pub(super) fn read_table<Row: Pod, const CAPACITY: usize>(
    file: &File,
    offset: usize,
    count: i64,
    _field: fn(&Record) -> &[Row; CAPACITY],
) -> Vec<Row> {
    read_rows(file, offset, count.clamp(0, CAPACITY as i64) as usize)
}

/// Reads the first `$count` rows of the table that is the field `$field` of the record.
macro_rules! table {
    ($file:expr, $field:ident, $count:expr) => {
        $crate::record::tables::read_table(
            $file,
            std::mem::offset_of!($crate::record::layout::Record, $field),
            $count,
            |record| &record.$field,
        )
    };
}
pub(super) use table;

/// Returns the text before the first zero byte, without control characters.
pub(super) fn printable(bytes: &[u8]) -> String {
    let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).replace(char::is_control, " ")
}

pub(super) struct TableReader<'a> {
    pub file: &'a File,
    pub header: Header,
    pub sites: Vec<layout::Site>,
    texts: Vec<u8>,
    pub call_sites: &'a mut CallSiteTable,
}

impl<'a> TableReader<'a> {
    pub fn new(file: &'a File, header: Header, call_sites: &'a mut CallSiteTable) -> Self {
        Self {
            file,
            header,
            sites: table!(file, sites, header.sites),
            texts: table!(file, texts, header.texts),
            call_sites,
        }
    }

    fn text(&self, offset: i64, max_bytes: usize) -> Option<String> {
        if offset <= 0 {
            return None;
        }
        let rest = self.texts.get(usize::try_from(offset).ok()?..)?;
        Some(printable(&rest[..rest.len().min(max_bytes)]))
    }

    pub fn path(&self, offset: i64) -> Option<String> {
        self.text(offset, MAX_PATH_BYTES)
    }

    /// Returns the name of a call, a type or a reduction.
    pub fn name(&self, offset: i64) -> Option<String> {
        self.text(offset, MAX_NAME_BYTES)
    }

    /// Turns the index of a site in this record into its index in the table that all ranks share.
    pub fn site(&mut self, index: i64) -> u32 {
        let site = self
            .sites
            .get(index as usize)
            .copied()
            .unwrap_or(Zeroable::zeroed());
        self.call_sites.add_site(RawSite {
            call: self.text(site.call, MAX_CALL_BYTES).unwrap_or("MPI".into()),
            module: self.text(site.module, MAX_PATH_BYTES).unwrap_or_default(),
            address: site.address as u64,
            line: u32::try_from(site.line).ok().filter(|&line| line > 0),
            sampled: None,
        })
    }

    pub fn operation(&mut self, raw: layout::Operation, is_awaited: bool) -> Operation {
        let kind = match raw.kind {
            layout::LOCAL => OperationKind::Local,
            layout::SEND => OperationKind::Send,
            layout::RECEIVE => OperationKind::Receive,
            layout::PROBE => OperationKind::Probe,
            layout::COLLECTIVE => OperationKind::Collective,
            layout::WINDOW_WAIT => OperationKind::Window,
            _ => OperationKind::Unknown,
        };
        Operation {
            kind,
            is_awaited,
            thread: 0,
            is_synchronous: raw.is_synchronous != 0,
            is_cancelled: raw.is_cancelled != 0,
            site: self.site(raw.site),
            communicator: raw.communicator as u64,
            peer: raw.peer.try_into().ok(),
            tag: raw.tag.try_into().ok(),
            ordinal: clamped(raw.ordinal),
            bytes: (raw.bytes >= 0).then(|| clamped(raw.bytes)),
            datatype: raw.datatype_row as u32,
        }
    }

    /// Returns the totals for each peer that the rank has exchanged anything with.
    pub fn peer_totals(&self) -> Vec<PeerTotals> {
        let mut used = Vec::new();
        for (peer, raw) in (0..).zip(table!(self.file, peers, self.header.ranks)) {
            let totals = PeerTotals {
                peer,
                sent: clamped(raw.sent),
                sent_bytes: clamped(raw.sent_bytes),
                sent_print: raw.sent_fingerprint as u32,
                received: clamped(raw.received),
                received_print: raw.received_fingerprint as u32,
                collective_bytes: clamped(raw.collective_bytes),
            };
            let unused = PeerTotals {
                peer,
                ..PeerTotals::default()
            };
            if totals != unused {
                used.push(totals);
            }
        }
        used
    }

    /// Returns `None` if the table has overflowed, since some messages are then missing from it.
    pub fn tallies(&mut self) -> Option<Vec<MessageCount>> {
        if self.header.tallies_are_full != 0 {
            return None;
        }

        let mut tallies = Vec::new();
        for raw in table!(self.file, tallies, self.header.tallies) {
            tallies.push(MessageCount {
                is_sent: raw.kind == layout::SEND,
                communicator: raw.communicator as u64,
                peer: raw.peer as u32,
                tag: raw.tag as u32,
                datatype: self.name(raw.datatype),
                site: self.site(raw.site),
                count: clamped(raw.count),
                first: clamped(raw.first),
                last: clamped(raw.last),
                last_bytes: clamped(raw.last_bytes),
                last_datatype: raw.last_datatype_row as u32,
                first_posted_ns: clamped(raw.first_posted_at),
                is_disordered: raw.is_disordered != 0,
            });
        }
        Some(tallies)
    }

    /// Returns the log of each communicator, and adds its members to the table that all ranks share.
    pub fn collective_logs(&mut self) -> Vec<CollectiveLog> {
        let communicators = table!(self.file, communicators, self.header.communicators);
        let all_members = table!(self.file, members, self.header.members);

        let mut logs = Vec::new();
        for raw in communicators {
            let id = raw.id as u64;
            let members = all_members
                .get(raw.first_member as usize..)
                .and_then(|rest| rest.get(..raw.members as usize));
            self.call_sites
                .add_communicator(id, members.unwrap_or_default());
            logs.push(CollectiveLog {
                communicator: id,
                origin: (raw.origin != layout::UNKNOWN).then(|| self.site(raw.origin)),
                count: clamped(raw.steps),
                digest: raw.digest as u64,
                steps: self.logged_steps(&raw),
                first_lost_change: (raw.first_lost_change > 0)
                    .then(|| clamped(raw.first_lost_change)),
                balances: Balances {
                    sizes: raw.size_balance as u64,
                    types: (raw.has_untyped_data == 0).then_some(raw.type_balance as u64),
                },
            });
        }
        logs
    }

    fn logged_steps(&mut self, communicator: &layout::Communicator) -> Vec<CollectiveStep> {
        let slots = communicator
            .early
            .iter()
            .chain(&communicator.changed)
            .chain(&communicator.recent);
        let mut logged: Vec<&layout::Step> = slots.filter(|step| step.ordinal > 0).collect();
        logged.sort_by_key(|step| step.ordinal);
        logged.dedup_by_key(|step| step.ordinal);
        logged.into_iter().map(|step| self.step(step)).collect()
    }

    fn step(&mut self, raw: &layout::Step) -> CollectiveStep {
        let blocks = [raw.sent, raw.received];
        let mut datatypes: Vec<String> = blocks
            .iter()
            .filter_map(|block| self.name(block.datatype))
            .collect();
        let mut sized = blocks.to_vec();
        sized.retain(|block| block.bytes >= 0);
        datatypes.dedup();
        sized.dedup_by_key(|block| block.bytes);

        CollectiveStep {
            ordinal: clamped(raw.ordinal),
            site: self.site(raw.site),
            root: (raw.root != layout::UNKNOWN).then_some(raw.root),
            reduction: self.name(raw.reduction),
            own_reduction: (raw.reduction_function != 0).then_some(OwnReduction {
                program: raw.reduction_program as u64,
                function: raw.reduction_function as u64,
            }),
            shared_arguments: self.name(raw.shared_arguments),
            datatypes,
            sizes: sized.iter().map(|block| clamped(block.bytes)).collect(),
            size_datatypes: sized
                .iter()
                .map(|block| block.datatype_row as u32)
                .collect(),
        }
    }

    /// `current_call_ns` is added to the site of the call that the rank is in.
    pub fn costs(&mut self, current_call_ns: u64) -> Vec<SiteCost> {
        let mut costs = Vec::new();
        for (index, raw) in (0..).zip(self.sites.clone()) {
            if raw.calls <= 0 {
                continue;
            }
            let mut ns = clamped(raw.time);
            if index == self.header.site {
                ns += current_call_ns;
            }
            costs.push(SiteCost {
                site: self.site(index),
                calls: clamped(raw.calls),
                bytes: clamped(raw.bytes),
                ns,
                before_ns: clamped(raw.time_before),
            });
        }
        costs
    }

    pub fn spans(&mut self) -> Vec<SiteSpan> {
        let mut spans = Vec::new();
        for raw in table!(self.file, spans, self.header.spans) {
            spans.push(SiteSpan {
                site: self.site(raw.site),
                start_ns: clamped(raw.start),
                end_ns: clamped(raw.end),
                mpi_ns: clamped(raw.in_mpi),
                calls: clamped(raw.calls),
            });
        }
        spans
    }
}
