//! The API's reference page, on which RapiDoc shows the OpenAPI document.

use askama::Template;
use axum::http::header;
use axum::response::IntoResponse;
use skep_api::PublicUrl;

use crate::web::page::html;
use crate::web::session::Visitor;

/// This is the policy of all other pages, except that RapiDoc needs inline styles and has its icons
/// in `data:` addresses.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; \
    img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; \
    frame-ancestors 'none'";

#[derive(Template)]
#[template(path = "help/reference.html")]
struct ReferencePage {
    visitor: Visitor,
    /// The address at which people reach the portal.
    site: String,
}

impl ReferencePage {
    fn example_command(&self) -> String {
        format!(
            "curl -H \"Authorization: Bearer $SKEP_TOKEN\" -F 'spec={{\"ranks\": 2}}' -F \
             file=@hello.c {}/api/v1/jobs",
            self.site
        )
    }
}

pub(crate) async fn show(visitor: Visitor, PublicUrl(site): PublicUrl) -> impl IntoResponse {
    let headers = [(header::CONTENT_SECURITY_POLICY, POLICY)];
    (headers, html(&ReferencePage { visitor, site }))
}
