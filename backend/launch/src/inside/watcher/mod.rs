//! Reads the records of this node's ranks. Init starts the watcher when the first rank calls.
//!
//! Its standard input is the socket on which the ranks' wrappers hand over their records, and its
//! standard output is its channel to init. When init closes that, the watcher sends the last
//! records and exits.

mod inspector;
mod interrupt;
mod launch;
mod link;
mod parked;
mod rank;
mod record;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rustix::process::DumpableBehavior;
use serde::{Deserialize, Serialize};
use skep_diagnosis::{Detail, trim_to_fit};
use skep_model::{LaunchRecords, WatchReport};

use crate::ipc::messages::FromInit;
use crate::ipc::{Channel, MAX_MESSAGE_BYTES, MessageSocket, PollSet, json_line};
use crate::setup::runtime::Runtime;
use launch::WatchedLaunch;
pub(super) use link::WatcherLink;
use rank::WatchedRank;
pub(super) use record::RankRecord;

pub(super) const WATCHER_SOCKET: &str = "/run/skep/watcher.socket";
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// Init and the ranks' wrappers wait this long for the watcher to read records for the last time.
const LAST_READ_TIMEOUT: Duration = Duration::from_secs(4);
/// This many of a script's finished launches are kept: the last one, and the longest of the others.
const MAX_FINISHED_LAUNCHES: usize = 8;
/// Reports are limited to this rate, so that a job cannot make its node flood the server.
const MAX_BYTES_PER_S: f64 = 4e6;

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
    // If memory runs out while the watcher looks up lines, the kernel should kill it and not a
    // rank.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");

    let mut watcher = Watcher::new(&Runtime::load()?)?;
    watcher.run()?;
    watcher.send_last_records()?;
    Ok(ExitCode::SUCCESS)
}

struct Watcher {
    init: Channel,
    listener: OwnedFd,
    max_ranks: usize,
    /// The wrappers that have connected, but have not yet introduced themselves.
    new_wrappers: Vec<MessageSocket>,
    launches: BTreeMap<u64, WatchedLaunch>,
    finished: Vec<LaunchRecords>,
    next_sample: Instant,
    next_report: Instant,
    /// No report is sent before this time, which keeps them within [`MAX_BYTES_PER_S`].
    throttled_until: Instant,
    /// The progress of each rank that the last report showed as still.
    reported_still: Vec<u64>,
    /// The round for which the server is waiting for a detailed report.
    requested_round: Option<u64>,
}

/// The sources that have something to read.
struct Ready {
    init: bool,
    listener: bool,
    /// A flag for each rank, in the order of [`Watcher::ranks`].
    ranks: Vec<bool>,
    new_wrappers: Vec<bool>,
}

impl Watcher {
    fn new(runtime: &Runtime) -> io::Result<Self> {
        let booked_ranks = runtime.hosts[runtime.index].ranks as usize;
        Ok(Self {
            init: Channel::new(io::stdout().as_fd().try_clone_to_owned()?.into()),
            listener: io::stdin().as_fd().try_clone_to_owned()?,
            max_ranks: 256 + 2 * booked_ranks,
            new_wrappers: Vec::new(),
            launches: BTreeMap::new(),
            finished: Vec::new(),
            next_sample: Instant::now() + SAMPLE_INTERVAL,
            next_report: Instant::now(),
            throttled_until: Instant::now(),
            reported_still: Vec::new(),
            requested_round: None,
        })
    }

    fn ranks(&self) -> impl Iterator<Item = &WatchedRank> {
        self.launches.values().flat_map(|launch| &launch.running)
    }

    /// Returns once the job is over.
    fn run(&mut self) -> io::Result<()> {
        loop {
            let ready = self.wait()?;
            self.end_ranks(&ready.ranks);
            self.read_introductions(&ready.new_wrappers);
            // A wrapper that is still to be heard may belong to a launch that has no other rank
            // running.
            if ready.listener {
                self.accept();
            } else if self.new_wrappers.is_empty() {
                self.finish_launches(|launch| launch.running.is_empty());
            }

            if ready.init {
                let Some(rounds) = self.init.receive()? else {
                    return Ok(());
                };
                if let Some(&round) = rounds.last() {
                    self.requested_round = Some(round);
                }
            }

            let now = Instant::now();
            let can_answer = self.requested_round.is_some() && now >= self.throttled_until;
            if now >= self.next_sample || can_answer {
                self.sample(now);
                self.report_if_due(now)?;
            }
        }
    }

    fn wait(&self) -> io::Result<Ready> {
        let mut poll = PollSet::default();
        let init = poll.add(&self.init);
        let listener = poll.add(&self.listener);
        let ranks = poll.add_all(self.ranks().map(|rank| &rank.wrapper));
        let new_wrappers = poll.add_all(&self.new_wrappers);

        let readable = poll.wait(Some(self.next_sample))?;
        Ok(Ready {
            init: readable.any(&init),
            listener: readable.any(&listener),
            ranks: readable.each(&ranks).to_vec(),
            new_wrappers: readable.each(&new_wrappers).to_vec(),
        })
    }

    fn end_ranks(&mut self, mut has_ended: &[bool]) {
        for launch in self.launches.values_mut() {
            let (of_launch, rest) = has_ended.split_at(launch.running.len());
            launch.end_ranks(of_launch);
            has_ended = rest;
        }
    }

    fn accept(&mut self) {
        let has_room = self.ranks().count() + self.new_wrappers.len() < self.max_ranks;
        // Without room, the connection is accepted only to be closed.
        if let Ok(wrapper) = MessageSocket::accept(&self.listener)
            && has_room
        {
            self.new_wrappers.push(wrapper);
        }
    }

    fn read_introductions(&mut self, ready: &[bool]) {
        let wrappers = std::mem::take(&mut self.new_wrappers);
        for (wrapper, &is_ready) in wrappers.into_iter().zip(ready) {
            if is_ready {
                self.add_rank(wrapper);
            } else {
                self.new_wrappers.push(wrapper);
            }
        }
    }

    fn add_rank(&mut self, wrapper: MessageSocket) {
        let Ok((introduction, fds)) = wrapper.receive() else {
            // A failing rank connects and says nothing. It ends once the connection is closed.
            for launch in self.launches.values_mut() {
                launch.read_failing_ranks();
            }
            return;
        };
        let Some(record) = fds.into_iter().next() else {
            return;
        };

        let Introduction {
            launch: id,
            rank,
            program,
            folder,
        } = introduction;
        let launch = self
            .launches
            .entry(id)
            .or_insert_with(|| WatchedLaunch::new(id, program, folder));
        launch
            .running
            .push(WatchedRank::new(rank, wrapper, record.into()));
    }

    /// Moves the launches that are over to `finished`.
    fn finish_launches(&mut self, is_over: impl Fn(&WatchedLaunch) -> bool) {
        for (_, mut launch) in self.launches.extract_if(.., |_, launch| is_over(launch)) {
            launch.end_all_ranks();
            let records = launch.records(Detail::Everything);
            if records.ranks.is_empty() {
                continue;
            }

            if self.finished.len() == MAX_FINISHED_LAUNCHES {
                remove_shortest(&mut self.finished);
            }
            self.finished.push(records);
        }
    }

    fn sample(&mut self, now: Instant) {
        self.next_sample = now + SAMPLE_INTERVAL;
        for launch in self.launches.values_mut() {
            for rank in &mut launch.running {
                rank.sample(now);
            }
        }
    }

    /// Sends a report if one was asked for, if the periodic one is due, or if other ranks are still
    /// than before.
    fn report_if_due(&mut self, now: Instant) -> io::Result<()> {
        if now < self.throttled_until {
            return Ok(());
        }
        if let Some(round) = self.requested_round.take() {
            return self.send_report(Some(round), Detail::Records, now);
        }

        let still: Vec<u64> = self
            .ranks()
            .filter_map(|rank| rank.progress_if_still(now))
            .collect();
        if now < self.next_report && still == self.reported_still {
            return Ok(());
        }
        self.reported_still = still;
        self.next_report = now + REPORT_INTERVAL;
        self.send_report(None, Detail::Summary, now)
    }

    fn send_report(&mut self, round: Option<u64>, detail: Detail, now: Instant) -> io::Result<()> {
        let mut launches = Vec::new();
        for launch in self.launches.values_mut() {
            let records = launch.records(detail);
            if !records.ranks.is_empty() {
                launches.push(records);
            }
        }
        trim_to_one_message(&mut launches);

        let message = json_line(&FromInit::Swept(WatchReport { round, launches }));
        self.throttled_until =
            now + Duration::from_secs_f64(message.len() as f64 / MAX_BYTES_PER_S);
        self.init.stream.write_all(&message)
    }

    fn send_last_records(mut self) -> io::Result<()> {
        self.finish_launches(|_| true);
        trim_to_one_message(&mut self.finished);
        self.init.send(&FromInit::Watched(self.finished))
    }
}

fn remove_shortest(launches: &mut Vec<LaunchRecords>) {
    let duration_ns =
        |launch: &LaunchRecords| launch.ranks.iter().map(|rank| rank.elapsed_ns).max();
    let shortest = (0..launches.len()).min_by_key(|&index| duration_ns(&launches[index]));
    if let Some(index) = shortest {
        launches.remove(index);
    }
}

fn trim_to_one_message(launches: &mut Vec<LaunchRecords>) {
    let max_bytes = MAX_MESSAGE_BYTES - (1 << 20);
    trim_to_fit(launches, max_bytes, |launches| json_line(&launches).len());
}
