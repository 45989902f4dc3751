//! The server's certificate: the site's own, or one that is generated once and kept in the data folder.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;
use skep_protocol::worker::Pin;

const CERTIFICATE: &str = "tls/certificate.pem";
const KEY: &str = "tls/key.pem";
/// There only while the generated certificate is the one that is served.
const PIN: &str = "tls/pin";

#[derive(Deserialize)]
#[serde(try_from = "Files")]
pub enum Tls {
    Generated,
    Sites { certificate: PathBuf, key: PathBuf },
}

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
            (Some(certificate), Some(key)) => Ok(Self::Sites { certificate, key }),
            (None, None) => Ok(Self::Generated),
            _ => Err("give both certificate and key, or neither for a generated one"),
        }
    }
}

/// `names` go into a certificate that has to be generated. The pin is only of such a one, since a site's is renewed.
pub fn prepare(
    tls: Option<&Tls>,
    data: &Path,
    names: Vec<String>,
) -> anyhow::Result<(Option<ServerConfig>, Option<Pin>)> {
    let (config, pin) = match tls {
        None => (None, None),
        Some(Tls::Sites { certificate, key }) => (Some(load(certificate, key)?.0), None),
        Some(Tls::Generated) => {
            if !data.join(CERTIFICATE).exists() {
                generate(data, names).context("Cannot generate a certificate")?;
            }
            load(&data.join(CERTIFICATE), &data.join(KEY))
                .map(|(config, pin)| (Some(config), Some(pin)))?
        }
    };
    match &pin {
        _ if pin == pin_in_use(data)? => {}
        Some(pin) => save(&data.join(PIN), &pin.0)?,
        None => std::fs::remove_file(data.join(PIN))?,
    }
    Ok((config, pin))
}

pub(crate) fn pin_in_use(data: &Path) -> anyhow::Result<Option<Pin>> {
    let file = Some(data.join(PIN)).filter(|file| file.exists());
    file.map(|file| Ok(std::fs::read_to_string(file)?.parse()?))
        .transpose()
}

/// Only its owner can read it.
fn save(path: &Path, text: &str) -> anyhow::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}

fn generate(data: &Path, names: Vec<String>) -> anyhow::Result<()> {
    let key = rcgen::KeyPair::generate()?;
    let mut wanted = rcgen::CertificateParams::new(names)?;
    wanted
        .distinguished_name
        .push(rcgen::DnType::CommonName, "Skep");
    wanted
        .extended_key_usages
        .push(rcgen::ExtendedKeyUsagePurpose::ServerAuth);
    std::fs::create_dir_all(data.join("tls"))?;
    save(&data.join(KEY), &key.serialize_pem())?;
    save(&data.join(CERTIFICATE), &wanted.self_signed(&key)?.pem())
}

fn load(certificate: &Path, key: &Path) -> anyhow::Result<(ServerConfig, Pin)> {
    let unreadable = |what: &str, file: &Path| {
        format!("Cannot read a {what} in PEM form from {}", file.display())
    };
    let chain: Vec<_> = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .with_context(|| unreadable("certificate", certificate))?;
    let pin = skep_client::fingerprint(
        chain
            .first()
            .with_context(|| unreadable("certificate", certificate))?,
    );
    let secret = PrivateKeyDer::from_pem_file(key)
        .with_context(|| unreadable("key without a passphrase", key))?;
    let config = ServerConfig::builder_with_provider(skep_client::crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, secret);
    let unfit = || {
        format!(
            "{} is not the key of the first certificate in {}",
            key.display(),
            certificate.display()
        )
    };
    Ok((config.with_context(unfit)?, pin))
}
