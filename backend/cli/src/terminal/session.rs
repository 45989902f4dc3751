//! Relays between this process's streams and a terminal in a sandbox, across cut connections.

use std::io;
use std::time::Duration;

use anyhow::bail;
use skep_client::{Client, Error, TerminalEvent, TerminalHost, TerminalReceiver, TerminalSender};
use skep_model::NodeName;
use skep_model::terminal::{TerminalMessage, TerminalOptions, ViewerMessage};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::escape::EscapeFilter;
use super::local::{self, RawMode};
use crate::jobs::follow::exit_code;

const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(1);
const HANG_UP_TIMEOUT: Duration = Duration::from_secs(2);
/// A pipe takes this much at once. More input than that can be waiting in the network's buffers.
const PIPE_CAPACITY_BYTES: usize = 64 << 10;
const NOT_RUNNING: u16 = 409;

/// Whether the remote shell ends when this process is told to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ownership {
    Owned,
    Borrowed,
}

pub(super) enum Ending {
    Exited {
        code: u8,
        reason: Option<String>,
    },
    /// The user has left the shell running.
    Detached,
    /// This process got a signal, for which a shell would report this code.
    Interrupted {
        code: u8,
    },
}

/// Why a connection is over.
enum Interruption {
    Ended(Ending),
    Cut,
}

pub(super) struct Session<'a> {
    client: &'a Client,
    host: TerminalHost,
    ownership: Ownership,
    options: TerminalOptions,
    waits_for_start: bool,
    signals: EndingSignals,
}

impl<'a> Session<'a> {
    pub fn new(
        client: &'a Client,
        host: TerminalHost,
        ownership: Ownership,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            client,
            host,
            ownership,
            options: TerminalOptions::default(),
            waits_for_start: false,
            signals: EndingSignals::listen()?,
        })
    }

    pub fn named(mut self, session: String, node: Option<NodeName>) -> Self {
        self.options.session = Some(session);
        self.options.node = node;
        self
    }

    /// Makes the session wait for a job that is not running yet.
    pub fn waiting_for_start(mut self) -> Self {
        self.waits_for_start = true;
        self
    }

    pub async fn run(mut self) -> anyhow::Result<Ending> {
        let is_piped = !local::has_keyboard();
        self.options.piped = is_piped.then_some(true);
        let mut input = Input::start(is_piped)?;
        let mut pause = FIRST_RETRY_PAUSE;

        loop {
            (self.options.columns, self.options.rows) = local::size().unzip();
            let connection = tokio::select! {
                connection = self.client.terminal(self.host, &self.options) => connection,
                ending = self.signals.next() => return Ok(ending),
            };
            match connection {
                Ok((sender, receiver)) => {
                    if let Interruption::Ended(ending) =
                        self.relay(&mut input, sender, receiver).await?
                    {
                        return Ok(ending);
                    }
                    input.report_cut()?;
                }
                Err(error) => {
                    if let Some(ending) = self.judge_failure(error).await? {
                        return Ok(ending);
                    }
                }
            }

            tokio::select! {
                () = sleep(pause) => pause = (2 * pause).min(LONGEST_RETRY_PAUSE),
                ending = self.signals.next() => return Ok(ending),
            }
        }
    }

    /// Decides what a failure to connect means. `None` says to try again.
    async fn judge_failure(&self, error: Error) -> anyhow::Result<Option<Ending>> {
        let is_patient = self.waits_for_start || self.options.offset.is_some();
        if !is_patient {
            return Err(error.into());
        }
        if error.is_transient() {
            return Ok(None);
        }
        let (TerminalHost::Job(id), Some(NOT_RUNNING)) = (self.host, error.status()) else {
            return Err(error.into());
        };
        match self.client.job(id, 0).await {
            Ok(job) if job.state.is_final() => Ok(Some(Ending::Exited {
                code: exit_code(&job),
                reason: job.outcome.map(|outcome| outcome.message),
            })),
            Err(error) if !error.is_transient() => Err(error.into()),
            _ => Ok(None),
        }
    }

    async fn relay(
        &mut self,
        input: &mut Input,
        mut sender: TerminalSender,
        mut receiver: TerminalReceiver,
    ) -> anyhow::Result<Interruption> {
        // Between connections the terminal is in its usual mode, so that Ctrl+C gives up.
        let _raw_mode = if input.is_piped {
            None
        } else {
            Some(RawMode::enter()?)
        };

        let ending = tokio::select! {
            interruption = show_output(&mut receiver, &mut self.options) => return interruption,
            // After a failure to send, the output that has already come is still shown.
            Ok(()) = input.forward(&mut sender) => Ending::Detached,
            ending = self.signals.next() => ending,
        };
        if self.ownership == Ownership::Owned && matches!(ending, Ending::Interrupted { .. }) {
            let _ = timeout(HANG_UP_TIMEOUT, sender.send(&ViewerMessage::HangUp)).await;
        }
        Ok(Interruption::Ended(ending))
    }
}

/// Copies the terminal's output to this process's streams, and keeps `options.offset` up to date.
async fn show_output(
    receiver: &mut TerminalReceiver,
    options: &mut TerminalOptions,
) -> anyhow::Result<Interruption> {
    let mut stdout = tokio::io::stdout();
    let mut stderr = tokio::io::stderr();
    loop {
        let event = match receiver.receive().await {
            Err(error) if error.is_transient() => return Ok(Interruption::Cut),
            event => event?,
        };
        let shown_bytes = match event {
            TerminalEvent::Stdout(bytes) => write_now(&mut stdout, &bytes).await?,
            TerminalEvent::Stderr(bytes) => write_now(&mut stderr, &bytes).await?,
            TerminalEvent::Message(TerminalMessage::Position { offset }) => {
                let missing_bytes = offset.saturating_sub(options.offset.unwrap_or(offset));
                if missing_bytes > 0 && options.piped == Some(true) {
                    bail!("{missing_bytes} bytes of the shell's output were lost on the way.");
                }
                options.offset = Some(offset);
                0
            }
            TerminalEvent::Message(TerminalMessage::Exit { code, reason }) => {
                let code = u8::try_from(code).unwrap_or(u8::MAX);
                return Ok(Interruption::Ended(Ending::Exited { code, reason }));
            }
            TerminalEvent::LoggedOut => bail!("You were logged out, so the terminal was closed."),
        };
        *options.offset.get_or_insert(0) += shown_bytes;
    }
}

async fn write_now(stream: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<u64> {
    stream.write_all(bytes).await?;
    stream.flush().await?;
    Ok(bytes.len() as u64)
}

/// What this process has to tell the terminal.
struct Input {
    is_piped: bool,
    pieces: mpsc::Receiver<Vec<u8>>,
    resizes: Signal,
    escape: EscapeFilter,
    /// The bytes that were sent over the present connection.
    sent_bytes: usize,
}

impl Input {
    fn start(is_piped: bool) -> io::Result<Self> {
        Ok(Self {
            is_piped,
            pieces: local::read_input(),
            resizes: signal(SignalKind::window_change())?,
            escape: EscapeFilter::default(),
            sent_bytes: 0,
        })
    }

    /// Sends input and sizes, and returns when the user asks to leave.
    async fn forward(&mut self, sender: &mut TerminalSender) -> Result<(), Error> {
        self.sent_bytes = 0;
        loop {
            let piece = tokio::select! {
                piece = self.pieces.recv() => piece,
                _ = self.resizes.recv() => {
                    if let Some((columns, rows)) = local::size() {
                        sender.send(&ViewerMessage::Resize { columns, rows }).await?;
                    }
                    continue;
                }
            };
            let Some(mut piece) = piece else {
                sender.send(&ViewerMessage::EndInput).await?;
                return std::future::pending().await;
            };
            if !self.is_piped {
                let Some(keys) = self.escape.pass(&piece) else {
                    return Ok(());
                };
                piece = keys;
            }
            self.sent_bytes += piece.len();
            sender.send_input(&piece).await?;
        }
    }

    /// Tells the user of a cut connection, and fails if going on could pass off a part of the
    /// input as the whole.
    fn report_cut(&self) -> anyhow::Result<()> {
        if !self.is_piped {
            eprintln!("\nskep: The connection was cut. Trying again; Ctrl+C gives up.");
        } else if self.sent_bytes > PIPE_CAPACITY_BYTES {
            bail!("The connection was cut, and some of the input may not have reached the shell.");
        } else {
            eprintln!("skep: The connection was cut. Trying again.");
        }
        Ok(())
    }
}

/// The signals that ask this process to end. They are caught so that it can restore the terminal.
struct EndingSignals(Vec<(SignalKind, Signal)>);

impl EndingSignals {
    fn listen() -> io::Result<Self> {
        let kinds = [
            SignalKind::hangup(),
            SignalKind::interrupt(),
            SignalKind::quit(),
            SignalKind::terminate(),
        ];
        let listeners = kinds.into_iter().map(|kind| Ok((kind, signal(kind)?)));
        listeners.collect::<io::Result<_>>().map(Self)
    }

    async fn next(&mut self) -> Ending {
        let arrivals = self.0.iter_mut().map(|(kind, listener)| {
            Box::pin(async move {
                listener.recv().await;
                kind.as_raw_value()
            })
        });
        let (number, ..) = futures_util::future::select_all(arrivals).await;
        Ending::Interrupted {
            code: 128 + number as u8,
        }
    }
}
