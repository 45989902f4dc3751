//! Writes timelines in the Trace Event Format, which Perfetto and Chrome open. A launch is a
//! process there, and a rank is a thread.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use skep_model::{CallCost, Message, MessageEnd, Profile, RankTime, Span};

pub fn trace(profiles: &[Profile]) -> Value {
    let mut events = Vec::new();
    for (pid, profile) in (1..).zip(profiles) {
        events.push(json!({
            "ph": "M",
            "name": "process_name",
            "pid": pid,
            "args": {"name": profile.program},
        }));

        let ranks_with_spans: BTreeSet<u32> =
            profile.timeline.iter().map(|span| span.rank).collect();
        for RankTime { rank, node, .. } in &profile.ranks {
            if ranks_with_spans.contains(rank) {
                events.push(json!({
                    "ph": "M",
                    "name": "thread_name",
                    "pid": pid,
                    "tid": thread_id(pid, *rank),
                    "args": {"name": format!("Rank {rank} on {node}")},
                }));
            }
        }

        for span in &profile.timeline {
            events.push(span_event(pid, profile, span));
        }
        for (index, message) in profile.messages.iter().enumerate() {
            events.extend(message_events(pid, index, profile, message));
        }
    }
    json!({"traceEvents": events, "displayTimeUnit": "ns"})
}

fn span_event(pid: u32, profile: &Profile, span: &Span) -> Value {
    let cost = profile.call(span.call);
    let call = cost.map_or("MPI", |cost| &cost.call);
    let name = if span.count == 1 {
        call.to_owned()
    } else {
        format!("{call} and others")
    };

    json!({
        "ph": "X",
        "cat": "mpi",
        "name": name,
        "pid": pid,
        "tid": thread_id(pid, span.rank),
        "ts": microseconds(span.start_ns.saturating_add(profile.start_of(span.rank))),
        "dur": microseconds(span.end_ns - span.start_ns),
        "args": {
            "rank": span.rank,
            "line": cost.and_then(CallCost::place),
            "calls": span.count,
            "us_in_mpi": microseconds(span.mpi_ns),
        },
    })
}

/// Returns the two ends of a flow, which a viewer draws as an arrow between the spans around them.
/// A message that was never received is an instant.
fn message_events(pid: u32, index: usize, profile: &Profile, message: &Message) -> Vec<Value> {
    let event = |phase: &str, name: &str, rank: u32, end: MessageEnd| {
        json!({
            "ph": phase,
            "bp": "e",
            "cat": "message",
            "name": name,
            "id": pid as usize * 100_000 + index,
            "pid": pid,
            "tid": thread_id(pid, rank),
            "ts": microseconds(end.at_ns),
            "args": {
                "to": message.to,
                "tag": message.tag,
                "bytes": message.bytes,
                "line": profile.call(end.call).and_then(CallCost::place),
            },
        })
    };
    match message.received {
        Some(received) => vec![
            event("s", "Message", message.from, message.sent),
            event("f", "Message", message.to, received),
        ],
        None => vec![event("i", "Never received", message.from, message.sent)],
    }
}

/// Perfetto takes thread 0 for the kernel's, and wants no id twice.
fn thread_id(pid: u32, rank: u32) -> u32 {
    pid * 100_000 + rank
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1000.0
}
