//! A job's findings, as they follow its outcome.

use skep_client::Client;
use skep_model::{Finding, FindingKind, Frame, JobState};
use skep_protocol::rest::Job;

fn with_source(heading: String, frame: &Frame) -> impl Iterator<Item = String> {
    [heading]
        .into_iter()
        .chain(frame.source.as_ref().map(|source| format!("    {source}")))
}

/// Where it was, with the source lines.
fn places(finding: &Finding) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(stack) = finding.stack() {
        lines.extend(stack.call.as_ref().map(|call| format!("in {call}")));
        for frame in &stack.frames {
            let words = [
                frame.function.as_ref().map(|name| format!("in {name}")),
                frame.place().map(|place| format!("at {place}")),
            ];
            lines.extend(with_source(
                words.into_iter().flatten().collect::<Vec<_>>().join(" "),
                frame,
            ));
        }
    }
    for (ranks, frame) in finding.frames() {
        lines.extend(with_source(
            format!("{ranks} at {}", frame.place().unwrap_or_default()),
            frame,
        ));
    }
    lines.extend(finding.other_ranks_sentence());
    lines
}

/// The outcome has been said and stands without them, so a failure to fetch them is no error.
pub(crate) async fn of(client: &Client, job: &Job) -> Vec<Finding> {
    if job.started_at.is_none() || job.array.is_some() {
        return Vec::new();
    }
    client
        .diagnosis(job.id)
        .await
        .map(|diagnosis| diagnosis.findings)
        .unwrap_or_default()
}

/// Without a message that is the job's outcome.
pub(crate) fn lines(job: &Job, findings: &[Finding]) -> Vec<String> {
    let told = |finding: &Finding| {
        let message = Some(finding.message.clone()).filter(|_| !job.has_ended_with(finding));
        message.into_iter().chain(
            places(finding)
                .into_iter()
                .map(|line| format!("    {line}")),
        )
    };
    findings.iter().flat_map(told).collect()
}

pub(crate) fn say(job: &Job, findings: &[Finding]) {
    for line in lines(job, findings) {
        eprintln!(
            "{}{line}",
            if line.starts_with(' ') { "" } else { "skep: " }
        );
    }
}

/// Says once for each stall that the job has stalled. It never returns.
pub(crate) async fn tell_of_stalls(client: &Client, job: &Job) -> ! {
    let mut was_stalled = false;
    loop {
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        let Ok(mut diagnosis) = client.diagnosis(job.id).await else {
            continue;
        };
        diagnosis
            .findings
            .retain(|finding| finding.kind == FindingKind::NoProgress);
        let is_running = async || {
            client
                .job(job.id, 0)
                .await
                .is_ok_and(|job| job.state == JobState::Running)
        };
        if !was_stalled && !diagnosis.findings.is_empty() && is_running().await {
            say(job, &diagnosis.findings);
        }
        was_stalled = !diagnosis.findings.is_empty();
    }
}
