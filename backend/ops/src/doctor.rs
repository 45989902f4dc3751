//! `skep doctor`, which prints the worker's checks of this machine.

use anyhow::ensure;
use skep_worker::doctor::{Verdict, examine_machine};

pub async fn doctor(options: &skep_worker::Options) -> anyhow::Result<()> {
    // /tmp is often mounted so that no program in it can run.
    let scratch = tempfile::Builder::new()
        .prefix("skep-doctor-")
        .tempdir_in("/var/tmp")
        .or_else(|_| tempfile::tempdir())?;
    let checks = examine_machine(scratch.path(), options).await?;

    for check in &checks {
        let mark = match check.verdict {
            Verdict::Good => "ok",
            Verdict::Lacking => "warning",
            Verdict::Broken => "FAULT",
        };
        println!("{mark:<8} {:<17} {}", check.subject, check.text);
    }
    ensure!(
        checks.iter().all(|check| check.verdict != Verdict::Broken),
        "This machine cannot run jobs until the fault above is fixed."
    );
    println!("\nThis machine can run jobs.");
    Ok(())
}
