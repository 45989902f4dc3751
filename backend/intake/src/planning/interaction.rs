//! Decides how a job's owner talks to it while it runs.

use std::borrow::Cow;

use skep_model::terminal::DEFAULT_COMMAND;
use skep_model::{Interaction, JobSpec, Plan};

use super::non_blank;
use crate::error::{Result, refuse};

/// As a job's `stdin`, this stands for what its owner types.
pub(super) const TYPED: &str = "-";

/// A notebook's plan shows this as its command. The node adds the options.
const NOTEBOOK_COMMAND: &str = "jupyter lab";
const NOTEBOOK_NAME: &str = "notebook";

/// Gives a notebook its command and its name, and an interactive allocation without a command its
/// shell.
pub(super) fn with_default_command(spec: &JobSpec) -> Result<Cow<'_, JobSpec>> {
    if spec.notebook == Some(true) {
        check_notebook(spec)?;
        return Ok(Cow::Owned(JobSpec {
            command: Some(NOTEBOOK_COMMAND.into()),
            name: Some(non_blank(&spec.name).unwrap_or(NOTEBOOK_NAME).into()),
            ..spec.clone()
        }));
    }
    if spec.terminal != Some(true) || non_blank(&spec.command).is_some() {
        return Ok(Cow::Borrowed(spec));
    }
    Ok(Cow::Owned(JobSpec {
        command: Some(DEFAULT_COMMAND.into()),
        ..spec.clone()
    }))
}

/// Refuses the fields that say what to run, since a notebook would ignore them.
fn check_notebook(spec: &JobSpec) -> Result<()> {
    let fields = [
        ("terminal", spec.terminal == Some(true)),
        ("command", non_blank(&spec.command).is_some()),
        ("build", non_blank(&spec.build).is_some()),
        ("main", non_blank(&spec.main).is_some()),
        ("stdin", non_blank(&spec.stdin).is_some()),
        (
            "args",
            spec.args.as_ref().is_some_and(|args| !args.is_empty()),
        ),
    ];
    match fields.into_iter().find(|(_, is_given)| *is_given) {
        Some((field, _)) => refuse(format!(
            "A notebook runs JupyterLab, so it takes no \"{field}\". Leave that out."
        )),
        None => Ok(()),
    }
}

pub(super) fn choose(spec: &JobSpec, plan: &Plan) -> Result<Interaction> {
    if spec.notebook == Some(true) {
        if plan.job_group.is_some() {
            return refuse(
                "A notebook cannot be an array or a scaling study. Leave out one or the other.",
            );
        }
        return Ok(Interaction::Notebook);
    }
    if spec.terminal == Some(true) {
        if plan.job_group.is_some() {
            return refuse(
                "An array or a scaling study has no terminal. Leave out one or the other.",
            );
        }
        return Ok(Interaction::Terminal);
    }

    // The editor and "skep run" offer the keyboard to every job, so one that has no use for it is
    // not refused.
    let offers_keyboard = spec.interactive == Some(true) || spec.stdin.as_deref() == Some(TYPED);
    if offers_keyboard && plan.stdin.is_none() && plan.job_group.is_none() {
        Ok(Interaction::TypedInput)
    } else {
        Ok(Interaction::None)
    }
}
