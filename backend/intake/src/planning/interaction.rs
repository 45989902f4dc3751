//! Decides how a job's owner talks to it while it runs.

use std::borrow::Cow;

use skep_model::terminal::DEFAULT_COMMAND;
use skep_model::{Interaction, JobSpec, Plan};

use super::non_blank;
use crate::error::{Result, refuse};

/// As a job's `stdin`, this stands for what its owner types.
pub(super) const TYPED: &str = "-";

/// Gives an interactive allocation without a command its shell.
pub(super) fn with_default_command(spec: &JobSpec) -> Cow<'_, JobSpec> {
    if spec.terminal != Some(true) || non_blank(&spec.command).is_some() {
        return Cow::Borrowed(spec);
    }
    Cow::Owned(JobSpec {
        command: Some(DEFAULT_COMMAND.into()),
        ..spec.clone()
    })
}

pub(super) fn choose(spec: &JobSpec, plan: &Plan) -> Result<Interaction> {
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
