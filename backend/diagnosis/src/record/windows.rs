//! Reads the tables about one-sided communication, and keeps them within bounds.

use skep_model::RankSnapshot;
use skep_model::windows::{
    AccessKind, Assertion, AttachedRegion, Epoch, EpochOpening, OneSided, Window, WindowAccess,
    WindowChange, WindowEvent, WindowLock, WindowLog, WindowPeer, WindowWait,
};

use super::tables::{TableReader, clamped, table};
use super::{Detail, layout};

/// The ranks of a launch share this many rows of each table.
const ROWS_PER_LAUNCH: usize = 4096;
const MIN_ROWS_PER_RANK: usize = 8;

const ASSERTIONS: [(i64, Assertion); 5] = [
    (layout::NO_CHECK, Assertion::NoCheck),
    (layout::NO_STORE, Assertion::NoStore),
    (layout::NO_PUT, Assertion::NoPut),
    (layout::NO_PRECEDE, Assertion::NoPrecede),
    (layout::NO_SUCCEED, Assertion::NoSucceed),
];

impl TableReader<'_> {
    /// Returns `None` for a rank that has made no window.
    pub fn one_sided(&mut self, detail: Detail) -> Option<OneSided> {
        let state = self.header.one_sided;
        if state.windows <= 0 {
            return None;
        }

        let windows = table!(self.file, windows, state.windows);
        let peers = table!(self.file, window_peers, state.window_peers);
        let mut one_sided = OneSided {
            windows: windows.iter().map(|raw| self.window(raw)).collect(),
            wait: wait_of(&state),
            ..OneSided::default()
        };
        if state.peers_are_full == 0 {
            one_sided.peers = Some(peers.iter().map(|raw| self.window_peer(raw)).collect());
        }
        if detail == Detail::Everything {
            one_sided.log = self.window_log(&state);
        }
        Some(one_sided)
    }

    fn window(&mut self, raw: &layout::WindowPart) -> Window {
        Window {
            id: raw.id as u64,
            site: self.site(raw.site),
            is_dynamic: raw.is_dynamic != 0,
            bytes: raw.bytes,
            unit: raw.unit,
            fences: clamped(raw.fences),
            no_precede_bits: raw.no_precede_bits as u64,
            has_failed: raw.has_failed != 0,
            lock_all_site: (raw.lock_all_site != layout::UNKNOWN)
                .then(|| self.site(raw.lock_all_site)),
        }
    }

    fn window_peer(&mut self, raw: &layout::WindowPeer) -> WindowPeer {
        WindowPeer {
            window: raw.window as u64,
            peer: raw.peer as u32,
            posts: clamped(raw.posts),
            starts: clamped(raw.starts),
            completes: clamped(raw.completes),
            is_post_unchecked: raw.is_post_unchecked != 0,
            lock: (raw.lock != layout::UNLOCKED).then(|| WindowLock {
                is_exclusive: raw.lock == layout::EXCLUSIVE_LOCK,
                site: self.site(raw.lock_site),
            }),
        }
    }

    fn window_log(&mut self, state: &layout::OneSided) -> WindowLog {
        let accesses = table!(self.file, accesses, state.accesses);
        let farthest = table!(self.file, farthest_accesses, state.farthest_accesses);
        let openings = table!(self.file, openings, state.openings);
        let changes = table!(self.file, changes, state.changes);
        let regions = table!(self.file, regions, state.regions);
        WindowLog {
            accesses: accesses.iter().filter_map(|raw| self.access(raw)).collect(),
            farthest: farthest.iter().filter_map(|raw| self.access(raw)).collect(),
            has_all_targets: state.targets_are_full == 0,
            openings: openings
                .iter()
                .filter_map(|raw| self.opening(raw))
                .collect(),
            changes: changes.iter().filter_map(|raw| self.change(raw)).collect(),
            regions: (state.regions_are_full == 0).then(|| regions.iter().map(region_of).collect()),
            may_order_unseen: state.may_order_unseen != 0,
        }
    }

    fn access(&mut self, raw: &layout::Access) -> Option<WindowAccess> {
        let kind = match raw.kind {
            layout::PUT => AccessKind::Put,
            layout::GET => AccessKind::Get,
            layout::ATOMIC_UPDATE => AccessKind::AtomicUpdate,
            layout::ATOMIC_READ => AccessKind::AtomicRead,
            _ => return None,
        };
        let phases = [raw.phase, raw.crossed_phase]
            .into_iter()
            .filter(|&phase| phase != 0);
        Some(WindowAccess {
            window: raw.window as u64,
            site: self.site(raw.site),
            kind,
            target: raw.target.try_into().ok()?,
            epoch: epoch_of(raw.epoch_kind, raw.epoch)?,
            displacement: raw.displacement,
            first: raw.first,
            end: raw.end,
            is_dense: raw.is_dense != 0,
            count: clamped(raw.count),
            datatype: self.name(raw.datatype),
            is_predefined: raw.is_predefined != 0,
            reduction: self.name(raw.reduction),
            buffer: raw.buffer as u64,
            data: first_bytes(&raw.data, raw.data_bytes),
            batch: raw.batch as u64,
            local_batch: raw.local_batch.try_into().ok(),
            fetches: raw.fetches != 0,
            is_isolated: raw.is_isolated != 0,
            phases: phases.map(|phase| phase as u64).collect(),
        })
    }

    fn opening(&mut self, raw: &layout::Opening) -> Option<EpochOpening> {
        let asserted = ASSERTIONS
            .iter()
            .filter(|(bit, _)| raw.assertions & bit != 0);
        Some(EpochOpening {
            window: raw.window as u64,
            site: self.site(raw.site),
            epoch: epoch_of(raw.epoch_kind, raw.epoch)?,
            peer: raw.peer.try_into().ok(),
            ordinal: clamped(raw.ordinal),
            assertions: asserted.map(|&(_, assertion)| assertion).collect(),
        })
    }

    fn change(&mut self, raw: &layout::Change) -> Option<WindowChange> {
        Some(WindowChange {
            window: raw.window as u64,
            site: self.site(raw.site),
            epoch: epoch_of(raw.epoch_kind, raw.epoch)?,
            offset: raw.offset,
            length: raw.length,
            data: first_bytes(&raw.data, raw.length),
            is_isolated: raw.is_isolated != 0,
            denies_stores: raw.denies_stores != 0,
        })
    }
}

fn wait_of(state: &layout::OneSided) -> Option<WindowWait> {
    let event = match state.awaited_event {
        layout::POST_EVENT => WindowEvent::Post,
        layout::COMPLETE_EVENT => WindowEvent::Complete,
        layout::UNLOCK_EVENT => WindowEvent::Unlock,
        layout::OWN_UNLOCK_EVENT => WindowEvent::OwnUnlock,
        _ => return None,
    };
    Some(WindowWait {
        window: state.awaited_window as u64,
        event,
        peer: state.awaited_peer.try_into().ok(),
        bytes: clamped(state.awaited_bytes),
    })
}

fn epoch_of(kind: i64, ordinal: i64) -> Option<Epoch> {
    match kind {
        layout::FENCE_EPOCH => Some(Epoch::Fence(clamped(ordinal))),
        layout::START_EPOCH => Some(Epoch::Start(clamped(ordinal))),
        layout::POST_EPOCH => Some(Epoch::Post(clamped(ordinal))),
        layout::LOCK_EPOCH => Some(Epoch::Lock),
        _ => None,
    }
}

fn region_of(raw: &layout::Region) -> AttachedRegion {
    AttachedRegion {
        window: raw.window as u64,
        address: raw.address,
        bytes: raw.bytes,
        detached_after: raw.detached_after.try_into().ok(),
    }
}

fn first_bytes(data: &[u8], count: i64) -> Vec<u8> {
    data[..count.clamp(0, data.len() as i64) as usize].to_vec()
}

/// Cuts a rank's tables down to its share of a launch with `world_size` ranks.
pub(super) fn trim_windows(snapshot: &mut RankSnapshot, world_size: u32) {
    let Some(one_sided) = &mut snapshot.one_sided else {
        return;
    };
    let max_rows = (ROWS_PER_LAUNCH / world_size.max(1) as usize).max(MIN_ROWS_PER_RANK);
    one_sided.windows.truncate(max_rows);
    one_sided.peers.take_if(|peers| peers.len() > max_rows);

    let log = &mut one_sided.log;
    log.has_all_targets &= log.farthest.len() <= max_rows;
    log.farthest.truncate(max_rows);
    log.accesses.truncate(max_rows);
    log.openings.truncate(max_rows);
    log.changes.truncate(max_rows);
    log.regions.take_if(|regions| regions.len() > max_rows);
}
