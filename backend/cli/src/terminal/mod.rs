//! The commands that connect this terminal to a shell or a job.

mod escape;
pub(crate) mod local;
mod session;
pub(crate) mod typed_input;

use std::io;
use std::process::ExitCode;

use skep_client::{Client, TerminalHost};
use skep_model::terminal::MAIN_SESSION;
use skep_model::{JobId, NodeName};
use skep_protocol::rest::{NewShell, Shell};

use self::session::{Ending, Ownership, Session};
use crate::output::{Clock, Table, print_list};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Open a shell in your home folder, or in a running job of yours.
    ///
    /// With piped input, it runs that input as a script. At a terminal, type Enter, ~ and . to
    /// leave the shell running.
    Shell(ShellOptions),
    /// List your open shells, go back to one, or close them.
    Shells {
        #[command(subcommand)]
        action: Option<ShellsAction>,
        /// Print JSON, as the API gives it.
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
pub struct ShellOptions {
    job: Option<JobId>,
    /// The node of the job to enter; the default is its first.
    #[arg(long, requires = "job")]
    node: Option<NodeName>,
    /// Go back to this session of the job; an interactive allocation's own is "main".
    #[arg(long, value_name = "NAME", requires = "job")]
    session: Option<String>,
    /// Start in this folder of your home folder.
    #[arg(long, conflicts_with = "job")]
    folder: Option<String>,
    /// Work in this named software environment.
    #[arg(long, value_name = "NAME", conflicts_with = "job")]
    environment: Option<String>,
}

#[derive(clap::Subcommand)]
pub enum ShellsAction {
    /// Go back to a shell, with its scrollback.
    Attach { shell: i64 },
    /// End shells, and all that runs in them.
    Close {
        #[arg(required = true)]
        shells: Vec<i64>,
    },
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<ExitCode> {
    let code = match command {
        Command::Shell(options) => match options.job {
            Some(job) => enter_job(client, job, options.node, options.session).await?,
            None => {
                open_shell(
                    client,
                    NewShell {
                        folder: options.folder,
                        environment: options.environment,
                    },
                )
                .await?
            }
        },
        Command::Shells {
            action: Some(ShellsAction::Attach { shell }),
            ..
        } => {
            let session = Session::new(client, TerminalHost::Shell(shell), Ownership::Borrowed)?;
            exit_code(session.run().await?, &format!("skep shells attach {shell}"))
        }
        Command::Shells {
            action: Some(ShellsAction::Close { shells }),
            ..
        } => close_shells(client, shells).await,
        Command::Shells { action: None, json } => {
            print_list(&client.shells().await?, json, |shells| {
                shell_table(shells, &Clock::system())
            })?;
            0
        }
    };
    Ok(code.into())
}

/// Connects this terminal to an interactive allocation's command once the job has started, and
/// returns the code to exit with. A signal to this process, such as Ctrl+C while the job waits,
/// cancels the job.
pub(crate) async fn attach_to_job(client: &Client, job: JobId) -> anyhow::Result<u8> {
    let session = Session::new(client, TerminalHost::Job(job), Ownership::Owned)?;
    let ending = session.waiting_for_start().run().await?;
    if matches!(ending, Ending::Interrupted { .. }) {
        client.cancel(job).await?;
    }
    Ok(exit_code(
        ending,
        &format!("skep shell {job} --session {MAIN_SESSION}"),
    ))
}

async fn open_shell(client: &Client, request: NewShell) -> anyhow::Result<u8> {
    let shell = client.open_shell(&request).await?;
    let attach = async {
        Session::new(client, TerminalHost::Shell(shell.id), Ownership::Owned)?
            .run()
            .await
    };
    let ending = attach.await;
    if !matches!(ending, Ok(Ending::Detached)) {
        // A shell that has ended is gone already, and one that is out of reach ends when idle.
        let _ = client.close_shell(shell.id).await;
    }
    Ok(exit_code(
        ending?,
        &format!("skep shells attach {}", shell.id),
    ))
}

pub(crate) async fn enter_job(
    client: &Client,
    job: JobId,
    node: Option<NodeName>,
    session: Option<String>,
) -> anyhow::Result<u8> {
    let (name, ownership) = match session {
        Some(name) => (name, Ownership::Borrowed),
        None => (random_session_name()?, Ownership::Owned),
    };
    let mut way_back = format!("skep shell {job} --session {name}");
    if let Some(node) = &node {
        way_back += &format!(" --node {node}");
    }

    let session = Session::new(client, TerminalHost::Job(job), ownership)?;
    let ending = session.named(name, node).run().await?;
    Ok(exit_code(ending, &way_back))
}

fn random_session_name() -> io::Result<String> {
    let mut random = [0; 6];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(random))
}

/// Tells the user how a session ended, unless it simply exited, and returns the code to exit with.
fn exit_code(ending: Ending, way_back: &str) -> u8 {
    match ending {
        Ending::Exited { code, reason } => {
            if let Some(reason) = reason {
                eprintln!("skep: {reason}");
            }
            code
        }
        Ending::Detached => {
            eprintln!("\nskep: The shell carries on. To go back to it: {way_back}");
            0
        }
        Ending::Interrupted { code } => code,
    }
}

async fn close_shells(client: &Client, shells: Vec<i64>) -> u8 {
    let mut code = 0;
    for shell in shells {
        if let Err(error) = client.close_shell(shell).await {
            eprintln!("skep: {error}");
            code = 1;
        }
    }
    code
}

fn shell_table(shells: &[Shell], clock: &Clock) -> Table<4> {
    let mut table = Table::titled(["SHELL", "NODE", "OPENED", "FOLDER"]);
    for shell in shells {
        table.add([
            shell.id.to_string(),
            shell.node.to_string(),
            clock.format(shell.opened_at),
            shell.folder.clone(),
        ]);
    }
    table
}
