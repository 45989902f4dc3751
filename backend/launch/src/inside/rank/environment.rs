//! The variables that a rank starts with.

use std::ffi::OsString;

use skep_diagnosis::{SENDER_ORDER_VARIABLE, STRICT_VARIABLE, WORLD_SIZE_VARIABLE};

use super::RankWrapper;
use crate::batch;
use crate::image::probe_library;
use crate::inside::commands::shell_state::ShellState;
use crate::mpi::{self, Installation, settings};

/// AddressSanitizer would otherwise refuse to start behind another library.
const ASAN_OPTIONS: &str = "verify_asan_link_order=0";
/// In strict mode it also aborts, since that leaves a stack, and ignores leaks, since MPI itself
/// leaks.
const STRICT_ASAN_OPTIONS: &str = "verify_asan_link_order=0:abort_on_error=1:detect_leaks=0:\
                                   handle_segv=0:handle_sigfpe=0:handle_sigbus=0";

/// CUDA maps its memory at addresses that AddressSanitizer would otherwise keep for itself.
const GPU_ASAN_OPTIONS: &str = ":protect_shadow_gap=0";

impl RankWrapper<'_> {
    pub(super) fn set_environment(&mut self, mpi: &Installation) {
        self.set_batch_variables();
        ShellState::restore(&mut self.command);
        for (name, value) in settings::node_environment(self.runtime) {
            match value {
                Some(value) => self.command.env(name, value),
                None => self.command.env_remove(name),
            };
        }

        let watched_mpi = self.runtime.is_watched.then_some(mpi);
        self.prepend_to("LD_PRELOAD", &probe_library(watched_mpi));
        let mut asan_options = ASAN_OPTIONS.to_owned();
        if self.runtime.env.contains_key(STRICT_VARIABLE) {
            asan_options = STRICT_ASAN_OPTIONS.to_owned();
            self.prepend_to("UBSAN_OPTIONS", "abort_on_error=1");
        }
        if !self.runtime.gpus.cards.is_empty() {
            asan_options += GPU_ASAN_OPTIONS;
        }
        self.prepend_to("ASAN_OPTIONS", &asan_options);
        self.command
            .env("SKEP_LOCAL_RANK", self.rank.local.to_string());

        // A program from elsewhere does not know where this MPI's libraries are.
        if let Some(path) = mpi.library_path() {
            self.prepend_to("LD_LIBRARY_PATH", &path);
        }
        // A script may have selected another MPI than the one that mpi4py's wheel was told of.
        self.command.env("MPI4PY_MPIABI", mpi.mpi4py_abi());
        if let Some(trial) = self.trial {
            self.command
                .env(SENDER_ORDER_VARIABLE, trial.sender_order());
        }
        if let Some(ranks) = mpi::launched_ranks() {
            self.command.env(WORLD_SIZE_VARIABLE, ranks);
        }
    }

    fn set_batch_variables(&mut self) {
        // The launcher was not shown the batch system's variables, unless the script had changed
        // them.
        for (name, value) in &self.runtime.env {
            if batch::is_variable(name) && std::env::var_os(name).is_none() {
                self.command.env(name, value);
            }
        }
        if self.runtime.env.contains_key("SLURM_JOB_ID") {
            self.command
                .env("SLURM_PROCID", self.rank.world.to_string())
                .env("SLURM_LOCALID", self.rank.local.to_string());
        }
    }

    /// Puts `item` before the value that the wrapper has inherited for `variable`.
    fn prepend_to(&mut self, variable: &str, item: &str) {
        let mut value = OsString::from(item);
        if let Some(inherited) = std::env::var_os(variable) {
            value.push(":");
            value.push(inherited);
        }
        self.command.env(variable, value);
    }
}
