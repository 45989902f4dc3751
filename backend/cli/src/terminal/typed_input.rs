//! Passes this process's standard input on to a job that was submitted with `interactive`.

use std::time::Duration;

use skep_client::{Client, Error};
use skep_model::terminal::MAX_TYPED_BYTES;
use skep_model::{JobId, JobState};
use skep_protocol::rest::{Job, TypedInput};
use tokio::sync::watch;
use tokio::time::sleep;

use super::local;

const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// With these statuses, the server says that it has not taken the input but may do so later.
const TRY_LATER: [u16; 3] = [409, 429, 503];

/// Sends the input in order and never twice. `job` holds the latest news of the job.
pub(crate) async fn forward(client: &Client, mut job: watch::Receiver<Job>) -> ! {
    // What is typed at a job that never starts stays in the terminal, for the user's own shell.
    wait_until(&mut job, is_running).await;
    let mut pieces = local::read_input();
    let mut decoder = TextDecoder::default();
    while let Some(piece) = pieces.recv().await {
        for text in within_limit(&decoder.decode(&piece)) {
            deliver(client, &mut job, TypedInput { text, end: false }).await;
        }
    }

    // A job that starts again would otherwise wait for ever for input that has ended.
    loop {
        let text = decoder.finish();
        deliver(client, &mut job, TypedInput { text, end: true }).await;
        let attempt = job.borrow().attempt;
        wait_until(&mut job, |job| job.attempt != attempt).await;
    }
}

/// Cuts text into the parts that one request can take.
fn within_limit(mut text: &str) -> Vec<String> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let (part, rest) = text.split_at(text.floor_char_boundary(MAX_TYPED_BYTES));
        parts.push(part.to_owned());
        text = rest;
    }
    parts
}

fn is_running(job: &Job) -> bool {
    job.state == JobState::Running && !job.stopping
}

async fn wait_until(job: &mut watch::Receiver<Job>, condition: impl Fn(&Job) -> bool) {
    if job.wait_for(condition).await.is_err() {
        std::future::pending::<()>().await;
    }
}

async fn deliver(client: &Client, job: &mut watch::Receiver<Job>, input: TypedInput) {
    let id = job.borrow().id;
    loop {
        wait_until(job, is_running).await;
        wait_for_server(client, id).await;
        match client.type_input(id, &input).await {
            Ok(()) => return,
            Err(error)
                if error
                    .status()
                    .is_some_and(|status| TRY_LATER.contains(&status)) =>
            {
                sleep(RETRY_PAUSE).await;
            }
            // Ending the input twice does no harm.
            Err(error) if error.is_transient() && input.text.is_empty() => sleep(RETRY_PAUSE).await,
            Err(error) => return report_loss(client, id, error).await,
        }
    }
}

/// A person can see what has arrived, and type the rest again. A job that reads a pipe would
/// compute from a part of its data, so it is cancelled.
async fn report_loss(client: &Client, id: JobId, error: Error) {
    eprintln!("skep: {error} Some input may not have reached job {id}.");
    if local::has_keyboard() {
        return;
    }
    eprintln!("skep: Cancelling job {id}.");
    wait_for_server(client, id).await;
    if let Err(error) = client.cancel(id).await {
        eprintln!("skep: {error}");
    }
    std::future::pending::<()>().await;
}

/// Input that gets no answer cannot be sent again, so none is sent while the server is away.
async fn wait_for_server(client: &Client, id: JobId) {
    while client
        .job(id, 0)
        .await
        .is_err_and(|error| error.is_transient())
    {
        sleep(RETRY_PAUSE).await;
    }
}

/// Turns pieces of bytes into text, though a character may lie across two of them.
#[derive(Default)]
struct TextDecoder {
    unfinished: Vec<u8>,
    has_warned: bool,
}

impl TextDecoder {
    fn decode(&mut self, piece: &[u8]) -> String {
        let mut bytes = std::mem::take(&mut self.unfinished);
        bytes.extend(piece);
        let tail = bytes
            .utf8_chunks()
            .last()
            .map_or(&[][..], |chunk| chunk.invalid());
        if std::str::from_utf8(tail).is_err_and(|error| error.error_len().is_none()) {
            let finished_bytes = bytes.len() - tail.len();
            self.unfinished = bytes.split_off(finished_bytes);
        }
        self.text_from(bytes)
    }

    fn finish(&mut self) -> String {
        let rest = std::mem::take(&mut self.unfinished);
        self.text_from(rest)
    }

    fn text_from(&mut self, bytes: Vec<u8>) -> String {
        String::from_utf8(bytes).unwrap_or_else(|error| {
            if !std::mem::replace(&mut self.has_warned, true) {
                eprintln!(
                    "skep: The input is not UTF-8 text, so some bytes were replaced. \
                     To give a job other data, use --stdin FILE."
                );
            }
            String::from_utf8_lossy(error.as_bytes()).into_owned()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_may_lie_across_two_pieces() {
        let (first, second) = "π=3\n".as_bytes().split_at(1);
        let mut decoder = TextDecoder::default();
        assert_eq!(decoder.decode(first), "");
        assert_eq!(decoder.decode(second), "π=3\n");
        assert!(!decoder.has_warned);
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        let text = "€".repeat(MAX_TYPED_BYTES);
        let parts = within_limit(&text);
        assert!(parts.iter().all(|part| part.len() <= MAX_TYPED_BYTES));
        assert_eq!(parts.concat(), text);
    }

    #[test]
    fn bytes_that_are_not_text_are_replaced_with_a_warning() {
        let mut decoder = TextDecoder::default();
        assert_eq!(decoder.decode(b"a\xff"), "a\u{fffd}");
        assert!(decoder.has_warned);
    }
}
