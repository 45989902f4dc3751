//! Shows what the nodes have installed, and what the visitor may use and has used.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Settings};
use skep_model::{JobState, Mount, Mpi, Queue, words};
use skep_protocol::rest::{Home, Node, ScheduleFilter, UsageFilter};

use crate::web::page::{self, Result, html};
use crate::web::session::Visitor;

const MAX_NODES_NAMED: usize = 4;
const MAX_JOBS_COUNTED: u32 = 1000;

#[derive(Template)]
#[template(path = "help/installed.html")]
struct InstalledPage {
    visitor: Visitor,
    software: Vec<SoftwareRow>,
    mounts: Vec<Mount>,
    queues: Vec<Queue>,
    limits: Vec<Limit>,
    home: Home,
    core_hours: f64,
    running: usize,
    waiting: usize,
}

/// The table lists the kinds in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum SoftwareKind {
    #[strum(to_string = "MPI")]
    Mpi,
    C,
    #[strum(to_string = "C++")]
    Cxx,
    Fortran,
    #[strum(to_string = "CUDA")]
    Cuda,
    Python,
    System,
    Processor,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Software {
    kind: SoftwareKind,
    name: String,
}

struct SoftwareRow {
    software: Software,
    /// A phrase that says which nodes have it.
    nodes: String,
}

fn software_on(node: &Node, default_mpi: Option<&str>) -> Vec<Software> {
    let toolchain = &node.toolchain;
    let mut installed = Vec::new();
    let mut add = |kind, name| installed.push(Software { kind, name });

    for mpi in &toolchain.mpis {
        let is_default = default_mpi == Some(mpi.name.as_str());
        let remark = if is_default { " (the default)" } else { "" };
        add(SoftwareKind::Mpi, format!("{}{remark}", mpi.name));
        if mpi.mpi4py {
            add(SoftwareKind::Python, format!("mpi4py for {}", mpi.name));
        }
    }

    let compilers = [
        (SoftwareKind::C, &toolchain.c),
        (SoftwareKind::Cxx, &toolchain.cxx),
        (SoftwareKind::Fortran, &toolchain.fortran),
        (SoftwareKind::Cuda, &toolchain.cuda),
    ];
    for (kind, version) in compilers {
        if let Some(version) = version {
            add(kind, version.clone());
        }
    }

    add(SoftwareKind::System, node.system.clone());
    add(
        SoftwareKind::Processor,
        format!("{} ({})", node.processor, toolchain.arch),
    );
    installed
}

fn software_rows(nodes: &[Node]) -> Vec<SoftwareRow> {
    let mpis = Mpi::among(nodes.iter().map(|node| &node.toolchain.mpis[..]));
    let default_mpi = mpis.first().map(|mpi| mpi.name.as_str());

    let mut nodes_by_software: BTreeMap<Software, Vec<&Node>> = BTreeMap::new();
    for node in nodes {
        for software in software_on(node, default_mpi) {
            nodes_by_software.entry(software).or_default().push(node);
        }
    }

    let describe = |holders: &[&Node]| match holders.len() {
        count if count == nodes.len() => "all".into(),
        ..=MAX_NODES_NAMED => words::join(holders.iter().map(|node| &node.name)),
        count => format!("{count} of {}", nodes.len()),
    };
    nodes_by_software
        .into_iter()
        .map(|(software, holders)| SoftwareRow {
            software,
            nodes: describe(&holders),
        })
        .collect()
}

struct Limit {
    subject: &'static str,
    value: String,
}

fn limits(settings: &Settings) -> Vec<Limit> {
    let size = |size_mb: NonZeroU32| words::mebibytes(size_mb.get().into());
    let upload = format!(
        "{}, and {} files",
        size(settings.upload_limit_mb),
        settings.file_limit
    );
    let build = format!(
        "{} and {} of memory",
        words::seconds(settings.build_time_limit_s.get()),
        size(settings.build_memory_mb)
    );
    let results = format!("{} from each node", size(settings.result_limit_mb));
    let retention = match settings.job_file_retention {
        Some(seconds) => format!("for {}", words::seconds(seconds)),
        None => "until you delete them".into(),
    };

    let limit = |subject, value| Limit { subject, value };
    vec![
        limit("An upload", upload),
        limit("A build", build),
        limit("A job's output", size(settings.output_limit_mb)),
        limit("A job's results", results),
        limit("An array", words::count(settings.array_limit.get(), "job")),
        limit("Jobs' files are kept", retention),
    ]
}

pub(super) async fn show(State(engine): State<Engine>, visitor: Visitor) -> Result {
    let user = &visitor.user;
    let mut nodes = engine.cluster.nodes.list(user);
    nodes.retain(|node| !node.revoked && node.cores > 0);

    let mut groups = engine.cluster.setup.groups(user);
    groups.retain(|group| group.members.contains(&user.name));
    let mut queues = engine.cluster.setup.queues();
    queues.retain(|queue| queue.admits(&user.name, &groups));

    let own_usage = UsageFilter {
        user: Some(user.name.to_string()),
        ..Default::default()
    };
    let usage = engine.cluster.usage.report(user, &own_usage).await?;
    // A sum of no floats would be -0, which shows its sign.
    let core_hours = usage
        .items
        .iter()
        .fold(0.0, |sum, row| sum + row.core_hours);

    let own_jobs = ScheduleFilter {
        owner: Some(user.name.to_string()),
        limit: Some(MAX_JOBS_COUNTED),
        ..Default::default()
    };
    let jobs = engine.cluster.schedule.list(user, &own_jobs)?.items;
    let running = jobs
        .iter()
        .filter(|job| job.state == JobState::Running)
        .count();

    Ok(html(&InstalledPage {
        software: software_rows(&nodes),
        mounts: engine.settings.mounts.clone(),
        limits: limits(&engine.settings),
        home: engine.homes.summary(user, "").await?,
        waiting: jobs.len() - running,
        core_hours,
        running,
        queues,
        visitor,
    }))
}
