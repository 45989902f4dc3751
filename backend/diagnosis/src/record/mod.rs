//! Reads the record that a rank's probe keeps. The rank can write anything there, at any time.

mod call_sites;
mod layout;
mod trim;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use bytemuck::{Pod, Zeroable};
use skep_model::{
    CollectiveLog, CollectiveStep, MessageCount, Operation, OperationKind, PeerTotals, RankRecords,
    RankSnapshot, RankState, SiteCost, SiteSpan, WaitMode,
};

pub use call_sites::{CallSiteTable, RawSite};
pub(crate) use layout::MAX_RANKS;
use layout::{Header, Record};
pub use trim::{trim_rank, trim_to_fit};

pub const RECORD_BYTES: u64 = size_of::<Record>() as u64;
/// Sums of many numbers below this still fit.
const LARGEST: i64 = 1 << 56;
const SHOWN_OPERATIONS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// What it is doing.
    Glance,
    /// All that a verdict needs.
    Books,
    /// That, and its profile.
    Everything,
}

/// The little that is read several times a second.
#[derive(Clone, Copy)]
pub struct RecordHeader(Header);

impl RecordHeader {
    /// `None` until the rank is past `MPI_Init`.
    pub fn of(file: &File) -> Option<Self> {
        let header: Header = *table(file, 0, 1, 1).first()?;
        (header.size == RECORD_BYTES as i64 && (1..=MAX_RANKS as i64).contains(&header.ranks))
            .then_some(Self(header))
    }

    pub fn progress(&self) -> u64 {
        self.0.progress as u64
    }

    pub fn polls(&self) -> u64 {
        self.0.polls as u64
    }

    pub fn pid(&self) -> i32 {
        self.0.pid as i32
    }

    pub fn size(&self) -> u32 {
        self.0.ranks as u32
    }

    pub fn is_computing(&self) -> bool {
        self.0.wait == layout::NOT_WAITING && self.0.stage < layout::FINALIZING
    }
}

/// What only the watcher knows of a rank.
#[derive(Default)]
pub struct ProcessFacts {
    /// By `CLOCK_MONOTONIC`.
    pub now_ns: i64,
    pub is_polling: bool,
    pub threads: i64,
}

fn table<T: Pod>(file: &File, offset: usize, count: i64, capacity: usize) -> Vec<T> {
    let mut rows = vec![T::zeroed(); count.clamp(0, capacity as i64) as usize];
    if file
        .read_exact_at(bytemuck::cast_slice_mut(&mut rows), offset as u64)
        .is_ok()
    {
        rows
    } else {
        Vec::new()
    }
}

fn capacity<T, const N: usize>(_: fn(&Record) -> &[T; N]) -> usize {
    N
}

/// The rows in use of one of the record's tables.
macro_rules! rows {
    ($file:expr, $table:ident, $count:expr) => {
        table(
            $file,
            offset_of!(Record, $table),
            $count,
            capacity(|record| &record.$table),
        )
    };
}

fn amount(number: i64) -> u64 {
    number.clamp(0, LARGEST) as u64
}

/// Fills in all but the rank's number and how long it has been still.
pub fn read_record(
    file: &File,
    pulse: RecordHeader,
    facts: &ProcessFacts,
    detail: Detail,
    legend: &mut CallSiteTable,
) -> RankSnapshot {
    let header = pulse.0;
    let sites = rows!(file, sites, header.sites);
    let texts = rows!(file, texts, header.texts);
    let mut reader = Reader {
        file,
        header,
        sites,
        texts,
        legend,
    };
    let doing = match header.stage {
        layout::FINALIZING => RankState::Finalizing,
        layout::FINALIZED => RankState::Finished,
        _ if header.wait != layout::NOT_WAITING => RankState::Waiting,
        _ if facts.is_polling => RankState::Polling,
        _ => RankState::Computing,
    };
    let has_finalized = doing == RankState::Finalizing || doing == RankState::Finished;
    let elapsed_ns = amount(if has_finalized {
        header.finalized_at
    } else {
        facts.now_ns.saturating_sub(header.origin)
    });
    let unfinished_ns = if doing == RankState::Waiting {
        elapsed_ns.saturating_sub(amount(header.entered_at))
    } else {
        0
    };
    let site = match doing {
        RankState::Polling => Some(header.poll_site),
        _ => (header.progress > 0).then_some(header.site),
    };
    let mut view = RankSnapshot {
        doing,
        site: site.map(|site| reader.site(site)),
        progress: pulse.progress(),
        elapsed_ns,
        mpi_ns: (amount(header.in_mpi) + unfinished_ns).min(elapsed_ns),
        needs: match header.wait {
            layout::FOR_ALL => Some(WaitMode::All),
            layout::FOR_ONE => Some(WaitMode::One),
            _ => None,
        },
        may_have_threads: header.may_use_threads != 0,
        has_threads: header.may_use_threads != 0
            && facts.threads > header.helper_threads.saturating_add(1),
        lost_at: (header.lost_at != 0)
            .then(|| reader.text(header.lost_at).unwrap_or("a callback".into())),
        ..RankSnapshot::default()
    };
    if detail > Detail::Glance || view.needs.is_some() {
        view.operations = reader.operations(view.needs.is_some());
    }
    if detail == Detail::Glance {
        view.operations
            .retain(|operation| operation.is_awaited && operation.kind != OperationKind::Local);
        view.operations.truncate(SHOWN_OPERATIONS);
        return view;
    }
    view.links = reader.links();
    let books = view.lost_at.is_none().then(|| RankRecords {
        tallies: reader.tallies(),
        collectives: reader.collectives(),
    });
    if detail == Detail::Everything {
        reader.add_profile(&mut view, unfinished_ns);
    }
    let is_whole = header.version % 2 == 0
        && RecordHeader::of(file).is_some_and(|after| after.0.version == header.version);
    RankSnapshot {
        records: books.filter(|_| is_whole),
        ..view
    }
}

struct Reader<'a> {
    file: &'a File,
    header: Header,
    sites: Vec<layout::StackCall>,
    texts: Vec<u8>,
    legend: &'a mut CallSiteTable,
}

impl Reader<'_> {
    fn long_text(&self, offset: i64, most_bytes: usize) -> Option<String> {
        let rest = self
            .texts
            .get(usize::try_from(offset).ok().filter(|&offset| offset > 0)?..)?;
        let text = rest[..rest.len().min(most_bytes)]
            .split(|&byte| byte == 0)
            .next()?;
        Some(String::from_utf8_lossy(text).replace(char::is_control, " "))
    }

    fn text(&self, offset: i64) -> Option<String> {
        self.long_text(offset, 160)
    }

    fn site(&mut self, index: i64) -> u32 {
        let site = self
            .sites
            .get(index as usize)
            .copied()
            .unwrap_or(Zeroable::zeroed());
        self.legend.site(RawSite {
            call: self.long_text(site.call, 40).unwrap_or("MPI".into()),
            module: self.long_text(site.module, 4096).unwrap_or_default(),
            address: site.address as u64,
            line: u32::try_from(site.line).ok().filter(|&line| line > 0),
        })
    }

    fn operations(&mut self, is_waiting: bool) -> Vec<Operation> {
        let header = self.header;
        let requests: Vec<layout::Operation> = rows!(self.file, requests, header.requests);
        let awaited: Vec<i64> = rows!(
            self.file,
            awaited,
            if is_waiting { header.awaited } else { 0 }
        );
        let mut holders: HashMap<i64, u32> = HashMap::new();
        requests
            .iter()
            .for_each(|request| *holders.entry(request.request).or_default() += 1);
        let is_any_unknown = awaited.iter().any(|handle| !holders.contains_key(handle));
        let awaited: HashSet<i64> = awaited.into_iter().collect();

        let pending = requests
            .iter()
            .filter(|request| request.kind != layout::IDLE)
            .map(|&request| {
                // MPI shares a handle only among requests that are complete.
                let kind = if holders[&request.request] > 1 {
                    layout::LOCAL
                } else {
                    request.kind
                };
                (
                    layout::Operation { kind, ..request },
                    awaited.contains(&request.request),
                )
            });
        let own = header.own_operations.into_iter().take(if is_waiting {
            header.own as usize
        } else {
            0
        });
        let mut all: Vec<_> = pending.collect();
        all.sort_by_key(|(operation, _)| operation.sequence);
        all.extend(own.map(|operation| (operation, true)));
        let unknown = is_any_unknown.then(|| Operation {
            is_awaited: true,
            ..Operation::default()
        });
        all.into_iter()
            .map(|(operation, is_awaited)| self.operation(operation, is_awaited))
            .chain(unknown)
            .collect()
    }

    fn operation(&mut self, raw: layout::Operation, is_awaited: bool) -> Operation {
        let kind = match raw.kind {
            layout::LOCAL => OperationKind::Local,
            layout::SEND => OperationKind::Send,
            layout::RECEIVE => OperationKind::Receive,
            layout::PROBE => OperationKind::Probe,
            layout::COLLECTIVE => OperationKind::Collective,
            _ => OperationKind::Unknown,
        };
        Operation {
            kind,
            is_awaited,
            is_synchronous: raw.is_synchronous != 0,
            is_cancelled: raw.is_cancelled != 0,
            site: self.site(raw.site),
            communicator: raw.communicator as u64,
            peer: raw.peer.try_into().ok(),
            tag: raw.tag.try_into().ok(),
            ordinal: amount(raw.ordinal),
            bytes: (raw.bytes >= 0).then(|| amount(raw.bytes)),
        }
    }

    fn links(&self) -> Vec<PeerTotals> {
        let peers: Vec<layout::Peer> = rows!(self.file, peers, self.header.ranks);
        let link = |(peer, totals): (u32, layout::Peer)| PeerTotals {
            peer,
            sent: amount(totals.sent),
            sent_bytes: amount(totals.sent_bytes),
            sent_print: totals.sent_print as u32,
            received: amount(totals.received),
            received_print: totals.received_print as u32,
            collective_bytes: amount(totals.collective_bytes),
        };
        (0..)
            .zip(peers)
            .map(link)
            .filter(|link| {
                *link
                    != PeerTotals {
                        peer: link.peer,
                        ..PeerTotals::default()
                    }
            })
            .collect()
    }

    fn tallies(&mut self) -> Option<Vec<MessageCount>> {
        if self.header.tallies_are_full != 0 {
            return None;
        }
        let tallies: Vec<layout::GroupProgress> = rows!(self.file, tallies, self.header.tallies);
        let tally = |raw: layout::GroupProgress| MessageCount {
            is_sent: raw.kind == layout::SEND,
            communicator: raw.communicator as u64,
            peer: raw.peer as u32,
            tag: raw.tag as u32,
            datatype: self.text(raw.datatype),
            site: self.site(raw.site),
            count: amount(raw.count),
            first: amount(raw.first),
            last: amount(raw.last),
            last_bytes: amount(raw.last_bytes),
            is_disordered: raw.is_disordered != 0,
        };
        Some(tallies.into_iter().map(tally).collect())
    }

    fn collectives(&mut self) -> Vec<CollectiveLog> {
        let communicators: Vec<layout::Communicator> =
            rows!(self.file, communicators, self.header.communicators);
        let members: Vec<i32> = rows!(self.file, members, self.header.members);
        let log = |raw: layout::Communicator| {
            let own = members
                .get(raw.first_member as usize..)
                .and_then(|rest| rest.get(..raw.members as usize));
            self.legend
                .communicator(raw.id as u64, own.unwrap_or_default());
            let mut logged: Vec<_> = raw
                .logged
                .into_iter()
                .filter(|step| step.ordinal > 0)
                .collect();
            logged.sort_by_key(|step| step.ordinal);
            logged.dedup_by_key(|step| step.ordinal);
            let steps = logged.into_iter().map(|step| self.step(step)).collect();
            CollectiveLog {
                communicator: raw.id as u64,
                count: amount(raw.steps),
                digest: raw.digest as u64,
                steps,
            }
        };
        communicators.into_iter().map(log).collect()
    }

    fn step(&mut self, raw: layout::Step) -> CollectiveStep {
        let mut datatypes: Vec<_> = raw
            .blocks
            .iter()
            .filter_map(|block| self.text(block.datatype))
            .collect();
        let mut sizes: Vec<_> = raw
            .blocks
            .iter()
            .filter_map(|block| block.bytes.try_into().ok())
            .collect();
        datatypes.dedup();
        sizes.dedup();
        let root = Some(raw.root).filter(|&root| root != -1);
        let reduction = self.text(raw.operation);
        CollectiveStep {
            ordinal: amount(raw.ordinal),
            site: self.site(raw.site),
            root,
            reduction,
            datatypes,
            sizes,
        }
    }

    fn add_profile(&mut self, view: &mut RankSnapshot, unfinished_ns: u64) {
        for (index, raw) in (0..)
            .zip(self.sites.clone())
            .filter(|(_, raw)| raw.calls > 0)
        {
            let ns = amount(raw.time)
                + if index == self.header.site {
                    unfinished_ns
                } else {
                    0
                };
            view.costs.push(SiteCost {
                site: self.site(index),
                calls: amount(raw.calls),
                bytes: amount(raw.bytes),
                ns,
            });
        }
        let spans: Vec<layout::Span> = rows!(self.file, spans, self.header.spans);
        let span = |raw: layout::Span| SiteSpan {
            site: self.site(raw.site),
            start_ns: amount(raw.start),
            end_ns: amount(raw.end),
            mpi_ns: amount(raw.in_mpi),
            calls: amount(raw.calls),
        };
        view.spans = spans.into_iter().map(span).collect();
        let start_ns = view.elapsed_ns - unfinished_ns;
        let end_ns = view.elapsed_ns;
        let unfinished = view.site.filter(|_| unfinished_ns > 0);
        view.spans.extend(unfinished.map(|site| SiteSpan {
            site,
            start_ns,
            end_ns,
            mpi_ns: unfinished_ns,
            calls: 1,
        }));
    }
}
