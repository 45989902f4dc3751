//! The page of a terminal in a job.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use skep_api::Upgrade;
use skep_engine::{Engine, Error};
use skep_model::terminal::MAIN_SESSION;
use skep_model::{Action, Interaction, JobId, JobState, NodeName};
use skep_protocol::rest::Job;

use crate::pages::jobs::time_left::TimeLeft;
use crate::web::extract::{Path, Query, parse_job_id};
use crate::web::live::{Fragment, RenderOn, push};
use crate::web::page::{self, Result, html_with_inline_styles, url_with_query};
use crate::web::session::{FormTokens, Visitor};

#[derive(Clone, Deserialize)]
pub(super) struct TerminalChoice {
    /// The default is the job's first node.
    node: Option<NodeName>,
    /// Each further shell on a node has a number.
    shell: Option<u32>,
}

/// Everything on the page that changes, except for the terminal itself.
#[derive(Template)]
#[template(path = "terminal/job_heading.html")]
struct JobHeading {
    job: Job,
    choice: TerminalChoice,
    form_tokens: FormTokens,
}

impl JobHeading {
    async fn load(
        engine: &Engine,
        visitor: &Visitor,
        id: JobId,
        choice: TerminalChoice,
    ) -> Result<Self> {
        Ok(Self {
            job: engine.jobs.lookup.get(&visitor.user, id).await?,
            choice,
            form_tokens: visitor.form_tokens.clone(),
        })
    }

    fn may_enter(&self) -> bool {
        self.job.state == JobState::Running && self.job.actions.contains(&Action::Enter)
    }

    fn time_left(&self) -> Option<TimeLeft> {
        TimeLeft::of(&self.job, &self.form_tokens)
    }

    fn node(&self) -> Option<&NodeName> {
        self.choice.node.as_ref().or(self.job.nodes.first())
    }

    fn is_shown(&self, node: &NodeName) -> bool {
        self.node() == Some(node)
    }

    /// Returns whether the terminal is that of an allocation's command, with which the job ends.
    fn shows_command(&self) -> bool {
        self.job.interaction == Interaction::Terminal
            && self.choice.shell.is_none()
            && self.node() == self.job.nodes.first()
    }

    fn shell_number(&self) -> u32 {
        self.choice.shell.unwrap_or(1)
    }

    fn session(&self) -> String {
        if self.shows_command() {
            MAIN_SESSION.to_owned()
        } else {
            format!("page-{}", self.shell_number())
        }
    }

    fn next_shell_url(&self) -> String {
        let node = self.node().map_or("", NodeName::as_str);
        let next = self.shell_number().saturating_add(1).to_string();
        url_with_query(
            &format!("/jobs/{}/terminal", self.job.id),
            &[("node", node), ("shell", &next)],
        )
    }
}

#[derive(Template)]
#[template(path = "terminal/job.html")]
struct JobTerminalPage {
    visitor: Visitor,
    heading: JobHeading,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(choice): Query<TerminalChoice>,
) -> Result {
    let heading = JobHeading::load(&engine, &visitor, parse_job_id(&id)?, choice).await?;
    if let Some(node) = &heading.choice.node
        && !heading.job.nodes.contains(node)
    {
        return Err(Error::NotFound(format!("node {node} in this job")).into());
    }
    Ok(html_with_inline_styles(&JobTerminalPage {
        visitor,
        heading,
    }))
}

pub(super) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(choice): Query<TerminalChoice>,
    upgrade: Upgrade,
) -> Result {
    let id = engine
        .jobs
        .lookup
        .get(&visitor.user, parse_job_id(&id)?)
        .await?
        .id;
    let changes = engine.jobs.lookup.watch(id);
    let render = move || {
        let engine = engine.clone();
        let visitor = visitor.clone();
        let choice = choice.clone();
        async move {
            let heading = JobHeading::load(&engine, &visitor, id, choice).await.ok()?;
            let is_running = heading.job.state == JobState::Running;
            Some(Fragment::new(&heading).with_running_clock(is_running))
        }
    };
    Ok(push(upgrade, changes, RenderOn::NewValue, render))
}
