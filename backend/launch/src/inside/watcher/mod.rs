//! Reads the records of this node's ranks. Init starts it when the first rank calls.
//!
//! Its standard input is the socket on which ranks' wrappers hand over their records, and its standard output the
//! line to init. When init closes that, it sends the last records and exits.

mod launch;
mod link;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rustix::process::DumpableBehavior;
use serde::{Deserialize, Serialize};
use skep_diagnosis::{Detail, trim_to_fit};
use skep_model::{LaunchRecords, WatchReport};

use super::MessageSocket;
use crate::ipc::messages::{Channel, FromInit, MAX_MESSAGE_BYTES, line, wait_readable};
use crate::setup::runtime::Runtime;
use launch::{Launch, Rank};
pub(super) use link::{RecordLoan, WatcherLink};

const SOCKET: &str = "/run/skep/watcher.socket";
const LOOK_EVERY: Duration = Duration::from_millis(250);
const TELL_EVERY: Duration = Duration::from_secs(1);
/// Of a script's finished launches: the last, and the longest of the others.
const LAUNCHES_KEPT: usize = 8;
/// So that a job cannot make its node flood the server.
const BYTES_PER_SECOND: f64 = 4e6;

/// The first message from a wrapper, which comes with the record.
#[derive(Serialize, Deserialize)]
struct Introduction {
    launch: u64,
    rank: u32,
    program: PathBuf,
    folder: PathBuf,
}

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // If memory runs out while it looks up lines, it is to go, and not a rank.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let runtime = Runtime::load()?;
    let mut watcher = Watcher {
        init: Channel::new(io::stdout().as_fd().try_clone_to_owned()?.into()),
        listener: io::stdin().as_fd().try_clone_to_owned()?,
        most_ranks: 256 + 2 * runtime.hosts[runtime.index].ranks as usize,
        strangers: Vec::new(),
        launches: BTreeMap::new(),
        finished: Vec::new(),
        next_look: Instant::now() + LOOK_EVERY,
        next_telling: Instant::now(),
        quiet_until: Instant::now(),
        told_still: Vec::new(),
        asked: None,
    };
    while watcher.turn()? {}
    watcher.finish()?;
    Ok(ExitCode::SUCCESS)
}

struct Watcher {
    init: Channel,
    listener: OwnedFd,
    most_ranks: usize,
    /// Wrappers that have not said who they are.
    strangers: Vec<MessageSocket>,
    launches: BTreeMap<u64, Launch>,
    finished: Vec<LaunchRecords>,
    next_look: Instant,
    next_telling: Instant,
    quiet_until: Instant,
    /// The progress of each rank that was last told of as still.
    told_still: Vec<u64>,
    asked: Option<u64>,
}

impl Watcher {
    fn ranks(&self) -> impl Iterator<Item = &Rank> {
        self.launches.values().flat_map(|launch| &launch.running)
    }

    /// False once the job is over.
    fn turn(&mut self) -> io::Result<bool> {
        let wrappers = self
            .ranks()
            .map(|rank| &rank.wrapper)
            .chain(&self.strangers)
            .map(|line| line.0.as_fd());
        let fds = [self.init.stream.as_fd(), self.listener.as_fd()]
            .into_iter()
            .chain(wrappers);
        let ready = wait_readable(fds, Some(self.next_look))?;
        let mut others = ready[2..].iter().copied();
        for launch in self.launches.values_mut() {
            launch.end_ranks(|_| others.next() == Some(true));
        }
        for (stranger, is_ready) in std::mem::take(&mut self.strangers).into_iter().zip(others) {
            if is_ready {
                self.admit(stranger)
            } else {
                self.strangers.push(stranger)
            }
        }
        if ready[1] {
            let has_room = self.ranks().count() + self.strangers.len() < self.most_ranks;
            self.strangers.extend(
                MessageSocket::accept(&self.listener)
                    .ok()
                    .filter(|_| has_room),
            );
        } else if self.strangers.is_empty() {
            self.put_away(|launch| launch.running.is_empty());
        }
        if ready[0] {
            let Some(rounds) = self.init.receive()? else {
                return Ok(false);
            };
            self.asked = rounds.last().copied().or(self.asked);
        }
        if Instant::now() >= self.next_look
            || (self.asked.is_some() && Instant::now() >= self.quiet_until)
        {
            self.look()?;
        }
        Ok(true)
    }

    fn admit(&mut self, wrapper: MessageSocket) {
        if let Ok((
            Introduction {
                launch,
                rank,
                program,
                folder,
            },
            fds,
        )) = wrapper.receive()
            && let Some(record) = fds.into_iter().next()
        {
            let launch = self
                .launches
                .entry(launch)
                .or_insert_with(|| Launch::new(launch, program, folder));
            launch.running.push(Rank::new(rank, wrapper, record.into()));
        }
    }

    fn put_away(&mut self, is_over: impl Fn(&Launch) -> bool) {
        for (_, mut launch) in self.launches.extract_if(.., |_, launch| is_over(launch)) {
            launch.end_ranks(|_| true);
            let watched = launch.view(Detail::Everything);
            if !watched.ranks.is_empty() {
                let length = |at: &usize| {
                    self.finished[*at]
                        .ranks
                        .iter()
                        .map(|rank| rank.elapsed_ns)
                        .max()
                };
                let shortest = (0..self.finished.len())
                    .min_by_key(length)
                    .filter(|_| self.finished.len() == LAUNCHES_KEPT);
                shortest.map(|at| self.finished.remove(at));
                self.finished.push(watched);
            }
        }
    }

    fn look(&mut self) -> io::Result<()> {
        let now = Instant::now();
        self.next_look = now + LOOK_EVERY;
        self.launches
            .values_mut()
            .flat_map(|launch| &mut launch.running)
            .for_each(|rank| rank.look(now));
        let still: Vec<u64> = self.ranks().filter_map(|rank| rank.still_at(now)).collect();
        let is_news = now >= self.next_telling || still != self.told_still;
        if now < self.quiet_until || !(is_news || self.asked.is_some()) {
            return Ok(());
        }
        let round = self.asked.take();
        if round.is_none() {
            self.told_still = still;
            self.next_telling = now + TELL_EVERY;
        }
        let detail = if round.is_some() {
            Detail::Books
        } else {
            Detail::Glance
        };
        let launches = self
            .launches
            .values_mut()
            .map(|launch| launch.view(detail))
            .filter(|launch| !launch.ranks.is_empty());
        let message = line(&FromInit::Swept(WatchReport {
            round,
            launches: fitted(launches.collect()),
        }));
        self.quiet_until = now + Duration::from_secs_f64(message.len() as f64 / BYTES_PER_SECOND);
        io::Write::write_all(&mut self.init.stream, &message)
    }

    fn finish(mut self) -> io::Result<()> {
        self.put_away(|_| true);
        self.init.send(&FromInit::Watched(fitted(self.finished)))
    }
}

fn fitted(mut launches: Vec<LaunchRecords>) -> Vec<LaunchRecords> {
    trim_to_fit(&mut launches, MAX_MESSAGE_BYTES - (1 << 20), |launches| {
        line(&launches).len()
    });
    launches
}
