//! Runs a notebook's JupyterLab, and ends it when it has been idle for too long.
//!
//! It is started as `jupyter lab --ServerApp.sock=PATH --config=FILE`, with its token in
//! `JUPYTER_TOKEN`. That file is `image/jupyter_config.py`, which has the rest of its settings.

use std::fs;
use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Pid, Signal};
use skep_model::stream::{Frame, StreamReply};

use super::{application, lock, send};
use crate::image::{JUPYTER_CONFIG, TERMINAL_BASHRC};
use crate::inside::calls::{Call, call_init};
use crate::inside::commands::launcher::exit_code;
use crate::inside::processes;
use crate::ipc::secret;

/// What Jupyter needs only while it runs is kept here, and so stays out of the home folder.
const STATE_FOLDER: &str = "/tmp/.jupyter";
const SOCKET: &str = "/tmp/.jupyter/socket";
/// JupyterLab touches this file whenever it is in use.
const ACTIVITY_FILE: &str = "/tmp/.jupyter/activity";
/// An idle JupyterLab has this long to shut its kernels down.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

pub(super) struct Notebook {
    token: String,
    /// With 0, the notebook never ends for being idle.
    idle_s: u32,
    state: Mutex<State>,
}

struct State {
    jupyter: Child,
    active_at: Instant,
    /// The time that [`ACTIVITY_FILE`] had at the last look. Only its changes count, so a clock that
    /// is set ends no notebook.
    last_touch: Option<SystemTime>,
    /// When JupyterLab was told to end for being idle.
    dismissed_at: Option<Instant>,
}

impl Notebook {
    /// Starts JupyterLab in the working folder. The error is a sentence for the job's outcome.
    pub fn start(idle_s: u32) -> Result<Self, String> {
        let start = || {
            fs::create_dir_all(STATE_FOLDER)?;
            let token = secret::generate::<24>()?;
            let jupyter = jupyter_command(&token).spawn()?;
            io::Result::Ok((token, jupyter))
        };
        let (token, jupyter) = start().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => "The job has no \"jupyter\" command. Start the notebook \
                in an environment, to which Skep adds JupyterLab."
                .to_owned(),
            _ => format!("JupyterLab could not be started: {error}."),
        })?;

        let state = State {
            jupyter,
            active_at: Instant::now(),
            last_touch: None,
            dismissed_at: None,
        };
        Ok(Self {
            token,
            idle_s,
            state: Mutex::new(state),
        })
    }

    /// Answers a stream that asks for the application.
    pub fn connect(&self, reader: BufReader<&UnixStream>) -> io::Result<()> {
        let Ok(jupyter) = UnixStream::connect(SOCKET) else {
            return send(reader.get_ref(), &Frame::json(&StreamReply::NotListening));
        };
        let reply = StreamReply::Connected {
            token: self.token.clone(),
        };
        send(reader.get_ref(), &Frame::json(&reply))?;
        application::carry(reader, &jupyter)
    }

    /// Returns the job's exit code once JupyterLab has ended. `terminal_use` is the last time at
    /// which one of Skep's own terminals was used here.
    pub fn review(&self, terminal_use: Option<Instant>) -> Option<i32> {
        let mut state = lock(&self.state);
        if let Ok(Some(status)) = state.jupyter.try_wait() {
            let was_idle = state.dismissed_at.is_some();
            return Some(if was_idle { 0 } else { exit_code(status) });
        }

        // To interrupt a cell, IPython sends several signals at once. Open MPI's launcher then exits
        // without ending this node's ranks, which would keep their cores busy.
        processes::signal_each(&processes::abandoned_ranks(), Signal::KILL);

        if let Some(dismissed_at) = state.dismissed_at {
            if dismissed_at.elapsed() > SHUTDOWN_GRACE {
                let _ = state.jupyter.kill();
            }
        } else if self.idle_s > 0 && state.idle_time(terminal_use).as_secs() >= self.idle_s.into() {
            let _ = call_init(&Call::WasIdle(self.idle_s));
            let _ = rustix::process::kill_process(Pid::from_child(&state.jupyter), Signal::TERM);
            state.dismissed_at = Some(Instant::now());
        }
        None
    }
}

impl State {
    fn idle_time(&mut self, terminal_use: Option<Instant>) -> Duration {
        let touch = fs::metadata(ACTIVITY_FILE)
            .and_then(|file| file.modified())
            .ok();
        // A launch may compute for hours without a word, in a terminal or in the background.
        if touch != self.last_touch || processes::has_launch() {
            self.last_touch = touch;
            self.active_at = Instant::now();
        }
        self.active_at = self.active_at.max(terminal_use.unwrap_or(self.active_at));
        self.active_at.elapsed()
    }
}

fn jupyter_command(token: &str) -> Command {
    let mut command = Command::new("jupyter");
    command
        .arg("lab")
        .arg(format!("--ServerApp.sock={SOCKET}"))
        .arg(format!("--config={JUPYTER_CONFIG}"))
        .env("JUPYTER_TOKEN", token)
        .env("JUPYTER_RUNTIME_DIR", format!("{STATE_FOLDER}/runtime"))
        .env("SKEP_ACTIVITY_FILE", ACTIVITY_FILE)
        .env("SKEP_BASHRC", TERMINAL_BASHRC)
        .stdin(Stdio::null());

    // Other jobs draw only into files. A kernel draws into the notebook unless this is set.
    if std::env::var_os("MPLBACKEND").is_some_and(|backend| backend == "Agg") {
        command.env_remove("MPLBACKEND");
    }
    // In a cell, nobody could press the key for which a pager waits.
    if std::env::var_os("LMOD_PAGER").is_none() {
        command.env("LMOD_PAGER", "cat");
    }
    // The caches of code completion alone take tens of megabytes.
    if std::env::var_os("XDG_CACHE_HOME").is_none() {
        command.env("XDG_CACHE_HOME", format!("{STATE_FOLDER}/cache"));
    }
    // IPython's history is a database that only grows, and that nodes cannot lock for each other.
    let has_own_profile = std::env::var_os("IPYTHONDIR").is_some()
        || std::env::var_os("HOME").is_some_and(|home| Path::new(&home).join(".ipython").is_dir());
    if !has_own_profile {
        command.env("IPYTHONDIR", format!("{STATE_FOLDER}/ipython"));
    }
    command
}
