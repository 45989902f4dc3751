//! Puts the remedies for the server's refusals in the terms of the command line.

use anyhow::anyhow;
use skep_client::Error;
use skep_model::Choices;

/// Adds advice to the refusal of a submission or an upload.
pub(crate) fn with_submission_advice(error: Error) -> anyhow::Error {
    let Error::Refused(problem) = &error else {
        return error.into();
    };
    if let Some(choices) = &problem.choices {
        anyhow!("{error}\n{}", choices_as_flags(choices))
    } else if problem.code == "too_large" {
        anyhow!("{error} A .skepignore file leaves files out of a folder.")
    } else {
        error.into()
    }
}

/// Lists the choices as flags, each on a line of its own.
pub(crate) fn choices_as_flags(choices: &Choices) -> String {
    let mut lines = Vec::new();
    for option in &choices.options {
        let value = shlex::try_quote(option).unwrap_or_default();
        lines.push(format!("    --{} {value}", choices.field));
    }
    lines.join("\n")
}

/// Suggests `--force` for a change that was refused because it affects jobs.
pub(crate) fn with_force_advice(error: Error) -> anyhow::Error {
    match error {
        Error::Refused(problem) if problem.code == "affects_jobs" => {
            // The detail already names the first job.
            let other_jobs: String = problem
                .affected
                .iter()
                .skip(1)
                .map(|job| format!("\n    {job}"))
                .collect();
            anyhow!(
                "{}{other_jobs}\nTo do it anyway, add --force.",
                problem.detail
            )
        }
        other => other.into(),
    }
}
