//! Lets clients remember what they have read for a moment, without ever seeing anything stale.
//!
//! An answer may come with a lease, for which its client can answer the same question by itself.
//! Whoever else changes the folder meanwhile waits until that lease is over. Leases are so short
//! that none has to be called back, and a client that has died holds nobody up for longer.
//!
//! A later answer renews the lease, unless somebody else has changed the folder in between. So a
//! busy client keeps all that it knows, and a quiet one gets it back with one call.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use crate::lock;
use crate::protocol::LeaseId;

/// A client counts this from when it sent its call, and the server from when it got it.
pub(crate) const LEASE_TIME: Duration = Duration::from_millis(50);
/// However often its lease is renewed, a client relies on one answer no longer than this. So it
/// also notices a change that was made without waiting for leases, such as by an admin.
pub(crate) const MAX_ANSWER_AGE: Duration = Duration::from_secs(1);
/// This allows for two machines' clocks running at different speeds.
const CLOCK_MARGIN: Duration = Duration::from_millis(1);
/// Once a change has had to wait, no lease is given for a while. The pause doubles while that keeps
/// happening, so that programs which work together lose little time.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(8);

/// By this time, the leases that an earlier process has given are over.
static EARLIER_LEASES_END: LazyLock<Instant> =
    LazyLock::new(|| Instant::now() + LEASE_TIME + CLOCK_MARGIN);

/// The leases on one folder. Everybody who changes the folder must use the same value.
pub struct Leases(Mutex<State>);

struct Lease {
    /// This is taken away by another's change, after which the lease cannot be renewed.
    id: Option<LeaseId>,
    end: Instant,
}

struct State {
    /// Each session's last lease.
    leases: HashMap<u64, Lease>,
    paused_until: Instant,
    last_pause: Duration,
    max_pause: Duration,
    is_stopped: bool,
}

impl State {
    fn renewable(&mut self, session: u64) -> Option<LeaseId> {
        let now = Instant::now();
        self.leases
            .retain(|_, lease| lease.end + MAX_ANSWER_AGE > now);
        self.leases.get(&session)?.id
    }

    fn extend(&mut self, session: u64, id: LeaseId) -> Option<LeaseId> {
        let now = Instant::now();
        if self.is_stopped || now < self.paused_until {
            return None;
        }
        let end = now + LEASE_TIME + CLOCK_MARGIN;
        self.leases.insert(session, Lease { id: Some(id), end });
        Some(id)
    }
}

impl Default for Leases {
    fn default() -> Self {
        Self::with_max_pause(MAX_PAUSE)
    }
}

impl Leases {
    pub(crate) fn with_max_pause(max_pause: Duration) -> Self {
        LazyLock::force(&EARLIER_LEASES_END);
        let state = State {
            leases: HashMap::new(),
            paused_until: Instant::now(),
            last_pause: Duration::ZERO,
            max_pause,
            is_stopped: false,
        };
        Self(state.into())
    }

    /// Renews the session's lease, or gives it a new one. What that covers must be read afterwards.
    pub(crate) fn grant(&self, session: u64) -> Option<LeaseId> {
        let mut state = lock(&self.0);
        // A random id cannot be mistaken for one that an earlier process gave.
        let id = state.renewable(session).or_else(|| getrandom::u64().ok())?;
        state.extend(session, id)
    }

    /// Does as [`Self::grant`] does, but gives no new lease.
    pub(crate) fn renew(&self, session: u64) -> Option<LeaseId> {
        let mut state = lock(&self.0);
        let id = state.renewable(session)?;
        state.extend(session, id)
    }

    /// Call this after changing the folder, and before telling anybody. It returns once every
    /// client sees the change, which takes a twentieth of a second at most.
    pub fn wait_for_readers(&self) {
        self.wait_for_all_but(None);
    }

    /// Gives no more leases, because somebody is about to change the folder who cannot wait for
    /// them.
    pub fn stop(&self) {
        lock(&self.0).is_stopped = true;
        self.wait_for_readers();
    }

    /// A session that makes a change sees to its own cache.
    pub(crate) fn wait_for_all_but(&self, changer: Option<u64>) {
        let mut state = lock(&self.0);
        let now = Instant::now();
        let mut last_end = now;
        for (&session, lease) in &mut state.leases {
            if Some(session) != changer {
                lease.id = None;
                last_end = last_end.max(lease.end);
            }
        }

        if last_end > now && now >= state.paused_until {
            let is_recurring = now - state.paused_until < state.last_pause;
            let pause = if is_recurring {
                state.last_pause * 2
            } else {
                FIRST_PAUSE
            };
            state.last_pause = pause.min(state.max_pause);
            state.paused_until = now + state.last_pause;
        }
        drop(state);

        let until = last_end.max(*EARLIER_LEASES_END);
        if until > now {
            std::thread::sleep(until - now);
        }
    }
}
