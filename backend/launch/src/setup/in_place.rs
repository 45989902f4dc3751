//! The parts of the setup that differ between a task that works in place and one that works on a
//! copy.

use skep_model::home::{HOME_VARIABLE, home_in_sandbox};
use skep_model::{FilePath, Launch, Task};
use skep_sandbox::{HOME, TEMPORARY_DIR, UID, WORK_DIR};

use super::{BASH, Setup, user_name};
use crate::image::PASSWD_FILE;

impl Setup {
    /// Says who the user is and where their home is, in the variables and in `/etc/passwd`.
    pub(super) fn introduce_user(&mut self, task: &Task) {
        let name = user_name(task);
        let home = task
            .home
            .as_ref()
            .map_or(HOME.into(), |access| home_in_sandbox(&access.user));
        self.files.push((
            PASSWD_FILE.into(),
            format!("{name}:x:{UID}:{UID}::{home}:{BASH}\n"),
        ));
        self.set_variable("USER", name);

        if task.home.is_some() {
            self.set_variable("LOGNAME", name);
            self.set_variable("HOME", &home);
            self.set_variable(HOME_VARIABLE, home);
        } else if !self.is_build {
            // What a script leaves in its home folder is a result. What programs keep there is not.
            self.set_variable("HOME", WORK_DIR);
            self.set_variable("XDG_CACHE_HOME", TEMPORARY_DIR);
            self.set_variable("XDG_CONFIG_HOME", TEMPORARY_DIR);
            self.set_variable("PYTHONDONTWRITEBYTECODE", "1");
            self.set_variable("HISTFILE", format!("{TEMPORARY_DIR}/.bash_history"));
        }
    }

    /// Returns the path of the file that is the task's standard input.
    pub(super) fn stdin_path(&self, task: &Task, file: &FilePath) -> String {
        match task.home {
            Some(_) => format!("{}/{}", self.folder, file.seen_from(&task.root)),
            None => format!("{WORK_DIR}/{file}"),
        }
    }
}

/// Returns the words that start one rank, if Skep itself starts the ranks.
pub(super) fn program_words(task: &Task, launch: &Launch) -> Option<Vec<String>> {
    let builds_on_copy = task.home.as_ref().is_some_and(|home| home.builds_on_copy);
    match launch {
        Launch::Program(path) if builds_on_copy => Some(vec![format!("{WORK_DIR}/{path}")]),
        _ => launch.program(&task.root),
    }
}
