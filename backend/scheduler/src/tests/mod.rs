mod examples;
mod properties;

use skep_model::{Mpi, Name, NodeRequirements, Queue, Reservation, Resources, Shape, Timestamp};

use crate::simulate::Arrival;
use crate::*;

fn at(seconds: u32) -> Timestamp {
    Timestamp::from_millis(0).plus_seconds(seconds)
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// Nodes `bee0`, `bee1`… with 1000 MiB a core, and the queue `batch`.
fn site(cores: &[u32]) -> ClusterView {
    let node = |(at, &cores): (usize, &u32)| Node {
        name: format!("bee{at}").parse().unwrap(),
        resources: Resources {
            cores,
            memory_mb: u64::from(cores) * 1000,
        },
        arch: "x86_64".into(),
        mpis: vec![Mpi {
            name: "openmpi/4".into(),
            prefix: None,
            mpi4py: false,
        }],
        labels: Vec::new(),
        is_up: true,
        is_away: false,
        sharing: skep_model::FolderSharing::MOUNTING,
    };
    ClusterView {
        nodes: cores.iter().enumerate().map(node).collect(),
        queues: vec![Queue::open(name("batch"))],
        ..ClusterView::default()
    }
}

fn needs() -> NodeRequirements {
    NodeRequirements {
        mpi: "openmpi/4".into(),
        ..NodeRequirements::of(name("batch"))
    }
}

fn claim_with(user: &str, group: Option<&str>, needs: NodeRequirements) -> &'static Claim {
    Box::leak(
        Claim {
            user: user.parse().unwrap(),
            group: group.map(name),
            needs,
        }
        .into(),
    )
}

fn claim(user: &str) -> &'static Claim {
    claim_with(user, None, needs())
}

fn ranks(ranks: u32, time_limit_s: u32) -> Request {
    Request {
        node_memory_mb: None,
        ranks,
        nodes: None,
        threads: 1,
        memory_mb: None,
        time_limit_s,
        exclusive: false,
    }
}

fn reserved(
    label: &str,
    nodes: &[&str],
    users: &[&str],
    windows: &[(u32, u32)],
) -> ScheduledReservation {
    let terms = Reservation {
        name: name(label),
        nodes: nodes.iter().map(|node| name(node)).collect(),
        start: at(windows[0].0),
        end: at(windows[0].1),
        weekly: windows.len() > 1,
        until: None,
        time_zone: None,
        users: users.iter().map(|user| user.parse().unwrap()).collect(),
        groups: Vec::new(),
    };
    ScheduledReservation {
        terms,
        windows: windows
            .iter()
            .map(|&(start, end)| at(start)..at(end))
            .collect(),
    }
}

fn shape_of(site: &ClusterView, claim: &Claim, request: Request) -> Result<Shape, NeverFits> {
    choose_shape(site, claim, &request, None, at(0))
}

/// A job that uses its whole time limit.
fn arrival(
    site: &ClusterView,
    second: u32,
    claim: &'static Claim,
    request: Request,
) -> Arrival<'static> {
    Arrival {
        at: at(second),
        claim,
        request,
        shape: shape_of(site, claim, request).unwrap(),
        run_s: request.time_limit_s,
    }
}
