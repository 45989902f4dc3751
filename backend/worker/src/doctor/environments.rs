//! Says whether the node can build software environments, and how to get what it lacks.

use skep_model::EnvironmentTools;

use super::Check;

pub(super) fn check_pip(tools: &EnvironmentTools) -> Check {
    match &tools.python {
        Some(version) if tools.builds_with_pip => Check::good(
            "pip",
            format!("a requirements.txt is built for Python {version}"),
        ),
        _ => Check::lacking(
            "pip",
            "It is missing, so no requirements.txt is built here. Install it, and restart the worker: \
             apt install python3-pip",
        ),
    }
}

pub(super) fn check_micromamba(tools: &EnvironmentTools) -> Check {
    if tools.builds_with_micromamba {
        return Check::good("micromamba", "an environment.yml is built with it");
    }
    Check::lacking(
        "micromamba",
        "It is missing, so no environment.yml is built here. Get it from \
         https://mamba.readthedocs.io, put that one file in /usr/local/bin, and restart the worker.",
    )
}
