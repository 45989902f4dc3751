//! Limits how many connections one user may have, and how many anonymous ones may be open.
//!
//! A connection is anonymous until a request on it shows a token or a login. When there are too
//! many of those, the address that has the most loses its oldest. So idle sockets shut nobody out,
//! not even those who share their address.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::http::request::Parts;
use skep_engine::Error;
use skep_model::UserId;
use tokio_util::sync::CancellationToken;

const MAX_ANONYMOUS: u64 = 1024;
const MAX_PER_USER: u64 = 256;
const MAX_VIEWERS_PER_USER: u64 = 1024;
const MAX_FROM_USERS_TASKS: u64 = 1024;
const MAX_TO_USERS_NOTEBOOKS: u64 = 256;

/// The one against whose limit a connection counts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Holder {
    Anonymous(IpAddr),
    User(UserId),
    /// A user's WebSockets have their own limit. They cost little, and many pages may be open.
    Viewer(UserId),
    /// The commands in a user's jobs and shells have their own limit, so they cannot lock that user out.
    Tasks(UserId),
    /// So have the pages of a user's notebooks, for the same reason.
    Notebooks(UserId),
    Node,
}

#[derive(Default)]
struct Table {
    next_id: u64,
    /// The anonymous connections of each address, oldest first, with the means to close them.
    anonymous: HashMap<IpAddr, BTreeMap<u64, CancellationToken>>,
    /// The number of connections that each of the other holders has.
    counts: HashMap<Holder, u64>,
}

impl Table {
    fn anonymous_count(&self) -> u64 {
        self.anonymous
            .values()
            .map(|connections| connections.len() as u64)
            .sum()
    }

    /// Closes the oldest anonymous connection of the address that has the most.
    fn evict_one(&mut self) {
        let most_crowded = self
            .anonymous
            .iter()
            .max_by_key(|(_, connections)| connections.len());
        if let Some((&address, connections)) = most_crowded
            && let Some((&oldest, evicted)) = connections.first_key_value()
        {
            evicted.cancel();
            self.release(oldest, Holder::Anonymous(address));
        }
    }

    fn release(&mut self, id: u64, holder: Holder) {
        let Holder::Anonymous(address) = holder else {
            *self.counts.entry(holder).or_default() -= 1;
            return;
        };
        if let Some(connections) = self.anonymous.get_mut(&address) {
            connections.remove(&id);
            if connections.is_empty() {
                self.anonymous.remove(&address);
            }
        }
    }
}

/// All open connections of the server.
pub struct Connections {
    table: Mutex<Table>,
    open_file_limit: u64,
}

impl Connections {
    /// The limits are lower if the process may open only a few files.
    pub fn new(open_file_limit: u64) -> Arc<Self> {
        Arc::new(Self {
            table: Mutex::default(),
            open_file_limit,
        })
    }

    /// Counts a new connection, and makes room for it if need be.
    pub(super) fn open(self: &Arc<Self>, address: IpAddr) -> Arc<Connection> {
        let holder = Holder::Anonymous(address);
        let mut table = lock(&self.table);
        if table.anonymous_count() >= self.limit_for(holder) {
            table.evict_one();
        }

        let id = table.next_id;
        table.next_id += 1;
        let evicted = CancellationToken::new();
        let from_address = table.anonymous.entry(address).or_default();
        from_address.insert(id, evicted.clone());
        Arc::new(Connection {
            all: self.clone(),
            id,
            holder: Mutex::new(holder),
            evicted,
        })
    }

    fn limit_for(&self, holder: Holder) -> u64 {
        match holder {
            Holder::Anonymous(_) => MAX_ANONYMOUS.min(self.open_file_limit / 4),
            Holder::User(_) => MAX_PER_USER.min(self.open_file_limit / 8),
            Holder::Viewer(_) => MAX_VIEWERS_PER_USER.min(self.open_file_limit / 4),
            Holder::Tasks(_) => MAX_FROM_USERS_TASKS.min(self.open_file_limit / 4),
            Holder::Notebooks(_) => MAX_TO_USERS_NOTEBOOKS.min(self.open_file_limit / 8),
            Holder::Node => u64::MAX,
        }
    }
}

/// One connection, which counts until this is dropped. Every request has it among its extensions.
pub(crate) struct Connection {
    all: Arc<Connections>,
    id: u64,
    holder: Mutex<Holder>,
    /// This is cancelled when the connection has to make way for another.
    pub evicted: CancellationToken,
}

impl Connection {
    pub fn of(request: &Parts) -> &Arc<Self> {
        request.extensions.get().expect("the server gives it")
    }

    /// Counts the connection against a new holder. That can happen more than once, since a proxy
    /// may use one connection for several users in turn.
    pub fn assign_to(&self, new_holder: Holder) -> Result<(), Error> {
        let mut holder = lock(&self.holder);
        if *holder == new_holder {
            return Ok(());
        }

        let mut table = lock(&self.all.table);
        let count = table.counts.entry(new_holder).or_default();
        if *count >= self.all.limit_for(new_holder) {
            return Err(Error::TooManyConnections(*count));
        }
        *count += 1;
        table.release(self.id, *holder);
        *holder = new_holder;
        Ok(())
    }

    /// Counts the connection as a WebSocket of its user. Call this once that user is known.
    pub fn assign_to_viewer(&self) -> Result<(), Error> {
        let holder = *lock(&self.holder);
        match holder {
            Holder::User(user) => self.assign_to(Holder::Viewer(user)),
            _ => Ok(()),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let holder = *lock(&self.holder);
        lock(&self.all.table).release(self.id, holder);
    }
}

/// Counts the connection that a request came on as this user's, or refuses the request.
pub fn count_connection(request: &Parts, user: UserId) -> Result<(), Error> {
    Connection::of(request).assign_to(Holder::User(user))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder of this lock panics")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_crowded_address_loses_its_oldest_connection() {
        // With 12 files, there is room for 3 anonymous connections.
        let connections = Connections::new(12);
        let open = |address: &str| connections.open(address.parse().unwrap());
        let alone = open("192.0.2.1");
        let older = open("192.0.2.2");
        let newer = open("192.0.2.2");

        let _fourth = open("192.0.2.3");
        assert!(older.evicted.is_cancelled());
        assert!(!newer.evicted.is_cancelled());
        assert!(!alone.evicted.is_cancelled());
    }

    #[test]
    fn a_users_tasks_have_a_limit_of_their_own() {
        // With 8 files, there is room for 2 connections from one user's tasks.
        let connections = Connections::new(8);
        let open = |holder| {
            let connection = connections.open("192.0.2.1".parse().unwrap());
            connection.assign_to(holder).ok().map(|()| connection)
        };
        let tasks = Holder::Tasks(UserId(1));
        let first = open(tasks).unwrap();
        let _second = open(tasks).unwrap();

        assert!(open(tasks).is_none());
        assert!(open(Holder::User(UserId(1))).is_some());
        assert!(open(Holder::Tasks(UserId(2))).is_some());

        drop(first);
        assert!(open(tasks).is_some());
    }
}
