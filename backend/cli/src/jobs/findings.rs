//! Describes a job's findings, such as a crash or a deadlock, with their places in the source.

use std::time::Duration;

use skep_client::Client;
use skep_model::{Finding, FindingKind, Frame, JobId, JobState};
use skep_protocol::rest::Job;

const STALL_POLL_INTERVAL: Duration = Duration::from_secs(3);

/// Returns the job's findings. The outcome makes sense without them, so a failure to fetch them is
/// not an error.
pub(super) async fn fetch(client: &Client, job: &Job) -> Vec<Finding> {
    if job.started_at.is_none() || job.array.is_some() {
        return Vec::new();
    }
    match client.diagnosis(job.id).await {
        Ok(diagnosis) => diagnosis.findings,
        Err(_) => Vec::new(),
    }
}

/// Returns the lines that describe the findings. A message that the job's outcome gives is not
/// repeated.
pub(super) fn describe(client: &Client, job: &Job, findings: &[Finding]) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in findings {
        if !job.has_ended_with(finding) {
            lines.push(finding.message.clone());
        }
        for line in describe_places(finding) {
            lines.push(format!("    {line}"));
        }
        if let Some(page) = finding.kind.manual_page() {
            let link = format!(
                "    Examples: {}",
                client.url(&format!("help/manual/{page}"))
            );
            if !lines.contains(&link) {
                lines.push(link);
            }
        }
    }
    lines
}

/// Returns the lines that say where in the source the ranks were.
pub(crate) fn describe_places(finding: &Finding) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(stack) = finding.stack() {
        if let Some(call) = &stack.call {
            lines.push(format!("in {call}"));
        }
        for frame in &stack.frames {
            lines.push(describe_frame(frame));
            add_source_line(&mut lines, frame);
        }
    }

    for (ranks, frame) in finding.frames() {
        lines.push(format!("{ranks} at {}", frame.place().unwrap_or_default()));
        add_source_line(&mut lines, frame);
    }
    lines.extend(finding.other_ranks_sentence());
    lines.extend(super::variables::describe(&finding.variables));
    lines
}

fn describe_frame(frame: &Frame) -> String {
    match (&frame.function, frame.place()) {
        (Some(function), Some(place)) => format!("in {function} at {place}"),
        (Some(function), None) => format!("in {function}"),
        (None, Some(place)) => format!("at {place}"),
        (None, None) => String::new(),
    }
}

fn add_source_line(lines: &mut Vec<String>, frame: &Frame) {
    if let Some(source) = &frame.source {
        lines.push(format!("    {source}"));
    }
}

/// Prints the findings on standard error.
pub(super) fn report(client: &Client, job: &Job, findings: &[Finding]) {
    for line in describe(client, job, findings) {
        let prefix = if line.starts_with(' ') { "" } else { "skep: " };
        eprintln!("{prefix}{line}");
    }
}

/// Reports once for each stall that the job has stalled. It never returns.
pub(super) async fn report_stalls(client: &Client, job: &Job) -> ! {
    let mut was_stalled = false;
    loop {
        tokio::time::sleep(STALL_POLL_INTERVAL).await;
        let Ok(diagnosis) = client.diagnosis(job.id).await else {
            continue;
        };
        let mut stalls = diagnosis.findings;
        stalls.retain(|finding| finding.kind == FindingKind::NoProgress);

        let is_stalled = !stalls.is_empty();
        if is_stalled && !was_stalled && is_running(client, job.id).await {
            report(client, job, &stalls);
        }
        was_stalled = is_stalled;
    }
}

async fn is_running(client: &Client, id: JobId) -> bool {
    client
        .job(id, 0)
        .await
        .is_ok_and(|job| job.state == JobState::Running)
}
