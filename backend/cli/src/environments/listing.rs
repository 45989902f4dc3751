//! Lays out environments.

use skep_model::words::{bytes, count, join};
use skep_protocol::rest::Environment;

use crate::output::{Clock, Facts, Table, or_blank};

pub(super) fn package_count(environment: &Environment) -> String {
    or_blank(
        environment
            .manifest
            .as_ref()
            .map(|manifest| count(manifest.packages.len() as u64, "package")),
    )
}

pub(super) fn table(environments: &[Environment]) -> Table<7> {
    let mut table = Table::titled([
        "ID",
        "NAME",
        "OWNER",
        "STATE",
        "PUBLISHED",
        "SIZE",
        "PACKAGES",
    ]);
    for environment in environments {
        table.add([
            environment.id.to_string(),
            environment
                .name
                .as_ref()
                .map_or("-".into(), ToString::to_string),
            environment.owner.to_string(),
            environment.state.to_string(),
            or_blank(environment.published_to),
            bytes(environment.stored_bytes),
            environment.summary(),
        ]);
    }
    table
}

pub(super) fn describe(environment: &Environment, clock: &Clock) -> String {
    let mut facts = Facts::new();
    facts.add("Environment", environment.id);
    facts.add_optional("Name", environment.name.as_ref());
    facts.add("Owner", &environment.owner);
    facts.add("State", environment.state);
    facts.add_optional("Failure", environment.failure.as_ref());
    facts.add_optional("Published to", environment.published_to);
    facts.add("Made", clock.format(environment.created_at));
    facts.add_optional(
        "Log",
        environment.build_job.map(|job| format!("skep logs {job}")),
    );
    facts.add("Asked of conda", join(&environment.conda));
    facts.add("Asked of pip", join(&environment.pip));
    let Some(manifest) = &environment.manifest else {
        return facts.to_string();
    };

    facts.add_optional("Python", manifest.python.as_ref());
    facts.add("MPI", manifest.mpi.as_deref().unwrap_or("the node's"));
    facts.add("Size", bytes(environment.stored_bytes));
    let mut packages = Table::titled(["PACKAGE", "VERSION", "FROM", "BUILD"]);
    for package in &manifest.packages {
        packages.add([
            package.name.clone(),
            package.version.clone(),
            package.installer.to_string(),
            or_blank(package.build.as_ref()),
        ]);
    }
    format!("{facts}\n\n{packages}")
}
