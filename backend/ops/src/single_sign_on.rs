//! `skep admin check-sso`, which prints the checks of the settings under `[oidc]`.

use anyhow::ensure;
use skep_engine::{Settings, SignOnFinding, check_single_sign_on};

pub(crate) async fn check(settings: &Settings) -> anyhow::Result<()> {
    let mut has_fault = false;
    for (subject, finding) in check_single_sign_on(settings).await {
        has_fault |= matches!(finding, SignOnFinding::Fault(_));
        let (mark, text) = match finding {
            SignOnFinding::Good(text) => ("ok", text),
            SignOnFinding::Warning(text) => ("warning", text),
            SignOnFinding::Fault(text) => ("FAULT", text),
        };
        println!("{mark:<8} {subject:<9} {text}");
    }

    ensure!(
        !has_fault,
        "Single sign-on cannot work until the fault above is fixed."
    );
    Ok(())
}
