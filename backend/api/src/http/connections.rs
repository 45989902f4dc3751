//! Limits how many connections one user may have, and how many may be open that are nobody's.
//!
//! A connection is nobody's until a request on it shows a token or a login. When there are too many of
//! those, the address that has the most loses its oldest. So idle sockets shut nobody out, not even those
//! who share their address.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::http::request::Parts;
use skep_engine::Error;
use skep_model::UserId;
use tokio_util::sync::CancellationToken;

const MOST_ANONYMOUS: u64 = 1024;
const MOST_FOR_A_USER: u64 = 256;
const MOST_VIEWERS_FOR_A_USER: u64 = 1024;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Nobody(IpAddr),
    User(UserId),
    /// A WebSocket costs little, and a user may have many pages open.
    Viewer(UserId),
    Node,
}

#[derive(Default)]
struct Table {
    next_id: u64,
    /// For each address, its connections from the oldest on, each with the means to close it.
    anonymous: HashMap<IpAddr, BTreeMap<u64, CancellationToken>>,
    counts: HashMap<Holder, u64>,
}

impl Table {
    fn release(&mut self, id: u64, holder: Holder) {
        match holder {
            Holder::Nobody(address) => {
                if let Some(connections) = self.anonymous.get_mut(&address) {
                    connections.remove(&id);
                    if connections.is_empty() {
                        self.anonymous.remove(&address);
                    }
                }
            }
            _ => *self.counts.entry(holder).or_default() -= 1,
        }
    }
}

pub struct Connections {
    table: Mutex<Table>,
    open_file_limit: u64,
}

impl Connections {
    /// The limits are lower if the process may open only few files.
    pub fn new(open_file_limit: u64) -> Arc<Self> {
        Arc::new(Self {
            table: Mutex::default(),
            open_file_limit,
        })
    }

    fn limit_for(&self, holder: Holder) -> u64 {
        match holder {
            Holder::Nobody(_) => MOST_ANONYMOUS.min(self.open_file_limit / 4),
            Holder::User(_) => MOST_FOR_A_USER.min(self.open_file_limit / 8),
            Holder::Viewer(_) => MOST_VIEWERS_FOR_A_USER.min(self.open_file_limit / 4),
            Holder::Node => u64::MAX,
        }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().expect("no holder of this lock panics")
    }

    pub(crate) fn open(self: &Arc<Self>, address: IpAddr) -> Arc<Connection> {
        let mut table = self.table();
        let anonymous: usize = table.anonymous.values().map(BTreeMap::len).sum();
        if anonymous as u64 >= self.limit_for(Holder::Nobody(address))
            && let Some((&crowded, connections)) =
                table.anonymous.iter().max_by_key(|(_, all)| all.len())
            && let Some((&oldest, closing)) = connections.first_key_value()
        {
            closing.cancel();
            table.release(oldest, Holder::Nobody(crowded));
        }

        let id = table.next_id;
        table.next_id += 1;
        let closing = CancellationToken::new();
        table
            .anonymous
            .entry(address)
            .or_default()
            .insert(id, closing.clone());
        Arc::new(Connection {
            all: self.clone(),
            id,
            holder: Mutex::new(Holder::Nobody(address)),
            closing,
        })
    }
}

/// It counts until it is dropped. Every request has it among its extensions.
pub(crate) struct Connection {
    all: Arc<Connections>,
    id: u64,
    holder: Mutex<Holder>,
    /// It is cancelled when the connection has to make way.
    pub closing: CancellationToken,
}

impl Connection {
    pub fn of(request: &Parts) -> &Arc<Self> {
        request.extensions.get().expect("the server gives it")
    }

    /// A proxy may use one connection for several users in turn.
    fn pass_to(&self, new: Holder) -> Result<(), Error> {
        let mut holder = self.holder.lock().expect("no holder of this lock panics");
        if *holder == new {
            return Ok(());
        }
        let mut table = self.all.table();
        let count = table.counts.entry(new).or_default();
        if *count >= self.all.limit_for(new) {
            return Err(Error::TooManyConnections(*count));
        }
        *count += 1;
        table.release(self.id, std::mem::replace(&mut *holder, new));
        Ok(())
    }

    /// Call this once the request's user is known.
    pub fn pass_to_viewer(&self) -> Result<(), Error> {
        let holder = *self.holder.lock().expect("no holder of this lock panics");
        match holder {
            Holder::User(user) => self.pass_to(Holder::Viewer(user)),
            _ => Ok(()),
        }
    }

    pub fn pass_to_node(&self) -> Result<(), Error> {
        self.pass_to(Holder::Node)
    }
}

/// Counts the connection that a request came on as this user's, or refuses the request.
pub fn count_connection(request: &Parts, user: UserId) -> Result<(), Error> {
    Connection::of(request).pass_to(Holder::User(user))
}

impl Drop for Connection {
    fn drop(&mut self) {
        let holder = *self
            .holder
            .get_mut()
            .expect("no holder of this lock panics");
        self.all.table().release(self.id, holder);
    }
}
