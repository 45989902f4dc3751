//! Turns a page of the manual into HTML, so that its links work here as they do on GitHub.

use std::collections::HashMap;

use pulldown_cmark::{Event, LinkType, Tag, TagEnd};
use url::{Position, Url};

use crate::web::markdown::{parse, to_html};
use crate::web::root::ROOT;

pub(super) struct Document {
    /// The text of the first heading.
    pub title: String,
    pub html: String,
}

/// `path` is the page's path within `docs/`, from which its relative links start.
pub(super) fn render(source: &str, path: &str) -> Document {
    let parsed: Vec<Event> = parse(source).collect();
    let mut title = None;
    let mut anchors = Anchors::default();
    let mut is_in_dropped_link = false;

    let mut events = Vec::new();
    for (index, mut event) in parsed.iter().cloned().enumerate() {
        match &mut event {
            Event::Start(Tag::Heading { id, .. }) => {
                let text = heading_text(&parsed[index..]);
                *id = Some(anchors.add(&text).into());
                title.get_or_insert(text);
            }
            Event::Start(Tag::Image { dest_url, .. }) => {
                if let Some(url) = served_url(dest_url, path) {
                    *dest_url = url.into();
                }
            }
            Event::Start(Tag::Link {
                link_type,
                dest_url,
                ..
            }) if *link_type != LinkType::Email => {
                let Some(url) = served_url(dest_url, path) else {
                    // The rest of the repository is not served, so only the link's text stays.
                    is_in_dropped_link = true;
                    continue;
                };
                *dest_url = url.into();
            }
            Event::End(TagEnd::Link) if is_in_dropped_link => {
                is_in_dropped_link = false;
                continue;
            }
            _ => {}
        }
        events.push(event);
    }

    Document {
        title: title.unwrap_or_else(|| "Manual".into()),
        html: to_html(events),
    }
}

/// Returns the plain text of the heading with which the events begin.
fn heading_text(events: &[Event]) -> String {
    let mut heading = String::new();
    for event in events {
        match event {
            Event::Text(text) | Event::Code(text) => heading += text,
            Event::End(TagEnd::Heading(_)) => break,
            _ => {}
        }
    }
    heading
}

/// Gives headings the anchors that GitHub gives them.
#[derive(Default)]
struct Anchors {
    uses: HashMap<String, usize>,
}

impl Anchors {
    fn add(&mut self, heading: &str) -> String {
        let slug: String = heading
            .to_lowercase()
            .replace(' ', "-")
            .chars()
            .filter(|&c| c.is_alphanumeric() || c == '-' || c == '_')
            .collect();
        let uses = self.uses.entry(slug.clone()).or_default();
        let anchor = match *uses {
            0 => slug,
            earlier => format!("{slug}-{earlier}"),
        };
        *uses += 1;
        anchor
    }
}

/// Returns the URL for a link in the page at `path`, or `None` if it leads to a file outside
/// `docs/`.
fn served_url(link: &str, path: &str) -> Option<String> {
    let is_absolute = Url::parse(link).is_ok();
    if is_absolute || link.starts_with('#') {
        return Some(link.to_owned());
    }

    let target = Url::parse(&format!("file:///docs/{path}"))
        .ok()?
        .join(link)
        .ok()?;
    let file = target.path().strip_prefix("/docs/")?;
    let page = file.strip_suffix(".md").unwrap_or(file);
    let anchor = &target[Position::AfterPath..];
    Some(format!("{ROOT}/help/manual/{page}{anchor}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn html_of(source: &str) -> String {
        render(source, "guide/speed.md").html
    }

    #[test]
    fn headings_get_the_anchors_of_github() {
        let html = html_of("# What's `skep run`?\n## Limits\n## Limits");
        assert!(html.contains(r#"<h1 id="whats-skep-run">"#), "{html}");
        assert!(html.contains(r#"<h2 id="limits">"#), "{html}");
        assert!(html.contains(r#"<h2 id="limits-1">"#), "{html}");
    }

    #[test]
    fn relative_links_lead_to_the_served_pages_and_images() {
        let html = html_of("[a](../reference/jobs.md#states) [b](files.md) ![c](../images/c.png)");
        assert!(
            html.contains(r#""/help/manual/reference/jobs#states""#),
            "{html}"
        );
        assert!(html.contains(r#""/help/manual/guide/files""#), "{html}");
        assert!(html.contains(r#""/help/manual/images/c.png""#), "{html}");
    }

    #[test]
    fn a_link_to_another_site_stays_as_it_is() {
        let html = html_of("[MPI](https://example.org/mpi.md)");
        assert!(html.contains(r#""https://example.org/mpi.md""#), "{html}");
    }

    #[test]
    fn a_link_out_of_the_manual_becomes_text() {
        assert_eq!(html_of("[ring](../../examples/ring.c)"), "<p>ring</p>\n");
    }
}
