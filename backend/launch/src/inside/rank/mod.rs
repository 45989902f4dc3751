//! Stands between `mpirun` and one rank, to capture its output and report how it ended.
//!
//! `mpirun` ends the wrapper along with its rank, so a rank that only died of another's failure is
//! never reported. After a failure of its own the wrapper has `mpirun` end the others.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use skep_diagnosis::{
    PROBE_VARIABLE, ProbeMarks, RECORD_VARIABLE, STRICT_VARIABLE, WORLD_SIZE_VARIABLE,
    WRAPPER_VARIABLE,
};
use skep_model::{Exit, RankEnd, RankFailure, Stack};

use crate::batch;
use crate::image::probe_library;
use crate::inside::commands::mpirun::{NO_INPUT, STDIN_VARIABLE};
use crate::inside::commands::shell_state::ShellState;
use crate::inside::commands::srun::task::StepTask;
use crate::inside::hints::missing_input;
use crate::inside::hints::refused_writes;
use crate::inside::locate::locate;
use crate::inside::watcher::RecordLoan;
use crate::inside::{Call, MessageSocket, note};
use crate::mpi::{self, Installation, settings};
use crate::setup::runtime::{LAUNCH_VARIABLE, Runtime};

/// Time for the other ranks before `mpirun` kills them. Often all ranks give up, and only one says why.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let runtime = Runtime::load()?;
    let (rank, local_rank) = mpi::rank_numbers().context("this was not started by mpirun")?;
    let mpi = settings::active(&runtime).context("this node has no MPI")?;
    let init = MessageSocket::to_init()?;
    let mut step_task = StepTask::join(rank)?;
    let words: Vec<OsString> = match step_task
        .as_ref()
        .map(StepTask::command)
        .or(runtime.program.as_deref())
    {
        Some(program) => program.iter().map(OsString::from).collect(),
        None => std::env::args_os().skip(1).collect(),
    };
    let (program, args) = words.split_first().context("no program was given")?;
    // Launchers, unlike shells, also look in the working folder.
    let here = Path::new(".").join(program);
    let is_users_own = here.is_file()
        && !Path::new(program).starts_with("/usr")
        && !Path::new(program).starts_with("/bin");
    let program = if is_users_own {
        here.as_path()
    } else {
        Path::new(program)
    };
    let mut command = with_mpi4py(program, args, mpi).unwrap_or_else(|| Command::new(program));
    command.args(args);
    let launch = std::env::var(LAUNCH_VARIABLE)
        .ok()
        .and_then(|launch| launch.parse().ok());
    // Without a number, two launches of one script could not be told apart.
    let is_watched = runtime.is_watched && (launch.is_some() || runtime.program.is_some());
    let launch = launch.unwrap_or(0);
    let script = args
        .iter()
        .map(Path::new)
        .find(|arg| arg.extension().is_some_and(|ending| ending == "py"));
    let record = is_watched
        .then(|| {
            RecordLoan::new(
                launch,
                rank,
                script.filter(|_| !is_users_own).unwrap_or(program),
            )
            .ok()
        })
        .flatten();
    command.envs(
        record
            .as_ref()
            .map(|record| (RECORD_VARIABLE, record.path())),
    );
    set_environment(&mut command, &runtime, mpi, rank, local_rank);
    command.envs(mpi::launched_ranks().map(|ranks| (WORLD_SIZE_VARIABLE, ranks)));
    let marks = format!("/run/skep/marks-{}", std::process::id());
    File::create(&marks)?;
    command
        .env(PROBE_VARIABLE, &marks)
        .env(WRAPPER_VARIABLE, std::process::id().to_string());

    if runtime.program.is_some() {
        let (stdout, rank_stdout) =
            terminal().or_else(|_| io::pipe().map(|(read, write)| (read.into(), write.into())))?;
        let (stderr, rank_stderr) = io::pipe()?;
        init.send(&Call::Capture { rank }, &[stdout.as_fd(), stderr.as_fd()])?;
        rustix::stdio::dup2_stderr(rank_stderr)?;
        command.stdout(rank_stdout).stdin(match &runtime.stdin {
            Some(path) if rank == 0 => File::open(path)?,
            Some(_) => missing_input::for_other_ranks()?,
            None => missing_input::for_job()?,
        });
        // A shell line may run several launches at once, or more ranks than it booked, so only
        // Skep's own launch is pinned.
        runtime
            .cpus
            .get(local_rank)
            .map(|cpus| skep_sandbox::pin_to(cpus))
            .transpose()?;
    } else {
        command
            .env_remove(STDIN_VARIABLE)
            .stdin(input_in_shell_line(&runtime, rank)?);
    }

    let started = Instant::now();
    let status = match &mut step_task {
        Some(task) => task.run(&mut command),
        None => command.status(),
    };
    let exit = match status {
        Ok(status) => status
            .signal()
            .map_or(Exit::Code(status.code().unwrap_or(1)), Exit::Signal),
        Err(error) => {
            eprintln!("Cannot start {}: {error}", program.display());
            Exit::Code(if error.kind() == io::ErrorKind::NotFound {
                127
            } else {
                126
            })
        }
    };
    let after_ms = started.elapsed().as_millis() as u64;
    let marked = String::from_utf8_lossy(&std::fs::read(&marks).unwrap_or_default()).into_owned();
    let _ = std::fs::remove_file(marks);
    let marks = ProbeMarks(&marked);
    for (folder, path) in marks.refused_writes() {
        if refused_writes::is_outside(&runtime, &Path::new(folder).join(path)) {
            MessageSocket::to_init()?.ask(&Call::WriteRefused(path.to_owned()))?;
        }
    }
    let failure = marks.failure(exit).map(|failure| {
        let missing = (!marks.has_loaded())
            .then(|| missing_library(program, &command))
            .flatten();
        missing.map_or(failure, RankFailure::MissingLibrary)
    });
    // A program that the loader could not start has not loaded the probe either.
    let has_run = marks.has_loaded()
        || !matches!(exit, Exit::Code(126 | 127))
            && !matches!(failure, Some(RankFailure::MissingLibrary(_)));
    if let Some(text) = marks
        .watch_note()
        .filter(|_| is_watched && has_run && local_rank == 0)
    {
        note(text.into());
    }
    // Nobody takes "mpirun hostname" for an MPI program.
    let is_serial = marks.is_serial() && (is_users_own || runtime.program.is_some());
    let failed = failure.map(|failure| RankEnd {
        launch,
        rank,
        failure,
        after_ms,
        stack: Stack::default(),
        check: marks.failed_check(),
    });
    init.ask(&Call::RankEnded {
        failed: failed.clone(),
        is_serial,
    })?;
    let Some(end) = failed else {
        // The watcher reads the program to find its lines. A script may go on to replace that, and the
        // other nodes cannot read it once the first has ended.
        if let Some(record) = record
            && (runtime.program.is_none() || runtime.hosts.len() > 1)
        {
            record.hand_back();
        }
        return Ok(ExitCode::SUCCESS);
    };

    // In a second report, so that the failure is known even if this wrapper is killed meanwhile.
    let stack = locate(&marks.sites(exit), program);
    if !stack.frames.is_empty() {
        let failure = marks.refine(end.failure.clone(), &stack);
        MessageSocket::to_init()?.ask(&Call::RankEnded {
            failed: Some(RankEnd {
                failure,
                stack,
                ..end
            }),
            is_serial,
        })?;
    }
    // Once this wrapper ends, the first node may end too, and take the program with it.
    if let Some(record) = record
        && runtime.index > 0
    {
        record.hand_back();
    }
    // Slurm lets the other tasks finish. Ranks of an MPI program would wait for this one for ever.
    let uses_mpi = marks.has_begun_mpi() || mpi::family_linked_by(program).is_some();
    if let (Some(task), false) = (&step_task, uses_mpi)
        && task.fail_alone(exit)?
    {
        return Ok(ExitCode::SUCCESS);
    }

    std::thread::sleep(LAST_WORDS);
    let code = (exit.code() as u8).max(1);
    if std::env::var_os("PMI_FD").is_some() && !marks.has_finalized() {
        // Hydra would leave the other ranks waiting. The descriptor is inherited, so a shell can write to it.
        Command::new("bash")
            .args([
                "-c",
                &format!("echo cmd=abort exitcode={code} >&$PMI_FD; read -t 5 <&$PMI_FD"),
            ])
            .status()?;
    } else if let Exit::Signal(signal) = exit {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    Ok(code.into())
}

/// Run plainly, a rank that raises an exception waits in `MPI_Finalize` for ever. `-m mpi4py` aborts.
fn with_mpi4py(program: &Path, args: &[OsString], mpi: &Installation) -> Option<Command> {
    let is_python = |name: &str| {
        ["python", "python3"].contains(&name.rsplit(['/', ' ']).next().unwrap_or(name))
    };
    let mut command = Command::new(mpi.python()?);
    command.args(["-m", "mpi4py"]);
    if ["python", "python3", "/usr/bin/python3"].contains(&program.to_str()?) {
        return args
            .first()
            .filter(|script| !script.as_encoded_bytes().starts_with(b"-"))
            .map(|_| command);
    }
    let mut start = Vec::new();
    File::open(program)
        .ok()?
        .take(100)
        .read_to_end(&mut start)
        .ok()?;
    command.arg(program);
    is_python(
        String::from_utf8_lossy(&start)
            .strip_prefix("#!")?
            .lines()
            .next()?
            .trim(),
    )
    .then_some(command)
}

fn set_environment(
    command: &mut Command,
    runtime: &Runtime,
    mpi: &Installation,
    rank: u32,
    local_rank: usize,
) {
    // The launcher was not shown the batch system's variables, unless the script had changed them.
    let is_hidden = |name: &str| batch::is_variable(name) && std::env::var_os(name).is_none();
    command.envs(runtime.env.iter().filter(|(name, _)| is_hidden(name)));
    if runtime.env.contains_key("SLURM_JOB_ID") {
        command
            .env("SLURM_PROCID", rank.to_string())
            .env("SLURM_LOCALID", local_rank.to_string());
    }
    ShellState::restore(command);

    for (name, value) in settings::node_environment(runtime) {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let mut prepend = |variable: &str, item: &str| {
        let items = [item.into()]
            .into_iter()
            .chain(std::env::var_os(variable))
            .collect::<Vec<OsString>>();
        command.env(variable, items.join(":".as_ref()));
    };
    prepend(
        "LD_PRELOAD",
        &probe_library(runtime.is_watched.then_some(mpi)),
    );
    // AddressSanitizer would refuse to start behind another library.
    if runtime.env.contains_key(STRICT_VARIABLE) {
        // An abort leaves a stack. MPI itself leaks.
        prepend(
            "ASAN_OPTIONS",
            "verify_asan_link_order=0:abort_on_error=1:detect_leaks=0:handle_segv=0:handle_sigfpe=0:handle_sigbus=0",
        );
        prepend("UBSAN_OPTIONS", "abort_on_error=1");
    } else {
        prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
    }
    // A program from elsewhere does not know where this MPI's libraries are.
    mpi.library_path()
        .into_iter()
        .for_each(|path| prepend("LD_LIBRARY_PATH", &path));
}

/// What kept the loader from starting `program`, if it lacked something.
fn missing_library(program: &Path, failed: &Command) -> Option<String> {
    let path = failed
        .get_envs()
        .filter_map(|(name, value)| Some((name, value.filter(|_| name == "LD_LIBRARY_PATH")?)));
    let output = Command::new("ldd")
        .arg(program)
        .envs(path)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let line = said.lines().find(|line| line.contains("not found"))?;
    let version = line
        .split_once("version `")
        .and_then(|(_, rest)| rest.split('\'').next());
    Some(
        version
            .or(line.split_whitespace().next())?
            .chars()
            .take(100)
            .collect(),
    )
}

/// The standard input of a rank that a script's `mpirun` has started.
fn input_in_shell_line(runtime: &Runtime, rank: u32) -> io::Result<Stdio> {
    let is_null =
        || std::fs::read_link("/proc/self/fd/0").is_ok_and(|file| file == Path::new("/dev/null"));
    Ok(match std::env::var(STDIN_VARIABLE).ok().as_deref() {
        Some(NO_INPUT) => missing_input::for_job()?.into(),
        Some(path) if rank == 0 && runtime.index == 0 => {
            open_without_waiting(path.as_ref()).map_or_else(|_| Stdio::null(), Stdio::from)
        }
        Some(_) if rank == 0 => Stdio::null(),
        Some(_) => missing_input::for_other_ranks()?.into(),
        // Open MPI forwards the input itself, to the rank that its options name.
        None if rank > 0 && is_null() => missing_input::for_other_ranks()?.into(),
        None => Stdio::inherit(),
    })
}

/// Opening a pipe whose writer has gone would otherwise wait for another.
fn open_without_waiting(path: &Path) -> io::Result<OwnedFd> {
    use rustix::fs::{Mode, OFlags};
    let input = rustix::fs::open(
        path,
        OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    rustix::io::ioctl_fionbio(&input, false)?;
    Ok(input)
}

/// On a terminal C flushes every line, so the last one before a crash or a hang is not lost.
/// The kernel has only so many; without one, a pipe will do.
fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = openpt(flags)?;
    unlockpt(&ours)?;
    let theirs = ioctl_tiocgptpeer(&ours, flags)?;
    let mut modes = tcgetattr(&theirs)?;
    modes.make_raw();
    tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    Ok((ours, theirs))
}
