//! Tries the settings of single sign-on against the provider, without anybody logging in.

use openidconnect::core::CoreProviderMetadata;
use skep_model::words::{count, join};

use crate::accounts::oidc::failure::Failure;
use crate::accounts::oidc::provider::{ALGORITHMS, Provider};
use crate::accounts::oidc::tickets::Tickets;
use crate::accounts::oidc::{CALLBACK_PATH, callback_url};
use crate::settings::Settings;
use crate::settings::oidc::OidcSettings;
use crate::support::now;

/// The result of one check. A fault keeps everybody from logging in.
pub enum SignOnFinding {
    Good(String),
    Warning(String),
    Fault(String),
}

/// Returns what each check has found, under the check's subject.
pub async fn check_single_sign_on(settings: &Settings) -> Vec<(&'static str, SignOnFinding)> {
    let Some(oidc) = &settings.oidc else {
        return vec![(
            "settings",
            SignOnFinding::Fault("The configuration has no [oidc].".into()),
        )];
    };
    let base_url = settings
        .public_url
        .as_ref()
        .map(|url| url.as_str().trim_end_matches('/'));
    let mut findings = vec![
        ("callback", check_callback(base_url)),
        ("names", check_names(oidc)),
        ("users", check_users(oidc)),
    ];

    let provider = Provider::new(oidc.clone());
    match provider.description().await {
        Ok(description) => {
            findings.push(("provider", check_keys(&description.metadata)));
            findings.push(("scopes", check_scopes(&description.metadata, oidc)));
            findings.push((
                "client",
                check_client(&provider, base_url.unwrap_or("http://localhost")).await,
            ));
        }
        Err(failure) => findings.push(("provider", SignOnFinding::Fault(failure.to_string()))),
    }
    findings
}

fn check_callback(base_url: Option<&str>) -> SignOnFinding {
    match base_url {
        Some(base_url) => {
            SignOnFinding::Good(format!("The provider must allow {base_url}{CALLBACK_PATH}"))
        }
        None => SignOnFinding::Warning(format!(
            "Without public_url, the provider must allow {CALLBACK_PATH} at each address of Skep."
        )),
    }
}

fn check_names(settings: &OidcSettings) -> SignOnFinding {
    let claim = &settings.name_claim;
    if settings.trust_names || claim == "email" {
        SignOnFinding::Good(format!(
            "Names come from {claim}, and find places in courses."
        ))
    } else {
        SignOnFinding::Warning(format!(
            "Only verified addresses find places in courses. If users cannot change {claim}, set \
             trust_names = true."
        ))
    }
}

fn check_users(settings: &OidcSettings) -> SignOnFinding {
    if settings.user_groups.is_empty() {
        SignOnFinding::Warning(
            "Everybody whom the provider knows may log in and run jobs. To limit that, set \
             user_groups."
                .into(),
        )
    } else {
        SignOnFinding::Good(format!(
            "Only admins and members of {} may log in.",
            join(&settings.user_groups)
        ))
    }
}

fn check_keys(metadata: &CoreProviderMetadata) -> SignOnFinding {
    let offered = metadata.id_token_signing_alg_values_supported();
    if !ALGORITHMS
        .iter()
        .any(|algorithm| offered.contains(algorithm))
    {
        return SignOnFinding::Fault("It signs with neither RS256 nor ES256.".into());
    }
    match metadata.jwks().keys().len() {
        0 => SignOnFinding::Fault("It publishes no key.".into()),
        keys => SignOnFinding::Good(format!(
            "It answers, and has {}.",
            count(keys as u64, "key")
        )),
    }
}

fn check_scopes(metadata: &CoreProviderMetadata, settings: &OidcSettings) -> SignOnFinding {
    let Some(offered) = metadata.scopes_supported() else {
        return SignOnFinding::Good("The provider does not list its scopes.".into());
    };
    let is_offered = |name: &str| offered.iter().any(|scope| scope.as_str() == name);

    let unknown: Vec<&String> = settings
        .scopes
        .iter()
        .filter(|name| !is_offered(name))
        .collect();
    if !unknown.is_empty() {
        return SignOnFinding::Warning(format!("The provider does not list {}.", join(unknown)));
    }
    if settings.uses_groups()
        && is_offered("groups")
        && !settings.scopes.iter().any(|name| name == "groups")
    {
        return SignOnFinding::Warning(
            "The provider may send groups only if you add \"groups\" to scopes.".into(),
        );
    }
    SignOnFinding::Good("The provider lists all that Skep asks for.".into())
}

/// Sends a code that no login gave. A provider looks at a code only once it has accepted the
/// client.
async fn check_client(provider: &Provider, base_url: &str) -> SignOnFinding {
    let secrets = Tickets::new().secrets_of(&Tickets::issue("", now()));
    let callback = callback_url(base_url).expect("the address has been parsed before");
    match provider
        .identify("skep-admin-check-sso".into(), &secrets, callback)
        .await
    {
        Err(Failure::BadCode(_)) => {
            SignOnFinding::Good("The provider accepts client_id and the secret.".into())
        }
        Err(failure) => SignOnFinding::Fault(failure.to_string()),
        Ok(_) => SignOnFinding::Fault("The provider accepts a code that it never gave.".into()),
    }
}
