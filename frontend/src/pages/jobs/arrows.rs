//! Draws a run's first messages as arrows between the ranks' timelines.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use skep_model::{CallCost, JobId, Message, MessageEnd, Profile, words};

use super::profile::call_class;
use super::source::line_url;

const MAX_ARROWS: usize = 200;
const MAX_LANES: usize = 64;
/// In a job with up to this many ranks, even a rank without messages has a lane.
const ALWAYS_SHOWN_RANKS: usize = 8;
/// Up to this many arrows have room for the names of their lines.
const MAX_LABELS: usize = 16;

/// The drawing's measures are in pixels.
const LEFT: f64 = 110.0;
const RIGHT: f64 = 60.0;
const TOP: f64 = 30.0;
const BOTTOM: f64 = 44.0;
const USUAL_WIDTH: f64 = 1000.0;
const MIN_STEP_WIDTH: f64 = 16.0;
const MAX_STEP_WIDTH: f64 = 130.0;

/// What the distance along a lane stands for.
#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Spacing {
    #[default]
    Order,
    Time,
}

#[derive(Template)]
#[template(path = "jobs/arrows.html")]
pub(super) struct MessageDiagram {
    /// The launch's number, from 1.
    launch: usize,
    spacing: Spacing,
    message_count: u64,
    width: f64,
    height: f64,
    lanes: Vec<Lane>,
    bars: Vec<Bar>,
    ticks: Vec<Tick>,
    arrows: Vec<Arrow>,
}

struct Lane {
    rank: u32,
    y: f64,
}

/// The time that a rank spent in a call.
struct Bar {
    x: f64,
    y: f64,
    width: f64,
    class: &'static str,
}

struct Tick {
    x: f64,
    label: String,
}

struct Arrow {
    message: Message,
    path: String,
    sent: End,
    /// This is `None` if the message was never received.
    received: Option<End>,
    label: Option<String>,
}

/// The send or the receive of a message.
struct End {
    x: f64,
    y: f64,
    /// Words such as `MPI_Send at ring.c:23`.
    call: String,
    time: String,
    url: Option<String>,
}

/// Turns the events of a launch into points of the drawing.
struct Canvas<'a> {
    job: JobId,
    profile: &'a Profile,
    spacing: Spacing,
    lane_heights: BTreeMap<u32, f64>,
    /// The first and the last time, or step, that the drawing shows.
    first: u64,
    last: u64,
    /// The pixels for each nanosecond or step.
    scale: f64,
}

impl MessageDiagram {
    /// Returns `None` if the launch has no messages to draw.
    pub fn of(job: JobId, launch: usize, profile: &Profile, spacing: Spacing) -> Option<Self> {
        let (messages, ranks) = first_messages(profile);
        let canvas = Canvas::new(job, profile, spacing, messages, &ranks)?;
        let has_labels =
            spacing == Spacing::Order && messages.len() <= MAX_LABELS && canvas.scale >= 50.0;

        let mut diagram = Self {
            launch,
            spacing,
            message_count: profile.message_count(),
            width: USUAL_WIDTH.max(canvas.x(canvas.last) + RIGHT),
            height: canvas.lane_heights.values().next_back()? + BOTTOM,
            lanes: canvas
                .lane_heights
                .iter()
                .map(|(&rank, &y)| Lane { rank, y })
                .collect(),
            bars: Vec::new(),
            ticks: Vec::new(),
            arrows: messages
                .iter()
                .map(|message| canvas.arrow(message, has_labels))
                .collect(),
        };
        if spacing == Spacing::Time {
            diagram.bars = canvas.bars();
            diagram.ticks = canvas.ticks();
        }
        Some(diagram)
    }

    fn has_lost_messages(&self) -> bool {
        self.arrows.iter().any(|arrow| arrow.received.is_none())
    }
}

/// Returns as many messages as there is room for, and the ranks that need a lane.
fn first_messages(profile: &Profile) -> (&[Message], BTreeSet<u32>) {
    let mut ranks = BTreeSet::new();
    if profile.ranks.len() <= ALWAYS_SHOWN_RANKS {
        ranks.extend(profile.ranks.iter().map(|time| time.rank));
    }
    let mut count = 0;
    for message in profile.messages.iter().take(MAX_ARROWS) {
        let new_ranks = [message.from, message.to]
            .into_iter()
            .filter(|rank| !ranks.contains(rank))
            .count();
        if ranks.len() + new_ranks > MAX_LANES {
            break;
        }
        ranks.extend([message.from, message.to]);
        count += 1;
    }
    (&profile.messages[..count], ranks)
}

impl Spacing {
    fn position(self, end: MessageEnd) -> u64 {
        match self {
            Self::Order => end.step.into(),
            Self::Time => end.at_ns,
        }
    }
}

impl Arrow {
    fn title(&self) -> String {
        let Message {
            from,
            to,
            tag,
            bytes,
            ..
        } = self.message;
        let fate = match &self.received {
            Some(end) => format!("It was received by {} after {}.", end.call, end.time),
            None => "It was never received.".into(),
        };
        format!(
            "Rank {from} sent {} with tag {tag} to rank {to}, by {} after {}. {fate}",
            words::bytes(bytes),
            self.sent.call,
            self.sent.time
        )
    }
}

impl<'a> Canvas<'a> {
    fn new(
        job: JobId,
        profile: &'a Profile,
        spacing: Spacing,
        messages: &[Message],
        ranks: &BTreeSet<u32>,
    ) -> Option<Self> {
        let ends = messages
            .iter()
            .flat_map(|message| [Some(message.sent), message.received])
            .flatten();
        let positions = ends.map(|end| spacing.position(end));
        let first = positions.clone().min()?;
        let last = positions.max()?;

        let filling_scale = (USUAL_WIDTH - LEFT - RIGHT) / (last - first).max(1) as f64;
        let scale = match spacing {
            Spacing::Order => filling_scale.clamp(MIN_STEP_WIDTH, MAX_STEP_WIDTH),
            Spacing::Time => filling_scale,
        };
        let lane_height = if ranks.len() <= ALWAYS_SHOWN_RANKS {
            56.0
        } else {
            28.0
        };
        let lane_heights = ranks
            .iter()
            .zip(0..)
            .map(|(&rank, index)| (rank, TOP + lane_height * f64::from(index)))
            .collect();
        Some(Self {
            job,
            profile,
            spacing,
            lane_heights,
            first,
            last,
            scale,
        })
    }

    fn x(&self, position: u64) -> f64 {
        let offset = position.clamp(self.first, self.last) - self.first;
        (LEFT + offset as f64 * self.scale).round()
    }

    fn end(&self, rank: u32, end: MessageEnd) -> End {
        let call = self.profile.call(end.call);
        End {
            x: self.x(self.spacing.position(end)),
            y: self.lane_heights[&rank],
            call: call.map_or("MPI".into(), CallCost::label),
            time: words::nanoseconds(end.at_ns),
            url: call.and_then(|call| line_url(self.job, call.frame.as_ref()?)),
        }
    }

    fn arrow(&self, message: &Message, has_label: bool) -> Arrow {
        let sent = self.end(message.from, message.sent);
        let received = message.received.map(|end| self.end(message.to, end));
        let End { x, y, .. } = sent;
        let path = match &received {
            Some(end) if end.y == y => {
                format!("M{x} {y}Q{} {} {} {y}", x.midpoint(end.x), y + 36.0, end.x)
            }
            Some(end) => format!("M{x} {y}L{} {}", end.x, end.y),
            None => {
                // The arrow stops short of the lane that it never reached.
                let target_y = self.lane_heights[&message.to];
                format!(
                    "M{x} {y}L{} {}",
                    x + 36.0,
                    target_y - 14.0 * (target_y - y).signum()
                )
            }
        };
        let label = if has_label {
            self.profile
                .call(message.sent.call)
                .and_then(CallCost::place)
        } else {
            None
        };
        Arrow {
            message: *message,
            path,
            sent,
            received,
            label,
        }
    }

    /// Returns the calls that lie between the first message and the last.
    fn bars(&self) -> Vec<Bar> {
        let mut bars = Vec::new();
        for span in &self.profile.timeline {
            let rank_start_ns = self.profile.start_of(span.rank);
            let x = self.x(span.start_ns.saturating_add(rank_start_ns));
            let width = self.x(span.end_ns.saturating_add(rank_start_ns)) - x;
            // A span of many calls would hide the computing between them.
            let is_mostly_mpi = span.mpi_ns >= (span.end_ns - span.start_ns) / 2;
            if let Some(&y) = self.lane_heights.get(&span.rank)
                && width > 0.0
                && is_mostly_mpi
            {
                let call = self
                    .profile
                    .call(span.call)
                    .map_or("MPI", |cost| &cost.call);
                bars.push(Bar {
                    x,
                    y,
                    width,
                    class: call_class(call),
                });
            }
        }
        bars
    }

    /// The ticks count from the first message, since that may be long after `MPI_Init`.
    fn ticks(&self) -> Vec<Tick> {
        let offsets = (0..=4).map(|quarter| (self.last - self.first) / 4 * quarter);
        offsets
            .map(|offset| Tick {
                x: self.x(self.first + offset),
                label: if offset == 0 {
                    "first message".into()
                } else {
                    format!("+{}", words::nanoseconds(offset))
                },
            })
            .collect()
    }
}
