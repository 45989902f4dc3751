//! The requests of the commands that run inside a job or a shell.
//!
//! They come through the task's worker, and carry no token. They reach only the routes about jobs
//! and files, those that describe the cluster, and those with which a student works on an
//! assignment. So a job cannot make a token that outlives it, or change a course or a grade.

use axum::extract::{Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use skep_engine::{Engine, Error};
use skep_model::{NodeName, TaskId, User};

use crate::http::problem::Result;

/// A task may use these collections with any method.
const CHANGEABLE: [&str; 4] = ["jobs", "plans", "uploads", "home"];
/// A task may only read these.
const READABLE: [&str; 17] = [
    "me",
    "job-records",
    "nodes",
    "queues",
    "groups",
    "reservations",
    "schedule",
    "timeline",
    "overview",
    "notice",
    "storage",
    "templates",
    "usage",
    "usage.csv",
    "courses",
    "due",
    "hand-ins",
];

/// The task from whose sandbox a request has come.
#[derive(Clone)]
pub(crate) struct CallingTask {
    pub node: NodeName,
    pub task: TaskId,
}

/// The user as whom such a request acts.
#[derive(Clone)]
pub(crate) struct TaskActor(pub User);

/// The id of the shell from which a request has come.
#[derive(Clone, Copy)]
pub(crate) struct CallingShell(pub i64);

fn is_open_to_tasks(method: &Method, path: &str) -> bool {
    let Some(route) = path.strip_prefix("/api/v1/") else {
        return false;
    };
    let parts: Vec<&str> = route.split('/').collect();
    let is_coursework = matches!(
        parts[..],
        ["courses", _, "assignments", _, "start" | "hand-ins"]
            | ["courses", _, "quizzes", _, "attempts", ..]
    );
    is_coursework
        || CHANGEABLE.contains(&parts[0])
        || (method.is_safe() && READABLE.contains(&parts[0]))
}

/// Finds the actor of a request from a task, anew each time, and lets all other requests pass.
pub(crate) async fn identify_task(
    State(engine): State<Engine>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    if let Some(CallingTask { node, task }) = request.extensions_mut().remove() {
        if !is_open_to_tasks(request.method(), request.uri().path()) {
            let refusal =
                "A job or a shell cannot do this. Use the portal, or skep on your own machine.";
            return Err(Error::Forbidden(refusal).into());
        }
        let actor = engine.task_services.owners.actor_of(&node, task).await?;
        request.extensions_mut().insert(TaskActor(actor));
        if let Some(shell) = task.shell() {
            request.extensions_mut().insert(CallingShell(shell));
        }
    }
    Ok(next.run(request).await)
}
