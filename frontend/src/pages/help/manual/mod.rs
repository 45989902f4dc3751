//! Serves the manual. It is inside the binary, because clusters are often offline.

mod markdown;

use askama::Template;
use axum::http::header;
use axum::response::IntoResponse;
use include_dir::{Dir, include_dir};

use self::markdown::Document;
use crate::web::error::no_such_page;
use crate::web::extract::Path;
use crate::web::page::{Result, html};
use crate::web::session::Visitor;

static DOCS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../docs");

/// The page that lists all the others.
const CONTENTS: &str = "README";

const IMAGE_TYPES: [(&str, &str); 3] = [
    (".png", "image/png"),
    (".jpg", "image/jpeg"),
    (".svg", "image/svg+xml"),
];

#[derive(Template)]
#[template(path = "help/manual.html")]
struct ManualPage {
    visitor: Visitor,
    document: Document,
}

/// Renders the page with this path within `docs/`, which is given without `.md`.
fn document(page: &str) -> Option<Document> {
    let path = format!("{page}.md");
    let source = DOCS.get_file(&path)?.contents_utf8()?;
    Some(markdown::render(source, &path))
}

fn manual_page(visitor: Visitor, page: &str) -> Result {
    let document = document(page).ok_or_else(no_such_page)?;
    Ok(html(&ManualPage { visitor, document }))
}

pub(super) async fn contents(visitor: Visitor) -> Result {
    manual_page(visitor, CONTENTS)
}

/// Serves a page of the manual, or one of its images.
pub(super) async fn show(visitor: Visitor, Path(path): Path<String>) -> Result {
    let image_type = IMAGE_TYPES
        .iter()
        .find(|(extension, _)| path.ends_with(extension));
    let Some((_, content_type)) = image_type else {
        return manual_page(visitor, &path);
    };
    let image = DOCS.get_file(&path).ok_or_else(no_such_page)?;
    Ok(([(header::CONTENT_TYPE, *content_type)], image.contents()).into_response())
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;
    use crate::ManualLink;

    #[test]
    fn the_manual_has_its_contents() {
        assert!(document(CONTENTS).is_some());
    }

    #[test]
    fn every_link_from_a_page_names_a_page_of_the_manual() {
        for link in ManualLink::VARIANTS {
            assert!(document(link.page()).is_some(), "{link:?}");
        }
    }
}
