//! The server's certificate. It is either the site's own, or one that is generated once and kept in
//! the data folder.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;
use skep_protocol::worker::Pin;

const CERTIFICATE_FILE: &str = "tls/certificate.pem";
const KEY_FILE: &str = "tls/key.pem";
/// This file exists only while the generated certificate is the one that is served.
const PIN_FILE: &str = "tls/pin";

/// The certificate that the configuration file asks for.
#[derive(Deserialize)]
#[serde(try_from = "Files")]
pub enum Tls {
    Generated,
    Provided { certificate: PathBuf, key: PathBuf },
}

/// The table `[tls]`, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Files {
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl TryFrom<Files> for Tls {
    type Error = &'static str;

    fn try_from(files: Files) -> Result<Self, Self::Error> {
        match (files.certificate, files.key) {
            (Some(certificate), Some(key)) => Ok(Self::Provided { certificate, key }),
            (None, None) => Ok(Self::Generated),
            _ => Err("give both certificate and key, or neither for a generated one"),
        }
    }
}

/// What the server needs to speak TLS. Without TLS, both fields are `None`.
#[derive(Default)]
pub struct PreparedTls {
    pub config: Option<ServerConfig>,
    /// Only a generated certificate is pinned, since a site's own is renewed from time to time.
    pub pin: Option<Pin>,
}

/// Loads the certificate. If one has to be generated first, it is made out to `names`.
pub fn prepare(tls: Option<&Tls>, data: &Path, names: Vec<String>) -> anyhow::Result<PreparedTls> {
    let prepared = match tls {
        None => PreparedTls::default(),
        Some(Tls::Provided { certificate, key }) => PreparedTls {
            pin: None,
            ..load(certificate, key)?
        },
        Some(Tls::Generated) => {
            let certificate = data.join(CERTIFICATE_FILE);
            if !certificate.exists() {
                generate(data, names).context("Cannot generate a certificate")?;
            }
            load(&certificate, &data.join(KEY_FILE))?
        }
    };

    if prepared.pin != pin_in_use(data)? {
        match &prepared.pin {
            Some(pin) => write_private(&data.join(PIN_FILE), &pin.0)?,
            None => fs::remove_file(data.join(PIN_FILE))?,
        }
    }
    Ok(prepared)
}

pub(crate) fn pin_in_use(data: &Path) -> anyhow::Result<Option<Pin>> {
    let file = data.join(PIN_FILE);
    if !file.exists() {
        return Ok(None);
    }
    Ok(Some(fs::read_to_string(file)?.parse()?))
}

fn generate(data: &Path, names: Vec<String>) -> anyhow::Result<()> {
    let key = KeyPair::generate()?;
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, "Skep");
    params
        .extended_key_usages
        .push(ExtendedKeyUsagePurpose::ServerAuth);

    fs::create_dir_all(data.join("tls"))?;
    write_private(&data.join(KEY_FILE), &key.serialize_pem())?;
    let certificate = params.self_signed(&key)?;
    write_private(&data.join(CERTIFICATE_FILE), &certificate.pem())
}

/// Writes a file that only its owner can read.
fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

fn load(certificate_file: &Path, key_file: &Path) -> anyhow::Result<PreparedTls> {
    let no_certificate = || unreadable("certificate", certificate_file);
    let chain: Vec<_> = CertificateDer::pem_file_iter(certificate_file)
        .and_then(Iterator::collect)
        .with_context(no_certificate)?;
    let pin = skep_client::fingerprint(chain.first().with_context(no_certificate)?);
    let key = PrivateKeyDer::from_pem_file(key_file)
        .with_context(|| unreadable("key without a passphrase", key_file))?;

    let config = ServerConfig::builder_with_provider(skep_client::crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .with_context(|| {
            format!(
                "{} is not the key of the first certificate in {}",
                key_file.display(),
                certificate_file.display()
            )
        })?;
    Ok(PreparedTls {
        config: Some(config),
        pin: Some(pin),
    })
}

fn unreadable(noun: &str, file: &Path) -> String {
    format!("Cannot read a {noun} in PEM form from {}", file.display())
}
