//! Turns the HTML that Moodle's editor writes into Markdown.
//!
//! It keeps paragraphs, lists, emphasis, code and links, and drops all other tags. This is not what
//! keeps pages safe: they never pass on the HTML in any Markdown.

use super::formats::{LINE_BREAK, escape};

/// This stands in the place of an image.
pub(super) const MISSING_IMAGE: &str = "(missing image)";
const PARAGRAPH_BREAK: &str = "\n\n";

/// The named entities that editors write. Markdown resolves the others itself, except in code.
const ENTITIES: [(&str, char); 6] = [
    ("lt", '<'),
    ("gt", '>'),
    ("amp", '&'),
    ("quot", '"'),
    ("apos", '\''),
    ("nbsp", '\u{a0}'),
];

struct Tag<'a> {
    /// The name in lower case, after a slash if the tag closes an element.
    name: String,
    attributes: &'a str,
}

/// Whether a text of unknown format is HTML. A `<mpi.h>` or an `i<n` does not make it so.
pub(super) fn has_tags(text: &str) -> bool {
    let signs = [
        "</p>",
        "</b>",
        "</i>",
        "</em>",
        "</strong>",
        "</code>",
        "</pre>",
        "</span>",
        "</div>",
        "</li>",
        "</a>",
        "</sub>",
        "</sup>",
        "<br",
        "<img ",
    ];
    signs.iter().any(|sign| text.contains(sign))
}

pub(super) fn to_markdown(html: &str) -> String {
    let mut writer = Writer::default();
    let mut rest = html;
    while !rest.is_empty() {
        if let Some(comment) = rest.strip_prefix("<!--") {
            rest = comment.split_once("-->").map_or("", |(_, after)| after);
        } else if let Some((tag, after)) = leading_tag(rest) {
            writer.tag(&tag);
            rest = after;
        } else {
            let next_tag = rest
                .match_indices('<')
                .map(|(offset, _)| offset)
                .find(|&offset| offset > 0);
            let (text, after) = rest.split_at(next_tag.unwrap_or(rest.len()));
            writer.text(text);
            rest = after;
        }
    }
    writer.end_code();
    writer.markdown.trim().to_owned()
}

fn leading_tag(html: &str) -> Option<(Tag<'_>, &str)> {
    let rest = html.strip_prefix('<')?;
    let (inside, after) = rest.split_at(rest.find(['<', '>'])?);
    let (name, attributes) = inside
        .split_once(char::is_whitespace)
        .unwrap_or((inside, ""));
    let name = name.trim_end_matches('/').to_lowercase();

    let element = name.strip_prefix('/').unwrap_or(&name);
    let is_name = element.starts_with(|first: char| first.is_ascii_alphabetic())
        && element
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b':');
    is_name.then_some((Tag { name, attributes }, after.strip_prefix('>')?))
}

/// Resolves the entities in a text. `write` adds a piece of the result, and may escape it.
fn resolve_entities(text: &str, mut write: impl FnMut(&str) -> String) -> String {
    let mut pieces = text.split('&');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    let mut written = String::new();
    for piece in pieces {
        let entity = piece.split_once(';').filter(|(name, _)| {
            name.trim_start_matches('#')
                .chars()
                .all(char::is_alphanumeric)
        });
        match entity.map(|(name, after)| (name, character_of(name), after)) {
            Some((_, Some(character), after)) => plain += &format!("{character}{after}"),
            Some((name, None, after)) => {
                written += &format!("{}&{name};", write(&plain));
                plain = after.to_owned();
            }
            None => plain += &format!("&{piece}"),
        }
    }
    written + &write(&plain)
}

fn character_of(entity: &str) -> Option<char> {
    let Some(number) = entity.strip_prefix('#') else {
        return ENTITIES
            .iter()
            .find(|(name, _)| *name == entity)
            .map(|(_, character)| *character);
    };
    let code = match number.strip_prefix(['x', 'X']) {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => number.parse(),
    };
    char::from_u32(code.ok()?).filter(|character| !character.is_control())
}

#[derive(Default)]
struct Writer {
    markdown: String,
    /// The text so far of the `code` or `pre` element that is open.
    code: Option<String>,
    is_in_pre: bool,
    /// A `script` or a `style` element is open.
    is_hidden: bool,
    /// The marks of emphasis that wait for a word, since Markdown allows no space after them.
    opening_marks: String,
    link: Option<String>,
    /// What begins each item of the list that is open.
    bullet: &'static str,
}

impl Writer {
    fn starts_line(&self) -> bool {
        self.markdown.is_empty() || self.markdown.ends_with('\n')
    }

    fn text(&mut self, html: &str) {
        if self.is_hidden {
            return;
        }
        if let Some(code) = &mut self.code {
            *code += &resolve_entities(html, |plain| plain.replace('\u{a0}', " "));
            return;
        }

        let text = resolve_entities(html, |plain| escape(plain, false));
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            if index > 0 && !self.starts_line() && !self.markdown.ends_with(' ') {
                self.markdown.push(' ');
            }
            if self.starts_line() && word.starts_with(['#', '>', '-', '+', '=']) {
                self.word(&format!("\\{word}"));
            } else if !word.is_empty() {
                self.word(word);
            }
        }
    }

    fn word(&mut self, markdown: &str) {
        self.markdown += &std::mem::take(&mut self.opening_marks);
        self.markdown += markdown;
    }

    fn tag(&mut self, tag: &Tag) {
        let name = tag.name.as_str();
        if let Some(code) = &mut self.code {
            match name {
                "br" | "/p" | "/div" => code.push('\n'),
                "/pre" => self.end_code(),
                "/code" | "/tt" | "/kbd" if !self.is_in_pre => self.end_code(),
                _ => {}
            }
            return;
        }

        match name {
            "script" | "style" | "/script" | "/style" => self.is_hidden = !name.starts_with('/'),
            "pre" | "code" | "tt" | "kbd" => {
                self.code = Some(String::new());
                self.is_in_pre = name == "pre";
            }
            "b" | "strong" => self.opening_marks += "**",
            "i" | "em" => self.opening_marks += "*",
            "/b" | "/strong" => self.close("**", "**"),
            "/i" | "/em" => self.close("*", "*"),
            "a" => self.open_link(tag.attributes),
            "/a" => {
                if let Some(address) = self.link.take() {
                    self.close("[", &format!("](<{address}>)"));
                }
            }
            "sup" => self.word("^"),
            "sub" => self.word("\\_"),
            "img" => self.word(MISSING_IMAGE),
            "/td" | "/th" => self.text(" "),
            "br" | "/tr" => self.end_line(LINE_BREAK),
            "ul" | "ol" => {
                self.bullet = if name == "ol" { "1. " } else { "- " };
                self.end_line(PARAGRAPH_BREAK);
            }
            "li" => {
                self.end_line("\n");
                self.opening_marks.insert_str(0, self.bullet);
            }
            _ if is_block(name.trim_start_matches('/')) => self.end_line(PARAGRAPH_BREAK),
            _ => {}
        }
    }

    fn open_link(&mut self, attributes: &str) {
        let address = attributes
            .split_once("href=\"")
            .and_then(|(_, rest)| rest.split_once('"'));
        if let Some((address, _)) = address {
            self.link = Some(address.replace(char::is_whitespace, "%20"));
            self.opening_marks.push('[');
        }
    }

    /// Ends emphasis or a link. Markdown allows no space before the closing mark.
    fn close(&mut self, opening: &str, closing: &str) {
        match self.opening_marks.strip_suffix(opening) {
            Some(earlier) => self.opening_marks = earlier.to_owned(),
            None => self
                .markdown
                .insert_str(self.markdown.trim_end().len(), closing),
        }
    }

    fn end_line(&mut self, ending: &str) {
        if !self.markdown.ends_with(PARAGRAPH_BREAK) {
            self.markdown.truncate(self.markdown.trim_end().len());
            self.markdown += ending;
        }
    }

    fn end_code(&mut self) {
        let code = self.code.take().unwrap_or_default();
        let code = code.trim_start_matches('\n').trim_end();
        if code.is_empty() {
            return;
        }

        let longest_run = code
            .split(|character| character != '`')
            .map(str::len)
            .max()
            .unwrap_or(0);
        if self.is_in_pre || code.contains('\n') {
            let fence = "`".repeat(3.max(longest_run + 1));
            self.end_line(PARAGRAPH_BREAK);
            self.markdown += &format!("{fence}\n{code}\n{fence}{PARAGRAPH_BREAK}");
        } else {
            let marks = "`".repeat(longest_run + 1);
            let padding = if longest_run > 0 { " " } else { "" };
            self.word(&format!("{marks}{padding}{code}{padding}{marks}"));
        }
    }
}

fn is_block(element: &str) -> bool {
    matches!(
        element,
        "p" | "div"
            | "ul"
            | "ol"
            | "table"
            | "blockquote"
            | "hr"
            | "h1"
            | "h2"
            | "h3"
            | "h4"
            | "h5"
            | "h6"
    )
}
