//! Trusts a server by the fingerprint of its certificate, in place of an authority's word.

use std::error::Error;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};
use skep_protocol::worker::Pin;

pub fn fingerprint(certificate: &CertificateDer) -> Pin {
    Pin(hex::encode(ring::digest::digest(
        &ring::digest::SHA256,
        certificate,
    )))
}

#[allow(
    deprecated,
    reason = "the post-quantum provider needs a much heavier build"
)]
pub fn crypto_provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

pub(crate) fn trusting(pin: Pin) -> Result<ClientConfig, rustls::Error> {
    let verifier = Arc::new(Pinned(
        pin,
        crypto_provider().signature_verification_algorithms,
    ));
    let builder = ClientConfig::builder_with_provider(crypto_provider().into())
        .with_safe_default_protocol_versions()?;
    Ok(builder
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth())
}

/// What is wrong with the server's certificate, if that is why a request failed.
pub(crate) fn distrust(error: &(dyn Error + 'static)) -> Option<String> {
    // An I/O error's `source` skips what it wraps.
    fn inner<'a>(&error: &&'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
        match error.downcast_ref::<std::io::Error>() {
            Some(wrapper) => wrapper.get_ref().map(|wrapped| wrapped as _),
            None => error.source(),
        }
    }
    let found = std::iter::successors(Some(error), inner)
        .find_map(|error| error.downcast_ref::<rustls::Error>())?;
    let rustls::Error::InvalidCertificate(fault) = found else {
        return None;
    };
    Some(match fault {
        CertificateError::ApplicationVerificationFailure => {
            "it is not the one that was pinned. If the server has a new one, log in or join again with that".into()
        }
        CertificateError::UnknownIssuer => {
            "no authority that this machine knows has signed it. If Skep made it, give the fingerprint from the page \"API tokens\" as --pin or SKEP_PIN. Otherwise name the authority's file in SSL_CERT_FILE".into()
        }
        other => other.to_string(),
    })
}

#[derive(Debug)]
struct Pinned(Pin, WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let is_pinned = fingerprint(certificate) == self.0;
        is_pinned
            .then(ServerCertVerified::assertion)
            .ok_or(CertificateError::ApplicationVerificationFailure.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.1)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.1)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.supported_schemes()
    }
}
