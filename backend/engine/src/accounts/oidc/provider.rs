//! Speaks OpenID Connect's code flow with the provider, and verifies what comes back.

use std::sync::Arc;

use openidconnect::core::{
    CoreAuthDisplay, CoreAuthPrompt, CoreAuthenticationFlow, CoreClientAuthMethod,
    CoreErrorResponseType, CoreGenderClaim, CoreJsonWebKey, CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm, CoreRevocableToken, CoreRevocationErrorResponse,
    CoreTokenIntrospectionResponse, CoreTokenType,
};
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClaimsVerificationError, ClientId, ClientSecret,
    CsrfToken, EmptyExtraTokenFields, EndpointMaybeSet, EndpointNotSet, EndpointSet, IdTokenClaims,
    IdTokenFields, IdTokenVerifier, OAuth2TokenResponse, PkceCodeChallenge, RedirectUrl,
    RequestTokenError, Scope, StandardErrorResponse, StandardTokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use crate::accounts::oidc::claims::{Person, has_all_claims};
use crate::accounts::oidc::discovery::{Description, Discovery};
use crate::accounts::oidc::failure::Failure;
use crate::accounts::oidc::tickets::LoginSecrets;
use crate::settings::oidc::OidcSettings;

/// Algorithms with a shared key are left out, since the client secret would then sign tokens.
pub(super) const ALGORITHMS: [CoreJwsSigningAlgorithm; 2] = [
    CoreJwsSigningAlgorithm::RsaSsaPkcs1V15Sha256,
    CoreJwsSigningAlgorithm::EcdsaP256Sha256,
];

/// The claims that the standard does not name. The settings may name any of them.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct OtherClaims {
    #[serde(flatten)]
    by_name: Map<String, Value>,
}

impl AdditionalClaims for OtherClaims {}

type VerifiedClaims = IdTokenClaims<OtherClaims, CoreGenderClaim>;

type Tokens = StandardTokenResponse<
    IdTokenFields<
        OtherClaims,
        EmptyExtraTokenFields,
        CoreGenderClaim,
        CoreJweContentEncryptionAlgorithm,
        CoreJwsSigningAlgorithm,
    >,
    CoreTokenType,
>;

/// This is the crate's `CoreClient`, except that it keeps [`OtherClaims`].
type Client = openidconnect::Client<
    OtherClaims,
    CoreAuthDisplay,
    CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm,
    CoreJsonWebKey,
    CoreAuthPrompt,
    StandardErrorResponse<CoreErrorResponseType>,
    Tokens,
    CoreTokenIntrospectionResponse,
    CoreRevocableToken,
    CoreRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

pub(super) struct Provider {
    pub settings: OidcSettings,
    discovery: Discovery,
}

impl Provider {
    pub fn new(settings: OidcSettings) -> Self {
        Self {
            settings,
            discovery: Discovery::default(),
        }
    }

    pub async fn description(&self) -> Result<Arc<Description>, Failure> {
        self.discovery.description(&self.settings).await
    }

    fn client(&self, description: &Description, secret: Option<ClientSecret>) -> Client {
        let metadata = &description.metadata;
        // The standard's default is the header, and a provider may offer only the form.
        let needs_form = metadata
            .token_endpoint_auth_methods_supported()
            .is_some_and(|methods| !methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let auth_type = if needs_form {
            AuthType::RequestBody
        } else {
            AuthType::BasicAuth
        };

        let id = ClientId::new(self.settings.client_id.clone());
        Client::from_provider_metadata(metadata.clone(), id, secret).set_auth_type(auth_type)
    }

    /// Returns the address of the provider's page for this login.
    pub async fn login_url(
        &self,
        login: &LoginSecrets,
        callback: RedirectUrl,
    ) -> Result<Url, Failure> {
        let description = self.description().await?;
        let client = self.client(&description, None).set_redirect_uri(callback);

        let state = CsrfToken::new(login.state.clone());
        let nonce = login.nonce();
        // The crate asks for the scope `openid` by itself.
        let scopes = self
            .settings
            .scopes
            .iter()
            .filter(|scope| *scope != "openid");
        let (url, ..) = client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                || state,
                || nonce,
            )
            .add_scopes(scopes.cloned().map(Scope::new))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(
                &login.verifier(),
            ))
            .url();
        Ok(url)
    }

    /// Exchanges a code for proof of who has logged in.
    pub async fn identify(
        &self,
        code: String,
        login: &LoginSecrets,
        callback: RedirectUrl,
    ) -> Result<Person, Failure> {
        let secret = self
            .settings
            .client_secret()
            .await
            .map_err(Failure::Unusable)?;
        let description = self.description().await?;
        let client = self
            .client(&description, secret.clone())
            .set_redirect_uri(callback);

        let person = async {
            let tokens = exchange(&client, &description, code, login).await?;
            let claims = self.verify(&tokens, login, &description).await?;
            let mut sources = vec![as_json(&claims)?];
            if !has_all_claims(&sources[0], &self.settings) {
                sources.extend(user_info(&client, &description, &tokens, &claims).await?);
            }
            Person::read(claims.subject(), &sources, &self.settings)
        };
        person
            .await
            .map_err(|failure| failure.without_secret(secret.as_ref()))
    }

    /// Checks the ID token's signature, issuer, audience, expiry and nonce.
    async fn verify(
        &self,
        tokens: &Tokens,
        login: &LoginSecrets,
        description: &Arc<Description>,
    ) -> Result<VerifiedClaims, Failure> {
        let settings = &self.settings;
        let Some(token) = tokens.extra_fields().id_token() else {
            return Err(Failure::BadAnswer("The provider sent no ID token".into()));
        };
        let verify_with = |description: &Description| {
            let keys = description.metadata.jwks().clone();
            let verifier = IdTokenVerifier::new_public_client(
                ClientId::new(settings.client_id.clone()),
                settings.issuer.clone(),
                keys,
            );
            token
                .claims(&verifier.set_allowed_algs(ALGORITHMS), &login.nonce())
                .cloned()
        };

        let mut verified = verify_with(description);
        if matches!(
            verified,
            Err(ClaimsVerificationError::SignatureVerification(_))
        ) {
            // The provider may have a new key.
            let newer = self.discovery.newer_than(description, settings).await?;
            verified = verify_with(&newer);
        }
        let claims =
            verified.map_err(|error| Failure::bad_answer("The ID token is not valid", &error))?;

        // The crate leaves this claim to its caller.
        if let Some(party) = claims.authorized_party()
            && party.as_str() != settings.client_id
        {
            return Err(Failure::BadAnswer(format!(
                "The ID token's azp says that it is for the client {}",
                party.as_str()
            )));
        }
        Ok(claims)
    }
}

async fn exchange(
    client: &Client,
    description: &Description,
    code: String,
    login: &LoginSecrets,
) -> Result<Tokens, Failure> {
    let request = client
        .exchange_code(AuthorizationCode::new(code))
        .map_err(|error| Failure::unusable("The provider has no code flow", &error))?;
    match request
        .set_pkce_verifier(login.verifier())
        .request_async(&description.http)
        .await
    {
        Ok(tokens) => Ok(tokens),
        Err(RequestTokenError::ServerResponse(refusal)) => Err(match refusal.error() {
            CoreErrorResponseType::InvalidGrant => {
                Failure::BadCode(format!("The provider refuses the code: {refusal}"))
            }
            _ => Failure::Unusable(format!(
                "The provider refuses Skep. Check client_id and the secret: {refusal}"
            )),
        }),
        Err(RequestTokenError::Parse(error, _)) => Err(Failure::bad_answer(
            "Cannot read the provider's tokens",
            &error,
        )),
        Err(error) => Err(Failure::unusable("Cannot exchange the code", &error)),
    }
}

/// Returns `None` if the provider has no such endpoint. A failure fails the login, since it must
/// not look like a user who is in no group.
async fn user_info(
    client: &Client,
    description: &Description,
    tokens: &Tokens,
    claims: &VerifiedClaims,
) -> Result<Option<Value>, Failure> {
    let Ok(request) = client.user_info(
        tokens.access_token().clone(),
        Some(claims.subject().clone()),
    ) else {
        return Ok(None);
    };
    let info: UserInfoClaims<OtherClaims, CoreGenderClaim> = request
        .request_async(&description.http)
        .await
        .map_err(|error| Failure::unusable("Cannot read the userinfo", &error))?;
    as_json(&info).map(Some)
}

fn as_json(claims: &impl Serialize) -> Result<Value, Failure> {
    serde_json::to_value(claims)
        .map_err(|error| Failure::bad_answer("Cannot read the claims", &error))
}
