//! What the nodes have installed, and what the visitor may use and has used.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::State;
use skep_engine::Engine;
use skep_model::{JobState, Mount, Mpi, Queue, words};
use skep_protocol::rest::{Home, Node, ScheduleFilter, UsageFilter};

use crate::web::page::{self, Result, html};
use crate::web::session::Visitor;

#[derive(Template)]
#[template(path = "help/installed.html")]
struct InstalledPage {
    visitor: Visitor,
    /// Each with its kind, its name, and the nodes that have it.
    software: Vec<(&'static str, String, String)>,
    mounts: Vec<Mount>,
    queues: Vec<Queue>,
    limits: Vec<(&'static str, String)>,
    home: Home,
    core_hours: f64,
    running: usize,
    waiting: usize,
}

fn software(nodes: &[Node]) -> Vec<(&'static str, String, String)> {
    let default = Mpi::among(nodes.iter().map(|node| &node.toolchain.mpis[..]))
        .into_iter()
        .next()
        .map(|mpi| mpi.name);
    let mut holders: BTreeMap<_, Vec<&Node>> = BTreeMap::new();
    for node in nodes {
        let tools = &node.toolchain;
        let named = |mpi: &Mpi| {
            format!(
                "{}{}",
                mpi.name,
                if Some(&mpi.name) == default.as_ref() {
                    " (the default)"
                } else {
                    ""
                }
            )
        };
        let mpis = tools.mpis.iter().map(|mpi| (0, "MPI", named(mpi)));
        let pythons = tools
            .mpis
            .iter()
            .filter(|mpi| mpi.mpi4py)
            .map(|mpi| (4, "Python", format!("mpi4py for {}", mpi.name)));
        let compilers = [
            (1, "C", &tools.c),
            (2, "C++", &tools.cxx),
            (3, "Fortran", &tools.fortran),
        ];
        let compilers = compilers
            .into_iter()
            .filter_map(|(order, kind, version)| Some((order, kind, version.clone()?)));
        let machine = [
            (5, "System", node.system.clone()),
            (
                6,
                "Processor",
                format!("{} ({})", node.processor, tools.arch),
            ),
        ];
        mpis.chain(pythons)
            .chain(compilers)
            .chain(machine)
            .for_each(|thing| holders.entry(thing).or_default().push(node));
    }
    let row = |((_, kind, name), own): (_, Vec<&Node>)| match own.len() {
        all if all == nodes.len() => (kind, name, "all".into()),
        ..=4 => (kind, name, words::join(own.iter().map(|node| &node.name))),
        some => (kind, name, format!("{some} of {}", nodes.len())),
    };
    holders.into_iter().map(row).collect()
}

pub(crate) async fn show(State(engine): State<Engine>, visitor: Visitor) -> Result {
    let user = &visitor.user;
    let settings = &engine.settings;
    let mut nodes = engine.cluster.nodes.list(user);
    let mut groups = engine.cluster.setup.groups(user);
    let mut queues = engine.cluster.setup.queues();
    nodes.retain(|node| !node.revoked && node.cores > 0);
    groups.retain(|group| group.members.contains(&user.name));
    queues.retain(|queue| queue.admits(&user.name, &groups));
    let usage = engine
        .cluster
        .usage
        .report(
            user,
            &UsageFilter {
                user: Some(user.name.to_string()),
                ..Default::default()
            },
        )
        .await?;
    let own = ScheduleFilter {
        owner: Some(user.name.to_string()),
        limit: Some(1000),
        ..Default::default()
    };
    let jobs = engine.cluster.schedule.list(user, &own)?.items;
    let running = jobs
        .iter()
        .filter(|job| job.state == JobState::Running)
        .count();
    let size = |mebibytes: std::num::NonZeroU32| words::mebibytes(mebibytes.get().into());
    let limits = vec![
        (
            "An upload",
            format!(
                "{}, and {} files",
                size(settings.upload_limit_mb),
                settings.file_limit
            ),
        ),
        (
            "A build",
            format!(
                "{} and {} of memory",
                words::seconds(settings.build_time_limit_s.get()),
                size(settings.build_memory_mb)
            ),
        ),
        ("A job's output", size(settings.output_limit_mb)),
        (
            "A job's results",
            format!("{} from each node", size(settings.result_limit_mb)),
        ),
        ("An array", words::count(settings.array_limit.get(), "job")),
        (
            "Jobs' files are kept",
            settings
                .job_file_retention
                .map_or("until you delete them".into(), |time| {
                    format!("for {}", words::seconds(time))
                }),
        ),
    ];
    Ok(html(&InstalledPage {
        software: software(&nodes),
        mounts: settings.mounts.clone(),
        home: engine.homes.summary(user).await?,
        core_hours: usage
            .items
            .iter()
            .fold(0.0, |sum, row| sum + row.core_hours),
        waiting: jobs.len() - running,
        running,
        queues,
        limits,
        visitor,
    }))
}
