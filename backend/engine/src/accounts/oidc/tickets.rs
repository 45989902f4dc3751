//! Ties a login that is under way to the browser that began it.
//!
//! The browser keeps a *ticket* in a cookie. The state, the nonce and PKCE's verifier are keyed
//! hashes of that ticket. So the server stores nothing for a stranger who begins a login, and a
//! ticket that was changed fits no state.

use std::collections::HashMap;
use std::sync::Mutex;

use openidconnect::{Nonce, PkceCodeVerifier};
use serde::{Deserialize, Serialize};
use skep_model::Timestamp;

use crate::support::lock;
use crate::support::secrets::{is_same_secret, new_secret};

/// A user has this long to log in at the provider.
pub const LOGIN_TICKET_LIFE_S: u32 = 15 * 60;
/// A longer address would not fit in a cookie.
const MAX_NEXT_BYTES: usize = 1024;

#[derive(Serialize, Deserialize)]
struct Ticket {
    random: String,
    expires_at: Timestamp,
    next: String,
}

/// The values that belong to one login.
pub(super) struct LoginSecrets {
    pub state: String,
    nonce: String,
    verifier: String,
}

impl LoginSecrets {
    pub fn nonce(&self) -> Nonce {
        Nonce::new(self.nonce.clone())
    }

    pub fn verifier(&self) -> PkceCodeVerifier {
        PkceCodeVerifier::new(self.verifier.clone())
    }
}

pub(super) struct Tickets {
    /// This is made anew at each start, as the list of spent states is.
    key: blake3::Hash,
    /// The states that have come back, each with the time at which its ticket expires.
    spent: Mutex<HashMap<String, Timestamp>>,
}

fn decode(text: &str) -> Option<Ticket> {
    serde_json::from_slice(&hex::decode(text).ok()?).ok()
}

/// Returns the page that a ticket's browser first asked for. The caller must check that address.
pub fn page_after_login(ticket: &str) -> String {
    decode(ticket).map(|ticket| ticket.next).unwrap_or_default()
}

impl Tickets {
    pub fn new() -> Self {
        Self {
            key: blake3::hash(new_secret("key").as_bytes()),
            spent: Mutex::default(),
        }
    }

    /// Returns a new ticket, which has only hexadecimal digits.
    pub fn issue(next: &str, now: Timestamp) -> String {
        let next = if next.len() <= MAX_NEXT_BYTES {
            next
        } else {
            ""
        };
        let ticket = Ticket {
            random: new_secret("login"),
            expires_at: now.plus_seconds(LOGIN_TICKET_LIFE_S),
            next: next.to_owned(),
        };
        hex::encode(serde_json::to_vec(&ticket).expect("a ticket has only text"))
    }

    pub fn secrets_of(&self, ticket: &str) -> LoginSecrets {
        let derive = |purpose| {
            let input = format!("{purpose} {ticket}");
            blake3::keyed_hash(self.key.as_bytes(), input.as_bytes()).to_string()
        };
        LoginSecrets {
            state: derive("state"),
            nonce: derive("nonce"),
            verifier: derive("verifier"),
        }
    }

    /// Returns a login's secrets, if the state is this ticket's and is neither spent nor too old.
    pub fn spend(&self, ticket: &str, state: &str, now: Timestamp) -> Option<LoginSecrets> {
        let secrets = self.secrets_of(ticket);
        let expires_at = decode(ticket)?.expires_at;
        if !is_same_secret(&secrets.state, state) || expires_at <= now {
            return None;
        }

        let mut spent = lock(&self.spent);
        spent.retain(|_, expires_at| *expires_at > now);
        let is_first_use = spent.insert(secrets.state.clone(), expires_at).is_none();
        is_first_use.then_some(secrets)
    }

    /// Makes a state good again, after the provider could not be asked about its code.
    pub fn refund(&self, secrets: &LoginSecrets) {
        lock(&self.spent).remove(&secrets.state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::now;

    #[test]
    fn a_state_is_good_once_with_its_own_ticket_and_in_time() {
        let tickets = Tickets::new();
        let start = now();
        let ticket = Tickets::issue("/jobs", start);
        let state = tickets.secrets_of(&ticket).state;
        let changed = ticket.replace(&hex::encode("/jobs"), &hex::encode("/else"));

        assert!(tickets.spend(&changed, &state, start).is_none());
        assert!(Tickets::new().spend(&ticket, &state, start).is_none());
        let too_late = start.plus_seconds(LOGIN_TICKET_LIFE_S);
        assert!(tickets.spend(&ticket, &state, too_late).is_none());
        assert!(tickets.spend(&ticket, &state, start).is_some());
        assert!(tickets.spend(&ticket, &state, start).is_none());
    }
}
