//! Chooses the origin at which a client can reach a notebook, and recognises that origin again.
//!
//! An address only ever selects a job. Nothing in it says where the server connects to.

use skep_model::{Job, JobId};
use url::{Host, Url};

use super::NotebookGateway;
use crate::settings::Settings;
use crate::settings::notebook_origins::NotebookUrl;
use crate::{Error, Result};

/// A notebook's host name begins with this and the job's id.
const LABEL_PREFIX: &str = "job-";

/// How a client reaches the server.
pub struct ClientRoute {
    /// The request's `Host` header.
    pub host: String,
    /// Whether the client knows by itself that every name beneath `localhost` means loopback.
    pub resolves_localhost_names: bool,
}

/// What a request is meant for.
pub enum Destination {
    Portal,
    Notebook(NotebookSite),
    /// A port for notebooks that none has just now.
    Vacant,
}

/// The origin of one notebook.
pub struct NotebookSite {
    pub job: JobId,
    pub is_encrypted: bool,
    pub cookies: CookieScope,
    /// Another notebook has had this origin, and may have left something in the browser.
    pub is_reused: bool,
    /// The portal's address for this client, if that is known.
    pub portal: Option<Url>,
}

/// Says who else gets an origin's cookies. Browsers keep cookies by host name, whatever the port.
#[derive(Clone, Copy, PartialEq)]
pub enum CookieScope {
    Own,
    SharedWithNotebooks,
    SharedWithPortal,
}

/// The kind of origin that suits a client.
#[derive(Debug, PartialEq)]
enum OriginKind {
    NameBeneath(Url),
    PortAt(Url),
}

impl NotebookGateway {
    pub(super) async fn origin_for(&self, job: &Job, route: &ClientRoute) -> Result<Url> {
        match choose(&self.settings, route)? {
            OriginKind::NameBeneath(mut url) => {
                let host = format!(
                    "{LABEL_PREFIX}{}.{}",
                    job.id,
                    url.host_str().unwrap_or_default()
                );
                url.set_host(Some(&host)).map_err(Error::internal)?;
                Ok(url)
            }
            OriginKind::PortAt(mut url) => {
                let port = self.ports.port_of(job).await?;
                url.set_port(Some(port))
                    .expect("an HTTP URL can have a port");
                Ok(url)
            }
        }
    }

    /// Says what a request to the server's main port is meant for, given its `Host` header.
    pub fn destination(&self, host: &str) -> Destination {
        let settings = &self.settings;
        if let Some(NotebookUrl::Ports(base)) = &settings.notebook_url
            && let Some(url) = url_at(host, base.scheme() == "https")
            && url.host() == base.host()
            && let Some(port) = url.port_or_known_default()
            && self.ports.is_in_range(port)
        {
            let portal_host = settings.public_url.as_ref().and_then(Url::host);
            let cookies = if portal_host.is_none_or(|portal| Some(portal) == base.host()) {
                CookieScope::SharedWithPortal
            } else {
                CookieScope::SharedWithNotebooks
            };
            return self.holder_of(
                port,
                base.scheme() == "https",
                cookies,
                settings.public_url.clone(),
            );
        }
        named_site(settings, host).map_or(Destination::Portal, Destination::Notebook)
    }

    /// Says what a request to a port that the server has opened for notebooks is meant for.
    pub fn destination_at_port(&self, port: u16, host: &str) -> Destination {
        let serving = &self.settings.serving;
        let portal = self.settings.public_url.clone().or_else(|| {
            let mut url = url_at(host, serving.has_tls)?;
            url.set_port(Some(serving.address?.port())).ok()?;
            Some(url)
        });
        self.holder_of(port, serving.has_tls, CookieScope::SharedWithPortal, portal)
    }

    fn holder_of(
        &self,
        port: u16,
        is_encrypted: bool,
        cookies: CookieScope,
        portal: Option<Url>,
    ) -> Destination {
        let Some(holder) = self.ports.holder(port) else {
            return Destination::Vacant;
        };
        Destination::Notebook(NotebookSite {
            job: holder.job,
            is_encrypted,
            cookies,
            is_reused: holder.is_reused,
            portal,
        })
    }
}

fn choose(settings: &Settings, route: &ClientRoute) -> Result<OriginKind> {
    match (&settings.notebook_url, &settings.public_url) {
        (Some(NotebookUrl::Wildcard(base)), _) => return Ok(OriginKind::NameBeneath(base.clone())),
        (Some(NotebookUrl::Ports(base)), _) => return Ok(OriginKind::PortAt(base.clone())),
        (None, Some(public_url)) => return port_beside(public_url, settings),
        (None, None) => {}
    }

    let serving = &settings.serving;
    let mut url = url_at(&route.host, serving.has_tls).ok_or_else(|| {
        Error::invalid("The request needs a Host header with the server's address.")
    })?;
    // A tunnel carries only the portal's port, so only another host name can get through it.
    let is_tunnelled = url.port_or_known_default() != serving.address.map(|address| address.port());
    if is_loopback(&url) && (route.resolves_localhost_names || is_tunnelled) {
        url.set_host(Some("localhost")).map_err(Error::internal)?;
        return Ok(OriginKind::NameBeneath(url));
    }
    Ok(OriginKind::PortAt(url))
}

/// Chooses a port of the server's own, unless only a proxy can reach the server.
fn port_beside(public_url: &Url, settings: &Settings) -> Result<OriginKind> {
    let serving = &settings.serving;
    let listens_on_loopback = serving
        .address
        .is_some_and(|address| address.ip().is_loopback());
    if settings.is_encrypted() != serving.has_tls
        || (listens_on_loopback && !is_loopback(public_url))
    {
        return Err(Error::WrongState(
            "This server is behind a proxy, and has no address for notebooks yet. \
             Ask the cluster's admin to set notebook_url."
                .into(),
        ));
    }
    Ok(OriginKind::PortAt(
        public_url.join("/").map_err(Error::internal)?,
    ))
}

/// Recognises a host name such as `job-12.localhost`.
fn named_site(settings: &Settings, host: &str) -> Option<NotebookSite> {
    let lower_case = host.to_ascii_lowercase();
    let (number, parent) = lower_case.strip_prefix(LABEL_PREFIX)?.split_once('.')?;
    let job = JobId(number.parse().ok()?);
    if job.to_string() != number {
        return None;
    }

    let parent = url_at(parent, settings.serving.has_tls)?;
    let (is_encrypted, portal) = match &settings.notebook_url {
        Some(NotebookUrl::Wildcard(base)) if base.host() == parent.host() => {
            (base.scheme() == "https", settings.public_url.clone())
        }
        _ if parent.domain() == Some("localhost") => (settings.serving.has_tls, Some(parent)),
        _ => return None,
    };
    Some(NotebookSite {
        job,
        is_encrypted,
        cookies: CookieScope::Own,
        is_reused: false,
        portal,
    })
}

/// Reads a `Host` header, and refuses one that holds more than a host and a port.
fn url_at(host: &str, is_encrypted: bool) -> Option<Url> {
    if host.contains(['/', '\\', '@', '?', '#']) {
        return None;
    }
    let scheme = if is_encrypted { "https" } else { "http" };
    format!("{scheme}://{host}").parse().ok()
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::OriginKind::{NameBeneath, PortAt};
    use super::*;

    fn listening_at(address: &str) -> Settings {
        let mut settings = Settings::default();
        settings.serving.address = Some(address.parse().unwrap());
        settings
    }

    fn chosen(settings: &Settings, host: &str, is_browser: bool) -> Result<OriginKind> {
        choose(
            settings,
            &ClientRoute {
                host: host.into(),
                resolves_localhost_names: is_browser,
            },
        )
    }

    fn url(text: &str) -> Url {
        text.parse().unwrap()
    }

    #[test]
    fn without_settings_each_client_gets_an_origin_that_it_can_reach() {
        let settings = listening_at("0.0.0.0:8080");
        let cases = [
            (
                "localhost:8080",
                true,
                NameBeneath(url("http://localhost:8080")),
            ),
            (
                "127.0.0.1:8080",
                true,
                NameBeneath(url("http://localhost:8080")),
            ),
            (
                "[::1]:9999",
                false,
                NameBeneath(url("http://localhost:9999")),
            ),
            (
                "127.0.0.1:8080",
                false,
                PortAt(url("http://127.0.0.1:8080")),
            ),
            ("head:8080", true, PortAt(url("http://head:8080"))),
            ("192.0.2.1:8080", true, PortAt(url("http://192.0.2.1:8080"))),
        ];
        for (host, is_browser, expected) in cases {
            assert_eq!(
                chosen(&settings, host, is_browser).unwrap(),
                expected,
                "{host}"
            );
        }
        assert!(chosen(&settings, "head@example.org", true).is_err());
    }

    #[test]
    fn a_server_that_only_a_proxy_reaches_asks_for_the_setting() {
        let cases = [
            ("127.0.0.1:8080", "http://example.org/skep/", false),
            ("0.0.0.0:8080", "https://example.org/", false),
            ("0.0.0.0:8080", "http://example.org:8080/", true),
            ("127.0.0.1:8080", "http://127.0.0.1:81/skep/", true),
        ];
        for (address, public_url, has_origin) in cases {
            let mut settings = listening_at(address);
            settings.public_url = Some(url(public_url));
            assert_eq!(
                chosen(&settings, address, true).is_ok(),
                has_origin,
                "{public_url}"
            );
        }
    }

    #[test]
    fn a_job_has_one_name_beneath_each_domain() {
        let mut settings = listening_at("127.0.0.1:8080");
        settings.notebook_url = Some("https://*.example.net".to_owned().try_into().unwrap());
        let job_at = |host| named_site(&settings, host).map(|site| site.job);

        assert_eq!(job_at("JOB-12.localhost:8080"), Some(JobId(12)));
        assert_eq!(job_at("job-12.example.net"), Some(JobId(12)));
        for host in [
            "job-012.localhost",
            "job-12.example.org",
            "job-12.job-13.example.net",
            "localhost",
        ] {
            assert_eq!(job_at(host), None, "{host}");
        }
    }
}
