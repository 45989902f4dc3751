//! The first page: the form that starts a job, above the latest jobs.

use std::collections::HashMap;

use askama::Template;
use axum::extract::{Request, State};
use skep_api::{Problem, read_file, read_multipart, read_text};
use skep_engine::{Engine, Error, Upload};
use skep_model::{JobSpec, Mpi, NodeState, parse_duration, parse_memory_mb, words};
use skep_protocol::rest::{JobFilter, Plan};

use crate::jobs::JobTable;
use crate::page::{self, Complaint, Result, html, see};
use crate::visitor::{Posted, Visitor, malformed};

const RECENT_JOBS: u32 = 12;
const EXAMPLE: &str = include_str!("../../examples/hello.c");
/// The fields behind "More options".
const EXTRAS: [&str; 12] =
    ["name", "threads", "memory", "stdin", "env", "folder", "main", "root", "program", "mpi", "build", "command"];

/// The form's fields exactly as they were typed, so that a refusal can show them again.
#[derive(Default, serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct Typed(HashMap<String, String>);

impl Typed {
    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn given(&self, name: &str) -> Option<&str> {
        Some(self.get(name).trim()).filter(|text| !text.is_empty())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn has_extras(&self) -> bool {
        EXTRAS.iter().any(|name| self.given(name).is_some())
    }

    fn number(&self, name: &str) -> skep_engine::Result<Option<u32>> {
        let parse =
            |text: &str| text.parse().map_err(|_| Error::invalid(format!("\"{text}\" is not a number of {name}.")));
        self.given(name).map(parse).transpose()
    }

    pub(crate) fn to_spec(&self) -> skep_engine::Result<JobSpec> {
        let text = |name| self.given(name).map(str::to_owned);
        let split = |words: &str| {
            shlex::split(words).ok_or_else(|| Error::invalid(format!("A quote is never closed in: {words}")))
        };
        let variable = |pair: String| match pair.split_once('=') {
            Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
            None => Err(Error::invalid(format!("Write the variable \"{pair}\" as NAME=VALUE."))),
        };
        Ok(JobSpec {
            name: text("name"),
            main: text("main"),
            root: text("root"),
            program: text("program"),
            folder: text("folder"),
            mpi: text("mpi"),
            env: self.given("env").map(|pairs| split(pairs)?.into_iter().map(variable).collect()).transpose()?,
            ranks: self.number("ranks")?,
            nodes: self.number("nodes")?,
            threads: self.number("threads")?,
            time_limit_s: self.given("time").map(parse_duration).transpose()?,
            memory_mb: self.given("memory").map(parse_memory_mb).transpose()?,
            args: self.given("args").map(split).transpose()?,
            stdin: text("stdin"),
            build: text("build"),
            command: text("command"),
            ..JobSpec::default()
        })
    }
}

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage<'a> {
    visitor: Visitor,
    typed: Typed,
    complaint: &'a Complaint,
    upload_limit: u64,
    nodes_up: u32,
    cores_up: u32,
    mpis: Vec<Mpi>,
    table: JobTable,
}

async fn home_page(engine: &Engine, visitor: Visitor, typed: Typed, complaint: &Complaint) -> Result {
    let mut nodes = engine.nodes(&visitor.user);
    nodes.retain(|node| node.state == NodeState::Up);
    Ok(complaint.respond(&HomePage {
        table: JobTable::load(engine, &visitor, JobFilter { limit: Some(RECENT_JOBS), ..JobFilter::default() }).await?,
        visitor,
        typed,
        complaint,
        upload_limit: engine.upload_limit(),
        mpis: Mpi::among(nodes.iter().map(|node| &node.toolchain.mpis[..])),
        nodes_up: nodes.len() as u32,
        cores_up: nodes.iter().map(|node| node.cores).sum(),
    }))
}

pub(crate) async fn home(State(engine): State<Engine>, visitor: Visitor) -> Result {
    home_page(&engine, visitor, Typed::default(), &Complaint::default()).await
}

/// What was typed, and the submission that it stands for unless something is wrong with it.
async fn read_form(
    engine: &Engine,
    visitor: &Visitor,
    request: Request,
) -> Result<(Typed, skep_engine::Result<(JobSpec, Upload)>)> {
    let mut form = read_multipart(engine, request).await?;
    // It comes first, so that nothing of a forged form is stored.
    let proof = form.next_field().await.map_err(malformed)?.filter(|field| field.name() == Some("csrf"));
    visitor.check_csrf(&match proof {
        Some(field) => read_text(field).await?,
        None => String::new(),
    })?;

    let (mut typed, mut upload, mut received) = (Typed::default(), engine.upload(&visitor.user), Ok(()));
    while let Some(field) = form.next_field().await.map_err(malformed)? {
        match field.name().unwrap_or_default().to_owned() {
            name if name != "file" => drop(typed.0.insert(name, read_text(field).await?)),
            _ if received.is_ok() => received = read_file(&mut upload, field).await,
            // The fields after a refused file are still wanted, to show them again.
            _ => {}
        }
        if typed.0.len() > 32 {
            return Err(malformed("too many fields").into());
        }
    }
    let spec = received.and_then(|()| typed.to_spec()).map(|mut spec| {
        // The order in which a browser gives files says nothing.
        spec.main = spec.main.or((upload.files() > 1).then(String::new));
        (spec, upload)
    });
    Ok((typed, spec))
}

#[derive(Template)]
#[template(path = "plan.html")]
struct PlanPart {
    plan: std::result::Result<Plan, Problem>,
}

pub(crate) async fn plan(State(engine): State<Engine>, visitor: Visitor, request: Request) -> Result {
    let (_, submission) = read_form(&engine, &visitor, request).await?;
    let plan = async {
        let (spec, upload) = submission?;
        Ok(engine.plan(&visitor.user, spec, upload).await?)
    };
    Ok(html(&PlanPart { plan: plan.await }))
}

pub(crate) async fn submit(State(engine): State<Engine>, visitor: Visitor, request: Request) -> Result {
    let (typed, submission) = read_form(&engine, &visitor, request).await?;
    let submitted = async {
        let (spec, upload) = submission?;
        engine.submit(&visitor.user, spec, upload, None).await
    };
    match submitted.await {
        Ok(job) => Ok(see(&format!("/jobs/{}", job.id))),
        Err(error) => home_page(&engine, visitor, typed, &Complaint::about(error)).await,
    }
}

pub(crate) async fn run_example(State(engine): State<Engine>, Posted(visitor, _): Posted) -> Result {
    let mut upload = engine.upload(&visitor.user);
    upload.add("hello.c", futures_util::stream::iter([Ok(EXAMPLE.into())])).await?;
    let job = engine.submit(&visitor.user, JobSpec { ranks: Some(2), ..JobSpec::default() }, upload, None).await?;
    Ok(see(&format!("/jobs/{}", job.id)))
}
