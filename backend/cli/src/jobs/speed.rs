//! Says why a job was slow, and what to try.

use skep_client::Client;
use skep_model::words::percent;
use skep_model::{Advice, Profile};
use skep_protocol::rest::Job;

/// Returns the advice on a job's longest launch. The outcome makes sense without it, so a failure to
/// fetch it is not an error.
pub(super) async fn fetch(client: &Client, job: &Job) -> Vec<Advice> {
    if !job.state.is_final() || job.started_at.is_none() || job.array.is_some() {
        return Vec::new();
    }
    let Ok(mut profiles) = client.profiles(job.id).await else {
        return Vec::new();
    };
    match Profile::longest_of(&profiles.launches) {
        Some(index) => profiles.launches.swap_remove(index).advice,
        None => Vec::new(),
    }
}

/// Returns a line for each cause, followed by indented ones with its source and what to try.
pub(super) fn describe(advice: &[Advice]) -> Vec<String> {
    let mut lines = Vec::new();
    for item in advice {
        lines.push(format!(
            "{} (cost {}). {}",
            item.cause.title(),
            percent(item.share),
            item.message
        ));
        for frame in &item.lines {
            if let Some(place) = frame.place()
                && let Some(source) = &frame.source
            {
                lines.push(format!("    {place}: {source}"));
            }
        }
        lines.push(format!("    {}", item.remedy));
    }
    lines
}

/// Prints the advice on standard error.
pub(super) fn report(advice: &[Advice]) {
    for line in describe(advice) {
        let prefix = if line.starts_with(' ') { "" } else { "skep: " };
        eprintln!("{prefix}{line}");
    }
}
