//! What a script has done to its environment that no launcher carries to other nodes: it has
//! exported functions, or unset some of the job's variables. Both travel to the ranks' wrappers in
//! one variable.

use std::process::Command;

use serde::{Deserialize, Serialize};

use super::launcher::Environment;
use crate::ipc::json_line;
use crate::setup::runtime::Runtime;

const VARIABLE: &str = "SKEP_SHELL_STATE";

#[derive(Serialize, Deserialize)]
pub(crate) struct ShellState {
    functions: Environment,
    unset: Vec<String>,
}

impl ShellState {
    pub fn is_function(name: &str) -> bool {
        name.starts_with("BASH_FUNC_")
    }

    /// Replaces the functions in `environment` with the variable that carries them.
    pub(super) fn pack(environment: &mut Environment, runtime: &Runtime) {
        let unset = runtime
            .env
            .keys()
            .filter(|name| !environment.contains_key(*name))
            .cloned()
            .collect();
        let functions = environment
            .extract_if(.., |name, _| Self::is_function(name))
            .collect();

        let state = Self { functions, unset };
        if !state.functions.is_empty() || !state.unset.is_empty() {
            // Launchers give a meaning to quotes and semicolons in a value.
            environment.insert(VARIABLE.into(), hex::encode(json_line(&state)));
        }
    }

    /// Makes the same changes to a rank's environment.
    pub fn restore(command: &mut Command) {
        let packed = std::env::var(VARIABLE)
            .ok()
            .and_then(|text| hex::decode(text).ok());
        let Some(state) = packed.and_then(|json| serde_json::from_slice::<Self>(&json).ok()) else {
            return;
        };

        command.env_remove(VARIABLE).envs(state.functions);
        for name in state.unset {
            command.env_remove(name);
        }
    }
}
