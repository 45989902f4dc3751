//! Reads what a rank waits for: the calls that its threads are in, and their operations.

use std::collections::{HashMap, HashSet};

use skep_model::{Operation, OperationKind, SpecialPeer, ThreadCall, WaitMode};

use super::layout;
use super::tables::{TableReader, clamped, table};

const MAX_INACTIVE_REQUESTS: usize = 16;
const MAX_SPECIAL_PEERS: usize = 16;

/// What one call that is under way waits for.
#[derive(Default)]
struct Awaited {
    handles: HashSet<i64>,
    /// The operations that the call has posted itself.
    posted: Vec<layout::Operation>,
}

impl Awaited {
    fn new(
        handles: impl IntoIterator<Item = i64>,
        posted: [layout::Operation; 2],
        count: i64,
    ) -> Self {
        Self {
            handles: HashSet::from_iter(handles),
            posted: posted.into_iter().take(count as usize).collect(),
        }
    }
}

pub(super) fn wait_mode(wait: i64) -> Option<WaitMode> {
    match wait {
        layout::FOR_ALL => Some(WaitMode::All),
        layout::FOR_ONE => Some(WaitMode::One),
        _ => None,
    }
}

impl TableReader<'_> {
    /// Returns the rows of the threads that are inside MPI, if the header does not describe them.
    pub fn thread_rows(&self) -> Vec<layout::ThreadCall> {
        let header = &self.header;
        if header.wait != layout::FOR_SOMETHING || header.has_unlisted_calls != 0 {
            return Vec::new();
        }
        let mut rows = table!(self.file, thread_calls, header.thread_calls);
        rows.retain(|row| row.wait != layout::NOT_WAITING);
        rows
    }

    pub fn thread_call(&mut self, row: &layout::ThreadCall) -> ThreadCall {
        ThreadCall {
            site: self.site(row.site),
            needs: wait_mode(row.wait),
        }
    }

    fn awaited_by_calls(&self, thread_rows: &[layout::ThreadCall]) -> Vec<Awaited> {
        let header = &self.header;
        if wait_mode(header.wait).is_some() {
            let handles = table!(self.file, awaited, header.awaited);
            return vec![Awaited::new(
                handles,
                header.blocking_operations,
                header.blocking_operation_count,
            )];
        }

        let awaited_by = |row: &layout::ThreadCall| {
            if wait_mode(row.wait).is_none() {
                return Awaited::default();
            }
            let handles = row.awaited.into_iter().take(row.awaited_count as usize);
            Awaited::new(
                handles,
                row.blocking_operations,
                row.blocking_operation_count,
            )
        };
        thread_rows.iter().map(awaited_by).collect()
    }

    /// Returns the rank's unfinished operations, in the order in which it posted them.
    pub fn operations(&mut self, thread_rows: &[layout::ThreadCall]) -> Vec<Operation> {
        let calls = self.awaited_by_calls(thread_rows);
        let requests = table!(self.file, requests, self.header.requests);
        let mut requests_per_handle: HashMap<i64, u32> = HashMap::new();
        for request in &requests {
            *requests_per_handle.entry(request.handle).or_default() += 1;
        }

        // Each operation is paired with the index of the call that awaits it.
        let mut unfinished: Vec<(layout::Operation, Option<usize>)> = Vec::new();
        for mut request in requests {
            if request.kind == layout::IDLE {
                continue;
            }
            // MPI shares a handle only among requests that are complete.
            if requests_per_handle[&request.handle] > 1 {
                request.kind = layout::LOCAL;
            }
            let waiter = calls
                .iter()
                .position(|call| call.handles.contains(&request.handle));
            unfinished.push((request, waiter));
        }
        for (index, call) in calls.iter().enumerate() {
            unfinished.extend(call.posted.iter().map(|&posted| (posted, Some(index))));
        }
        unfinished.sort_by_key(|(operation, _)| operation.sequence);

        let mut operations = Vec::new();
        for (raw, waiter) in unfinished {
            operations.push(Operation {
                thread: waiter.unwrap_or(0) as u32,
                ..self.operation(raw, waiter.is_some())
            });
        }
        for (thread, call) in (0..).zip(&calls) {
            if call
                .handles
                .iter()
                .any(|handle| !requests_per_handle.contains_key(handle))
            {
                operations.push(Operation {
                    kind: OperationKind::Unknown,
                    is_awaited: true,
                    thread,
                    ..Operation::default()
                });
            }
        }
        if self.header.wait == layout::FOR_BUFFERED_SENDS {
            operations.extend(self.buffered_sends());
        }
        operations
    }

    fn call_at(&self, site: i64) -> String {
        let site = self.sites.get(site as usize);
        site.and_then(|site| self.name(site.call))
            .unwrap_or_default()
    }

    /// `MPI_Buffer_detach` waits for the last buffered message of each tally. Any of its site's data
    /// may still be under way.
    fn buffered_sends(&mut self) -> Vec<Operation> {
        let unknown = Operation {
            is_awaited: true,
            ..Operation::default()
        };
        if self.header.tallies_are_full != 0 {
            return vec![unknown];
        }

        let mut sends = Vec::new();
        for tally in table!(self.file, tallies, self.header.tallies) {
            let call = self.call_at(tally.site);
            if !matches!(call.as_str(), "MPI_Bsend" | "MPI_Ibsend" | "MPI_Bsend_init") {
                continue;
            }
            sends.push(Operation {
                kind: OperationKind::Send,
                site: self.site(tally.site),
                communicator: tally.communicator as u64,
                peer: tally.peer.try_into().ok(),
                tag: tally.tag.try_into().ok(),
                ordinal: clamped(tally.last),
                bytes: self
                    .sites
                    .get(tally.site as usize)
                    .map(|site| clamped(site.bytes)),
                ..unknown
            });
        }
        sends
    }

    pub fn inactive_requests(&mut self) -> Vec<Operation> {
        let requests = table!(self.file, requests, self.header.requests);
        let inactive = requests
            .into_iter()
            .filter(|request| request.kind == layout::IDLE && request.handle != 0);

        let mut operations = Vec::new();
        for mut request in inactive.take(MAX_INACTIVE_REQUESTS) {
            // The row of an inactive request does not show its kind, but its call does.
            request.kind = match self.call_at(request.site).as_str() {
                "MPI_Send_init" | "MPI_Ssend_init" | "MPI_Bsend_init" | "MPI_Rsend_init" => {
                    layout::SEND
                }
                "MPI_Recv_init" => layout::RECEIVE,
                _ => layout::COLLECTIVE,
            };
            operations.push(self.operation(request, false));
        }
        operations
    }

    pub fn special_peers(&mut self) -> Vec<(u32, SpecialPeer)> {
        const BITS: [(i64, SpecialPeer); 3] = [
            (layout::NULL_DESTINATION, SpecialPeer::NullDestination),
            (layout::NULL_SOURCE, SpecialPeer::NullSource),
            (layout::WILDCARD_SOURCE, SpecialPeer::AnySource),
        ];

        let mut found = Vec::new();
        for (index, site) in (0..).zip(&self.sites) {
            let named = BITS.iter().filter(|(bit, _)| site.special_peers & bit != 0);
            found.extend(named.map(|&(_, peer)| (index, peer)));
        }
        found.truncate(MAX_SPECIAL_PEERS);
        found
            .into_iter()
            .map(|(index, peer)| (self.site(index), peer))
            .collect()
    }
}
