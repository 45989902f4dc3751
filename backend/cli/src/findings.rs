//! A job's findings, as they follow its outcome.

use skep_client::Client;
use skep_model::{Finding, JobState};
use skep_protocol::rest::Job;

fn lines(finding: &Finding) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(stack) = finding.stack() {
        lines.extend(stack.call.as_ref().map(|call| format!("in {call}")));
        for frame in &stack.frames {
            let words = [
                frame.function.as_ref().map(|name| format!("in {name}")),
                frame.place().map(|place| format!("at {place}")),
            ];
            lines.push(words.into_iter().flatten().collect::<Vec<_>>().join(" "));
            lines.extend(frame.source.as_ref().map(|source| format!("    {source}")));
        }
    }
    lines.extend(finding.company());
    lines
}

/// The outcome has been said and stands without them, so a failure to fetch them is no error.
pub(crate) async fn of(client: &Client, job: &Job) -> Vec<String> {
    if job.state != JobState::Failed {
        return Vec::new();
    }
    client.diagnosis(job.id).await.iter().flat_map(|diagnosis| &diagnosis.findings).flat_map(lines).collect()
}
