//! The first page: the form that starts a job, above the latest jobs.

use askama::Template;
use axum::extract::{Request, State};
use skep_api::{Problem, read_file, read_list, read_multipart, read_text};
use skep_engine::{Engine, Upload};
use skep_model::{Group, JobSpec, Mpi, NodeState, Queue, Reservation, words};
use skep_protocol::rest::{JobFilter, Plan};

use crate::pages::jobs::list::JobTable;
use crate::web::extract::Query;
use crate::web::forms::Typed;
use crate::web::page::{self, Complaint, Result, html, see};
use crate::web::session::{Posted, Visitor, malformed};

const RECENT_JOBS: u32 = 12;
/// The fields behind "When and where".
const TERMS: &[&str] = &[
    "queue",
    "reservation",
    "group",
    "labels",
    "hosts",
    "begin",
    "depend",
    "array",
    "exclusive",
    "hold",
    "requeue",
    "no_inherit",
];
/// The fields behind "More options".
const EXTRAS: &[&str] = &[
    "name", "mail", "threads", "memory", "stdin", "env", "folder", "main", "root", "program",
    "mpi", "build", "command", "repeats", "signal", "rebuild",
];

#[derive(Template)]
#[template(path = "jobs/home.html")]
struct HomePage<'a> {
    visitor: Visitor,
    typed: Typed,
    complaint: &'a Complaint,
    upload_limit: u64,
    nodes_up: u32,
    cores_up: u32,
    mpis: Vec<Mpi>,
    sends_mail: bool,
    /// Those that the visitor may use, as are the next two.
    queues: Vec<Queue>,
    reservations: Vec<Reservation>,
    groups: Vec<Group>,
    templates: Vec<skep_protocol::rest::Template>,
    table: JobTable,
}

async fn home_page(
    engine: &Engine,
    visitor: Visitor,
    typed: Typed,
    complaint: &Complaint,
) -> Result {
    let mut nodes = engine.cluster.nodes.list(&visitor.user);
    nodes.retain(|node| node.state == NodeState::Up);
    let name = &visitor.user.name;
    let mut groups = engine.cluster.setup.groups(&visitor.user);
    groups.retain(|group| group.members.contains(name));
    let queues = engine
        .cluster
        .setup
        .queues()
        .into_iter()
        .filter(|queue| queue.admits(name, &groups))
        .collect();
    let reservations = crate::pages::cluster::queue::coming_reservations(engine, &visitor)
        .into_iter()
        .map(|(terms, _)| terms)
        .filter(|terms| terms.admits(name, &groups))
        .collect();
    Ok(complaint.respond(&HomePage {
        queues,
        reservations,
        groups,
        templates: engine.jobs.templates.list(&visitor.user).await?,
        table: JobTable::load(
            engine,
            &visitor,
            JobFilter {
                limit: Some(RECENT_JOBS),
                ..JobFilter::default()
            },
        )
        .await?,
        visitor,
        typed,
        complaint,
        upload_limit: engine.settings.upload_limit(),
        sends_mail: engine.settings.mail.is_some(),
        mpis: Mpi::among(nodes.iter().map(|node| &node.toolchain.mpis[..])),
        nodes_up: nodes.len() as u32,
        cores_up: nodes.iter().map(|node| node.cores).sum(),
    }))
}

pub(crate) async fn home(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(mut typed): Query<Typed>,
) -> Result {
    // A link may choose what to run, but never brings a command of its own.
    typed
        .0
        .retain(|name, _| name == "template" || name == "folder");
    home_page(&engine, visitor, typed, &Complaint::default()).await
}

/// What was typed, and the submission that it stands for unless something is wrong with it.
async fn read_form(
    engine: &Engine,
    visitor: &Visitor,
    request: Request,
) -> Result<(Typed, skep_engine::Result<(JobSpec, Upload)>)> {
    let mut form = read_multipart(engine, request).await?;
    visitor.check_first_field(&mut form).await?;

    let mut typed = Typed::default();
    let mut upload = engine.content.uploads.begin(&visitor.user);
    let mut received = Ok(());
    let mut list = Vec::new();
    while let Some(field) = form.next_field().await.map_err(malformed)? {
        match field.name().unwrap_or_default().to_owned() {
            name if name == "manifest" => list = read_list(&mut upload, field).await?,
            name if name != "file" => drop(typed.0.insert(name, read_text(field).await?)),
            _ if received.is_ok() => received = read_file(&mut upload, field).await,
            // The fields after a refused file are still wanted, to show them again.
            _ => {}
        }
        if typed.0.len() > 64 {
            return Err(malformed("too many fields").into());
        }
    }
    if received.is_ok() && !list.is_empty() {
        received = upload.apply_list(list).await;
    }
    let spec = received.and_then(|()| typed.to_spec()).map(|mut spec| {
        // The order in which a browser gives files says nothing.
        spec.main = spec.main.or((upload.file_count() > 1).then(String::new));
        (spec, upload)
    });
    Ok((typed, spec))
}

#[derive(Template)]
#[template(path = "jobs/plan.html")]
struct PlanPart {
    plan: std::result::Result<Plan, Problem>,
    /// Its files were not sent, so only its size and its start are known.
    is_partial: bool,
}

pub(crate) async fn plan(
    State(engine): State<Engine>,
    visitor: Visitor,
    request: Request,
) -> Result {
    let (_, submission) = read_form(&engine, &visitor, request).await?;
    let plan = async {
        let (spec, upload) = submission?;
        engine
            .jobs
            .submission
            .plan(&visitor.user, spec, upload)
            .await
    };
    Ok(html(&PlanPart {
        plan: plan.await.map_err(page::problem),
        is_partial: false,
    }))
}

/// When a job of this size would start, whatever it runs.
pub(crate) async fn start(
    State(engine): State<Engine>,
    Posted(visitor, mut typed): Posted<Typed>,
) -> Result {
    typed.0.retain(|name, _| {
        TERMS.contains(&&**name)
            || [
                "ranks",
                "nodes",
                "threads",
                "time",
                "memory",
                "mpi",
                "time_zone",
                "scaling",
                "repeats",
            ]
            .contains(&&**name)
    });
    let plan = async {
        let spec = JobSpec {
            command: Some("true".into()),
            ..typed.to_spec()?
        };
        engine
            .jobs
            .submission
            .plan(
                &visitor.user,
                spec,
                engine.content.uploads.begin(&visitor.user),
            )
            .await
    };
    Ok(html(&PlanPart {
        plan: plan.await.map_err(page::problem),
        is_partial: true,
    }))
}

pub(crate) async fn submit(
    State(engine): State<Engine>,
    visitor: Visitor,
    request: Request,
) -> Result {
    let (typed, submission) = read_form(&engine, &visitor, request).await?;
    let submitted = async {
        let (spec, upload) = submission?;
        engine
            .jobs
            .submission
            .submit(&visitor.user, spec, upload, typed.given("once"))
            .await
    };
    match submitted.await {
        Ok(job) => Ok(see(&format!("/jobs/{}", job.id))),
        Err(error) => home_page(&engine, visitor, typed, &Complaint::about(error)).await,
    }
}

pub(crate) async fn run_example(
    State(engine): State<Engine>,
    Posted(visitor, _): Posted,
) -> Result {
    let mut upload = engine.content.uploads.begin(&visitor.user);
    upload
        .add(
            "hello.c",
            futures_util::stream::iter([Ok(crate::pages::editor::examples::HELLO.into())]),
        )
        .await?;
    let job = engine
        .jobs
        .submission
        .submit(
            &visitor.user,
            JobSpec {
                ranks: Some(2),
                ..JobSpec::default()
            },
            upload,
            None,
        )
        .await?;
    Ok(see(&format!("/jobs/{}", job.id)))
}
