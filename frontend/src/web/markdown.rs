//! Turns Markdown into HTML that is safe to show, whoever wrote it.
//!
//! Raw HTML stays text. A link is kept only if it leads to the web, to a mail address or to this
//! portal. An image becomes a link, so that opening a page tells no other site who is reading it.

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use url::Url;

const SAFE_SCHEMES: [&str; 3] = ["http", "https", "mailto"];

/// Reads the dialect of Markdown that the manual and users' text share.
pub(crate) fn parse(source: &str) -> Parser<'_> {
    Parser::new_ext(source, Options::ENABLE_TABLES)
}

/// Writes events as they are, so the caller must have made them safe.
pub(crate) fn to_html(events: Vec<Event>) -> String {
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events.into_iter());
    html
}

/// Renders a user's text. Its headings begin at the second level, beneath the page's own.
pub(crate) fn render(source: &str) -> String {
    let parsed: Vec<Event> = parse(source).collect();
    let has_top_heading = parsed.contains(&Event::End(TagEnd::Heading(HeadingLevel::H1)));
    let lowered = |level: HeadingLevel| {
        HeadingLevel::try_from(level as usize + usize::from(has_top_heading))
            .unwrap_or(HeadingLevel::H6)
    };

    // Each link or image that has begun has an entry here, which says whether it became a link.
    let mut open_links: Vec<bool> = Vec::new();
    let mut events = Vec::new();
    for event in parsed {
        match event {
            Event::Html(text) | Event::InlineHtml(text) => events.push(Event::Text(text)),
            Event::Start(Tag::HtmlBlock) => {
                events.push(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)));
            }
            Event::End(TagEnd::HtmlBlock) => events.push(Event::End(TagEnd::CodeBlock)),
            Event::Start(Tag::Heading {
                level,
                id,
                classes,
                attrs,
            }) => events.push(Event::Start(Tag::Heading {
                level: lowered(level),
                id,
                classes,
                attrs,
            })),
            Event::End(TagEnd::Heading(level)) => {
                events.push(Event::End(TagEnd::Heading(lowered(level))));
            }
            Event::Start(
                Tag::Link {
                    link_type,
                    dest_url,
                    title,
                    id,
                }
                | Tag::Image {
                    link_type,
                    dest_url,
                    title,
                    id,
                },
            ) => {
                let is_kept = is_safe_link(&dest_url) && !open_links.contains(&true);
                open_links.push(is_kept);
                if is_kept {
                    events.push(Event::Start(Tag::Link {
                        link_type,
                        dest_url,
                        title,
                        id,
                    }));
                }
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                if open_links.pop() == Some(true) {
                    events.push(Event::End(TagEnd::Link));
                }
            }
            other => events.push(other),
        }
    }
    // A block of code may scroll sideways, so the keyboard must be able to reach it. Text has had
    // its angle brackets escaped, and cannot match.
    to_html(events).replace("<pre>", r#"<pre tabindex="0">"#)
}

/// The address is read as a browser reads it, which ignores tabs and spaces around a scheme.
fn is_safe_link(address: &str) -> bool {
    Url::parse("https://portal.invalid/")
        .and_then(|page| page.join(address))
        .is_ok_and(|target| SAFE_SCHEMES.contains(&target.scheme()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raw_html_stays_text() {
        for source in [
            "<script>alert(1)</script>",
            "Include <mpi.h> <img src=x onerror=alert(1)>",
        ] {
            let html = render(source);
            assert!(html.contains("&lt;"), "{html}");
            assert!(
                !html.contains("<script") && !html.contains("<img"),
                "{html}"
            );
        }
    }

    #[test]
    fn a_link_that_could_run_a_script_becomes_text() {
        for address in [
            "javascript:alert(1)",
            "< JaVa&#9;Script:alert(1)>",
            "data:text/html,x",
        ] {
            assert_eq!(render(&format!("[a]({address})")), "<p>a</p>\n");
        }
        assert_eq!(render("[a](/help)"), "<p><a href=\"/help\">a</a></p>\n");
    }

    #[test]
    fn an_image_becomes_a_link() {
        assert_eq!(
            render("![ring](https://example.org/r.png)"),
            "<p><a href=\"https://example.org/r.png\">ring</a></p>\n"
        );
    }

    #[test]
    fn headings_lie_beneath_that_of_the_page() {
        assert_eq!(render("# A\n## B"), "<h2>A</h2>\n<h3>B</h3>\n");
        assert_eq!(render("## B"), "<h2>B</h2>\n");
    }
}
