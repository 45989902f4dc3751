//! Lets clients remember what they have read for a moment, without ever seeing anything stale.
//!
//! An answer may come with a lease, for which its client can answer the same question by itself.
//! Whoever else changes the folder meanwhile waits until that lease is over. Leases are so short
//! that none has to be called back, and a client that has died holds nobody up for longer.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use crate::lock;

/// A client counts this from when it sent its call, and the server from when it got it.
pub(crate) const LEASE_TIME: Duration = Duration::from_millis(50);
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

struct State {
    /// When each session's last lease ends.
    ends: HashMap<u64, Instant>,
    paused_until: Instant,
    last_pause: Duration,
    max_pause: Duration,
    is_stopped: bool,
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
            ends: HashMap::new(),
            paused_until: Instant::now(),
            last_pause: Duration::ZERO,
            max_pause,
            is_stopped: false,
        };
        Self(state.into())
    }

    /// Returns whether the session gets a lease. What that covers must be read afterwards.
    pub(crate) fn grant(&self, session: u64) -> bool {
        let mut state = lock(&self.0);
        let now = Instant::now();
        if state.is_stopped || now < state.paused_until {
            return false;
        }
        state.ends.retain(|_, end| *end > now);
        state.ends.insert(session, now + LEASE_TIME + CLOCK_MARGIN);
        true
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
        let others = state
            .ends
            .iter()
            .filter(|&(&session, _)| Some(session) != changer);
        let last_end = others.map(|(_, &end)| end).max().unwrap_or(now);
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
