//! Trusts a server by the fingerprint of its certificate, in place of an authority's word.

use std::error::Error;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};
use skep_protocol::worker::Pin;

pub fn fingerprint(certificate: &CertificateDer) -> Pin {
    let digest = ring::digest::digest(&ring::digest::SHA256, certificate);
    Pin(hex::encode(digest))
}

#[allow(
    deprecated,
    reason = "the post-quantum provider needs a much heavier build"
)]
pub fn crypto_provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

/// Returns a configuration that accepts only the certificate with this fingerprint.
pub(crate) fn pinned_config(pin: Pin) -> Result<ClientConfig, rustls::Error> {
    let verifier = PinVerifier {
        pin,
        algorithms: crypto_provider().signature_verification_algorithms,
    };
    let config = ClientConfig::builder_with_provider(crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    Ok(config)
}

/// Says what is wrong with the server's certificate, if that is why a request failed.
pub(crate) fn describe_certificate_fault(error: &(dyn Error + 'static)) -> Option<String> {
    let rustls::Error::InvalidCertificate(fault) = find_tls_error(error)? else {
        return None;
    };
    Some(match fault {
        CertificateError::ApplicationVerificationFailure => {
            "it is not the one that was pinned. If the server has a new one, log in or join again \
             with that"
                .into()
        }
        CertificateError::UnknownIssuer => {
            "no authority that this machine knows has signed it. If Skep made it, give the \
             fingerprint from the page \"API tokens\" as --pin or SKEP_PIN. Otherwise name the \
             authority's file in SSL_CERT_FILE"
                .into()
        }
        other => other.to_string(),
    })
}

fn find_tls_error<'a>(mut error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    loop {
        if let Some(tls_error) = error.downcast_ref() {
            return Some(tls_error);
        }
        // An I/O error's `source` skips what it wraps.
        error = match error.downcast_ref::<std::io::Error>() {
            Some(wrapper) => wrapper.get_ref()?,
            None => error.source()?,
        };
    }
}

#[derive(Debug)]
struct PinVerifier {
    pin: Pin,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for PinVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if fingerprint(certificate) == self.pin {
            Ok(ServerCertVerified::assertion())
        } else {
            Err(CertificateError::ApplicationVerificationFailure.into())
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
