//! Mirrors probe/watch/record.h, which says what the fields mean. The probe takes no file of another size.

use bytemuck::{Pod, Zeroable};

macro_rules! records {
    ($($name:ident { $($field:ident),* $(; $($nested:ident: $kind:ty),*)? })*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy, Pod, Zeroable)]
        pub(super) struct $name {
            $(pub $field: i64,)*
            $($(pub $nested: $kind,)*)?
        }
    )*};
}

records! {
    Operation { kind, is_synchronous, is_cancelled, request, sequence, site, communicator, peer, tag, ordinal, bytes }
    Header {
        size, version, progress, polls, poll_site, pid, ranks, origin, stage, finalized_at, wait, site, entered_at,
        in_mpi, may_use_threads, helper_threads, lost_at, tallies_are_full,
        sites, texts, communicators, members, tallies, requests, awaited, spans, own;
        own_operations: [Operation; 2]
    }
    StackCall { call, module, address, line, calls, bytes, time }
    Block { datatype, bytes }
    Step { ordinal, site, root, operation; blocks: [Block; 2] }
    Communicator { id, first_member, members, steps, digest; logged: [Step; 32] }
    GroupProgress { kind, communicator, peer, tag, datatype, site, count, first, last, last_bytes, is_disordered }
    Peer { sent, sent_bytes, sent_print, received, received_print, collective_bytes }
    Span { start, end, in_mpi, calls, site, longest }
}

pub const MAX_RANKS: usize = 16384;

#[repr(C)]
pub(super) struct Record {
    pub header: Header,
    pub sites: [StackCall; 1024],
    pub texts: [u8; 65536],
    pub communicators: [Communicator; 256],
    pub members: [i32; 131_072],
    pub tallies: [GroupProgress; 4096],
    pub requests: [Operation; 16384],
    pub awaited: [i64; 1024],
    pub spans: [Span; 512],
    pub peers: [Peer; MAX_RANKS],
}

pub(super) const FINALIZING: i64 = 2;
pub(super) const FINALIZED: i64 = 3;

pub(super) const NOT_WAITING: i64 = 0;
pub(super) const FOR_ALL: i64 = 2;
pub(super) const FOR_ONE: i64 = 3;

pub(super) const IDLE: i64 = 0;
pub(super) const LOCAL: i64 = 1;
pub(super) const SEND: i64 = 2;
pub(super) const RECEIVE: i64 = 3;
pub(super) const PROBE: i64 = 4;
pub(super) const COLLECTIVE: i64 = 5;
