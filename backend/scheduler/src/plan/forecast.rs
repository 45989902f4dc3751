//! Rough starts for jobs that have no booking: the work ahead of them, over the cores or the
//! cards that do it.

use skep_model::Timestamp;

use crate::priority::Turn;
use crate::timeline::Timeline;
use crate::{ClusterView, Snapshot};

/// Adds some seconds to a time. The result is rounded up to a whole minute, so that it does not look
/// different at every pass.
pub(super) fn roughly_after(time: Timestamp, seconds: f64) -> Timestamp {
    const MINUTE_MS: i64 = 60_000;
    // A century is as good as for ever, and still has a date.
    const CENTURY_S: f64 = 3.2e9;

    let millis = time.millis() + (seconds.min(CENTURY_S) * 1000.0) as i64;
    Timestamp::from_millis((millis + MINUTE_MS - 1) / MINUTE_MS * MINUTE_MS)
}

pub(super) struct Forecast {
    now: Timestamp,
    /// One core-second of work in one queue keeps another queue's nodes busy for this many seconds.
    delays: Vec<Vec<f64>>,
    /// These are the seconds for which the work so far keeps each queue's nodes busy.
    busy_s: Vec<f64>,
    /// These are the times at which each queue's latest booking starts.
    latest_booking: Vec<Timestamp>,
    /// Jobs with cards are taken to wait in one line, for all the cards of the cluster.
    cards: CardLine,
}

struct CardLine {
    count: u32,
    work: f64,
    latest_booking: Timestamp,
}

impl Forecast {
    pub fn new(snapshot: &Snapshot, timeline: &Timeline) -> Self {
        let cluster = snapshot.cluster;
        let queue_count = cluster.queues.len();
        let bookable = cluster.nodes.iter().filter(|node| node.is_bookable());
        let mut forecast = Self {
            cards: CardLine {
                count: bookable.map(|node| node.cards.len() as u32).sum(),
                work: 0.0,
                latest_booking: snapshot.now,
            },
            now: snapshot.now,
            delays: delays_between_queues(cluster),
            busy_s: vec![0.0; queue_count],
            latest_booking: vec![snapshot.now; queue_count],
        };
        for job in snapshot.running {
            let queue = cluster.queue_index(&job.claim.needs.queue);
            forecast.add_work(queue, timeline.remaining_work(job));
            if forecast.cards.count > 0 {
                forecast.cards.work += timeline.remaining_gpu_work(job);
            }
        }
        forecast
    }

    /// Adds this part of the work of a turn's jobs.
    pub fn add_turn(&mut self, queue: usize, turn: &Turn, part: f64) {
        self.add_work(queue, turn.work() * part);
        self.cards.work += turn.gpu_work() * part;
    }

    fn add_work(&mut self, queue: usize, core_s: f64) {
        for (busy_s, delay) in self.busy_s.iter_mut().zip(&self.delays[queue]) {
            *busy_s += core_s * delay;
        }
    }

    pub fn note_booking(&mut self, queue: usize, turn: &Turn, start: Timestamp) {
        let latest = if turn.request.gpus > 0 {
            &mut self.cards.latest_booking
        } else {
            &mut self.latest_booking[queue]
        };
        *latest = start.max(*latest);
    }

    /// Returns about when the turn's job will start, if it is the queue's next.
    pub fn next_start(&self, queue: usize, turn: &Turn) -> Timestamp {
        let by_cores = roughly_after(self.now, self.busy_s[queue]).max(self.latest_booking[queue]);
        if turn.request.gpus == 0 {
            return by_cores;
        }
        let by_cards = roughly_after(
            self.now,
            self.cards.work / f64::from(self.cards.count.max(1)),
        );
        by_cores.max(by_cards).max(self.cards.latest_booking)
    }
}

/// A queue's work is taken to spread evenly over its cores. So it delays another queue by the part
/// that falls on the cores they share, divided by all the cores of that other queue.
fn delays_between_queues(cluster: &ClusterView) -> Vec<Vec<f64>> {
    let queues = || 0..cluster.queues.len();

    let mut shared_cores = vec![vec![0.0; queues().len()]; queues().len()];
    let mut node_queues = Vec::new();
    for node in cluster.nodes.iter().filter(|node| node.is_bookable()) {
        node_queues.clear();
        node_queues.extend(queues().filter(|&queue| node.is_among(&cluster.queues[queue].nodes)));
        for &one in &node_queues {
            for &other in &node_queues {
                shared_cores[one][other] += f64::from(node.resources.cores);
            }
        }
    }

    let cores = |queue: usize| shared_cores[queue][queue];
    let delay =
        |one: usize, other: usize| shared_cores[one][other] / (cores(one) * cores(other)).max(1.0);
    queues()
        .map(|one| queues().map(|other| delay(one, other)).collect())
        .collect()
}
