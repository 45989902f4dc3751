//! A small simulated MPI, which gives the exact records of a program for tests.

use std::collections::{BTreeMap, VecDeque};

use skep_model::{
    CallSite, Frame, LaunchRecords, MessageCount, MessageEvent, PeerTotals, RankRecords,
    RankSnapshot, RankState, SiteCost, SiteSamples,
};

pub const MS: u64 = 1_000_000;
const LATENCY_NS: u64 = 1000;
const BYTES_PER_NS: u64 = 2;
/// A larger send waits for its receive.
const MAX_BUFFERED_BYTES: u64 = 4096;
const MAX_EVENTS: usize = 512;

/// One statement of a program. Each kind of call has a line of its own in `solve.c`.
#[derive(Clone, Copy)]
pub enum Step {
    /// The rank computes for some nanoseconds at line 41.
    Work(u64),
    /// The rank computes at line 30.
    OtherWork(u64),
    /// The rank writes a file at line 35, without MPI.
    Write(u64),
    Send {
        to: u32,
        bytes: u64,
    },
    Receive {
        from: u32,
    },
    /// All ranks meet in a collective at line 88, which then takes `ns`.
    Meet {
        call: &'static str,
        bytes: u64,
        ns: u64,
    },
}

pub const BARRIER: Step = Step::Meet {
    call: "MPI_Barrier",
    bytes: 0,
    ns: LATENCY_NS,
};
pub const ALLREDUCE: Step = Step::Meet {
    call: "MPI_Allreduce",
    bytes: 8,
    ns: LATENCY_NS,
};
pub const BCAST: Step = Step::Meet {
    call: "MPI_Bcast",
    bytes: 8,
    ns: LATENCY_NS,
};

#[derive(Default)]
struct Process {
    steps: VecDeque<Step>,
    now_ns: u64,
    last_call_ns: u64,
    snapshot: RankSnapshot,
    /// The number of messages, by whether they were sent and by their peer.
    tallies: BTreeMap<(bool, u32), u64>,
}

#[derive(Default)]
struct Machine {
    processes: Vec<Process>,
    sites: Vec<CallSite>,
    /// The arrival times and the sizes of the buffered messages from one rank to another.
    wires: BTreeMap<(usize, usize), VecDeque<(u64, u64)>>,
}

/// Runs a program to its end. `program` gives the steps of a rank.
pub fn simulate(size: u32, program: impl Fn(u32) -> Vec<Step>) -> LaunchRecords {
    let mut machine = Machine::default();
    for rank in 0..size {
        let mut process = Process {
            steps: program(rank).into(),
            ..Process::default()
        };
        process.snapshot.rank = rank;
        machine.processes.push(process);
    }
    while machine
        .processes
        .iter()
        .any(|process| !process.steps.is_empty())
    {
        let moves = (0..size as usize)
            .filter(|&rank| machine.step(rank))
            .count();
        assert!(moves > 0, "the program has a deadlock");
    }

    let finalize = machine.site("MPI_Finalize", 99);
    let ranks = (0..size as usize)
        .map(|rank| machine.finish(rank, finalize))
        .collect();
    LaunchRecords {
        size,
        ranks,
        sites: machine.sites,
        ..LaunchRecords::default()
    }
}

impl Machine {
    fn site(&mut self, call: &str, line: u32) -> u32 {
        let frame = Frame {
            function: Some("main".into()),
            file: Some("solve.c".into()),
            line: Some(line),
            source: None,
        };
        let site = CallSite {
            call: call.into(),
            frame: Some(frame),
            library: None,
        };
        if !self.sites.contains(&site) {
            self.sites.push(site.clone());
        }
        self.sites.iter().position(|known| *known == site).unwrap() as u32
    }

    /// Returns false if the rank has to wait.
    fn step(&mut self, rank: usize) -> bool {
        let now_ns = self.processes[rank].now_ns;
        match self.processes[rank].steps.front().copied() {
            None => return false,
            Some(Step::Work(ns)) => self.compute(rank, "", 41, ns),
            Some(Step::OtherWork(ns)) => self.compute(rank, "", 30, ns),
            Some(Step::Write(ns)) => {
                self.processes[rank].snapshot.samples.file_io_ns += ns;
                self.compute(rank, "fwrite", 35, ns);
            }
            Some(Step::Send { to, bytes }) => return self.send(rank, to as usize, bytes),
            Some(Step::Receive { from }) => {
                let wire = self.wires.entry((from as usize, rank)).or_default();
                let Some((arrival_ns, bytes)) = wire.pop_front() else {
                    return false;
                };
                self.transfer(
                    rank,
                    false,
                    from,
                    bytes,
                    arrival_ns.max(now_ns + LATENCY_NS),
                );
            }
            Some(Step::Meet { call, bytes, ns }) => {
                let is_there =
                    |process: &Process| matches!(process.steps.front(), Some(Step::Meet { .. }));
                if !self.processes.iter().all(is_there) {
                    return false;
                }
                let last_ns = self
                    .processes
                    .iter()
                    .map(|process| process.now_ns)
                    .max()
                    .unwrap();
                let site = self.site(call, 88);
                for process in &mut self.processes {
                    process.call(site, bytes, last_ns + ns);
                }
            }
        }
        true
    }

    fn compute(&mut self, rank: usize, call: &str, line: u32, ns: u64) {
        let site = self.site(call, line);
        let process = &mut self.processes[rank];
        let samples = &mut process.snapshot.samples.sites;
        match samples.iter_mut().find(|sample| sample.site == site) {
            Some(sample) => sample.ns += ns,
            None => samples.push(SiteSamples { site, ns }),
        }
        process.now_ns += ns;
        process.steps.pop_front();
    }

    fn send(&mut self, rank: usize, to: usize, bytes: u64) -> bool {
        let mut start_ns = self.processes[rank].now_ns;
        if bytes > MAX_BUFFERED_BYTES {
            let receiver = &self.processes[to];
            let is_awaited = matches!(receiver.steps.front(), Some(&Step::Receive { from }) if from as usize == rank);
            if !is_awaited
                || self
                    .wires
                    .get(&(rank, to))
                    .is_some_and(|wire| !wire.is_empty())
            {
                return false;
            }
            start_ns = start_ns.max(receiver.now_ns);
        }
        let end_ns = start_ns + LATENCY_NS + bytes / BYTES_PER_NS;
        self.wires
            .entry((rank, to))
            .or_default()
            .push_back((end_ns, bytes));
        self.transfer(rank, true, to as u32, bytes, end_ns);
        true
    }

    fn transfer_site(&mut self, is_sent: bool) -> u32 {
        if is_sent {
            self.site("MPI_Send", 50)
        } else {
            self.site("MPI_Recv", 60)
        }
    }

    fn transfer(&mut self, rank: usize, is_sent: bool, peer: u32, bytes: u64, end_ns: u64) {
        let site = self.transfer_site(is_sent);
        let process = &mut self.processes[rank];
        let events = &mut process.snapshot.events;
        if events.len() < MAX_EVENTS {
            events.push(MessageEvent {
                is_sent,
                at_ns: if is_sent { process.now_ns } else { end_ns },
                site,
                sequence: events.len() as u64,
                peer,
                bytes,
                ..MessageEvent::default()
            });
        }
        *process.tallies.entry((is_sent, peer)).or_default() += 1;
        process.call(site, bytes, end_ns);
    }

    fn finish(&mut self, rank: usize, finalize: u32) -> RankSnapshot {
        let process = std::mem::take(&mut self.processes[rank]);
        let mut links: BTreeMap<u32, PeerTotals> = BTreeMap::new();
        let mut tallies = Vec::new();
        for ((is_sent, peer), count) in process.tallies {
            let link = links.entry(peer).or_insert(PeerTotals {
                peer,
                ..PeerTotals::default()
            });
            if is_sent {
                link.sent = count;
            } else {
                link.received = count;
            }
            tallies.push(MessageCount {
                is_sent,
                peer,
                count,
                site: self.transfer_site(is_sent),
                ..MessageCount::default()
            });
        }
        RankSnapshot {
            doing: RankState::Finished,
            site: Some(finalize),
            elapsed_ns: process.now_ns,
            links: links.into_values().collect(),
            records: Some(RankRecords {
                tallies: Some(tallies),
                ..RankRecords::default()
            }),
            ..process.snapshot
        }
    }
}

impl Process {
    /// Ends the present step, which is a call that returns at `end_ns`.
    fn call(&mut self, site: u32, bytes: u64, end_ns: u64) {
        let costs = &mut self.snapshot.costs;
        if !costs.iter().any(|cost| cost.site == site) {
            costs.push(SiteCost {
                site,
                ..SiteCost::default()
            });
        }
        let cost = costs.iter_mut().find(|cost| cost.site == site).unwrap();
        cost.calls += 1;
        cost.bytes += bytes;
        cost.ns += end_ns - self.now_ns;
        cost.before_ns += self.now_ns - self.last_call_ns;

        self.snapshot.mpi_ns += end_ns - self.now_ns;
        self.now_ns = end_ns;
        self.last_call_ns = end_ns;
        self.steps.pop_front();
    }
}
