//! Builds excerpts: the start of an article's content as plain text, served as a card's `abstract`.

use html5gum::{DefaultEmitter, Token, Tokenizer};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde::Serialize;
use unicode_segmentation::UnicodeSegmentation;

/// The number of bytes of an article's content that are read. The remainder is ignored.
pub const MAX_CONTENT_BYTES: usize = 64 * 1024;

/// The markup language of an article's content.
///
/// The serialized variant names are part of the config fingerprint, so they must not change.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ContentFormat {
    Text,
    Html,
    Markdown,
}

/// HTML elements whose content is not displayed as body text, and is omitted from excerpts.
const HIDDEN_ELEMENTS: &[&str] = &[
    "audio", "canvas", "datalist", "iframe", "noembed", "noframes", "noscript", "object", "script",
    "select", "style", "svg", "template", "textarea", "title", "video",
];

/// HTML elements that have no end tag, and so no content to omit if they have a `hidden` attribute.
const VOID_ELEMENTS: &[&str] = &["img", "input", "br", "hr", "embed", "link"];

/// HTML elements whose tags separate words. Any other tag may occur inside a word, as in
/// `un<b>believ</b>able`.
const BLOCK_ELEMENTS: &[&str] = &[
    "address",
    "article",
    "aside",
    "blockquote",
    "br",
    "button",
    "caption",
    "center",
    "dd",
    "details",
    "dialog",
    "div",
    "dl",
    "dt",
    "fieldset",
    "figcaption",
    "figure",
    "footer",
    "form",
    "h1",
    "h2",
    "h3",
    "h4",
    "h5",
    "h6",
    "header",
    "hgroup",
    "hr",
    "legend",
    "li",
    "main",
    "menu",
    "nav",
    "ol",
    "p",
    "pre",
    "section",
    "summary",
    "table",
    "td",
    "th",
    "tr",
    "ul",
];

/// Returns the start of `content` as plain text, with markup removed and whitespace collapsed.
///
/// The result has at most `max_length` grapheme clusters, including the `…` that ends a truncated
/// excerpt. `max_length` must be at least 1.
pub fn build_excerpt(content: &str, format: ContentFormat, max_length: usize) -> String {
    let prefix = &content[..content.floor_char_boundary(MAX_CONTENT_BYTES)];
    let mut builder = ExcerptBuilder::new(max_length);
    match format {
        ContentFormat::Text => builder.push_text(prefix),
        ContentFormat::Html => push_html(prefix, &mut builder),
        ContentFormat::Markdown => push_html(&render_markdown(prefix), &mut builder),
    }
    builder.finish(prefix.len() < content.len())
}

/// Renders `markdown` as HTML, without footnotes. Markdown can embed HTML, so its text is extracted
/// by the same code as that of HTML content.
fn render_markdown(markdown: &str) -> String {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_FOOTNOTES;
    let mut is_in_footnote = false;
    let events = Parser::new_ext(markdown, options).filter(|event| {
        match event {
            Event::Start(Tag::FootnoteDefinition(_)) => is_in_footnote = true,
            Event::End(TagEnd::FootnoteDefinition) => is_in_footnote = false,
            Event::FootnoteReference(_) => {}
            _ => return !is_in_footnote,
        }
        false
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

/// Appends the visible text of `html` to `builder`, and stops once the maximum length is exceeded.
fn push_html(html: &str, builder: &mut ExcerptBuilder) {
    let mut emitter = DefaultEmitter::default();
    // Makes the tokenizer treat the content of elements such as `<script>` as raw text.
    emitter.naively_switch_states(true);
    // The name of the hidden element being skipped, and the nesting depth of elements of that name.
    let mut skipped_element: Option<(Vec<u8>, usize)> = None;
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        match (token, &mut skipped_element) {
            (Token::StartTag(tag), Some((name, depth))) if **tag.name == **name => {
                *depth += usize::from(!tag.self_closing);
            }
            (Token::EndTag(tag), Some((name, depth))) if **tag.name == **name => {
                *depth -= 1;
                skipped_element.take_if(|(_, depth)| *depth == 0);
            }
            (_, Some(_)) => {}
            (Token::StartTag(tag), None) => {
                let has_hidden_attribute = tag.attributes.keys().any(|key| **key == *b"hidden");
                let is_void = contains_name(VOID_ELEMENTS, &tag.name)
                    || (tag.self_closing && **tag.name == *b"svg");
                if !is_void && (has_hidden_attribute || contains_name(HIDDEN_ELEMENTS, &tag.name)) {
                    skipped_element = Some((tag.name.to_vec(), 1));
                }
                builder.has_pending_space |= contains_name(BLOCK_ELEMENTS, &tag.name);
            }
            (Token::EndTag(tag), None) => {
                builder.has_pending_space |= contains_name(BLOCK_ELEMENTS, &tag.name);
            }
            (Token::String(text), None) => {
                builder.push_text(&String::from_utf8_lossy(&text));
                if builder.exceeds_max_length() {
                    return;
                }
            }
            _ => {}
        }
    }
}

fn contains_name(element_names: &[&str], tag_name: &[u8]) -> bool {
    element_names.iter().any(|name| name.as_bytes() == tag_name)
}

/// Accumulates text with collapsed whitespace, and stops growing soon after it exceeds
/// `max_length`.
struct ExcerptBuilder {
    text: String,
    /// Whether a space must be written before the next visible character.
    has_pending_space: bool,
    /// The maximum length of the excerpt, in grapheme clusters.
    max_length: usize,
    /// Counting grapheme clusters is slow, so it is deferred until `text` exceeds this many bytes.
    length_check_threshold: usize,
}

impl ExcerptBuilder {
    fn new(max_length: usize) -> Self {
        Self {
            text: String::new(),
            has_pending_space: false,
            max_length,
            length_check_threshold: max_length,
        }
    }

    /// Appends `text`. Each run of whitespace, control characters and byte order marks becomes one
    /// space, or nothing at the start and end of the excerpt.
    fn push_text(&mut self, text: &str) {
        for character in text.chars() {
            if character.is_whitespace() || character.is_control() || character == '\u{feff}' {
                self.has_pending_space = true;
                continue;
            }
            if self.exceeds_max_length() {
                return;
            }
            if std::mem::take(&mut self.has_pending_space) && !self.text.is_empty() {
                self.text.push(' ');
            }
            self.text.push(character);
        }
    }

    /// Returns whether the text is known to be longer than `max_length`.
    ///
    /// After a count that finds the text within the limit, this returns `false` without counting
    /// until the text has tripled in bytes. That keeps the total cost of counting linear.
    fn exceeds_max_length(&mut self) -> bool {
        if self.text.len() <= self.length_check_threshold {
            return false;
        }
        let is_too_long = self.find_grapheme_offset(self.max_length).is_some();
        if !is_too_long {
            self.length_check_threshold = self.text.len() * 3;
        }
        is_too_long
    }

    /// Returns the byte offset of the grapheme cluster at `index`, or `None` if there is none.
    fn find_grapheme_offset(&self, index: usize) -> Option<usize> {
        if self.text.is_ascii() {
            return (index < self.text.len()).then_some(index);
        }
        self.text.grapheme_indices(true).nth(index).map(|(offset, _)| offset)
    }

    /// Returns the excerpt. It is truncated and ends with `…` if the text exceeds `max_length`, or
    /// if `has_unread_content` says that the content continues past [`MAX_CONTENT_BYTES`].
    fn finish(mut self, has_unread_content: bool) -> String {
        let is_truncated = self.find_grapheme_offset(self.max_length).is_some()
            || (has_unread_content && !self.text.is_empty());
        if is_truncated {
            // The byte limit may have split the last grapheme cluster, so that one is dropped even
            // if the text is shorter than `max_length`.
            let find_last_offset =
                || self.text.grapheme_indices(true).next_back().map(|(offset, _)| offset);
            let end = self
                .find_grapheme_offset(self.max_length - 1)
                .or_else(find_last_offset)
                .unwrap_or(0);
            self.text.truncate(self.text[..end].trim_end().len());
            self.text.push('…');
        }
        self.text
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::ContentFormat::{Html, Markdown, Text};
    use super::*;
    use crate::test_support::proptest_config;

    #[test]
    fn markup_is_removed_and_visible_text_is_kept() {
        for (format, content, expected) in [
            (
                Html,
                "<style>p{}</style><p>Fish &amp; chips</p><p>Two</p><script>x()</script>",
                "Fish & chips Two",
            ),
            (
                Html,
                "<!-- wp:paragraph --><p>un<b>believ</b>able<br>line</p><!-- never closed",
                "unbelievable line",
            ),
            (Html, "<table><tr><td>a<td>b</table><ul><li>c<li>d</ul>", "a b c d"),
            (
                Html,
                "a&nbsp;&#x4e2d;&hellip; &lt;b&gt; 1 < 2 &unknown;",
                "a 中… <b> 1 < 2 &unknown;",
            ),
            (
                Html,
                "<SCRIPT>if (a<b) '</p>'</SCRIPT><svg><svg></svg><text>no</text></svg><svg/>yes",
                "yes",
            ),
            (
                Html,
                "<head><title>no</title></head><div hidden><div>no</div>no</div><img hidden>yes",
                "yes",
            ),
            (Markdown, "# Hi\n\n[a link](http://x.test) and **bold**", "Hi a link and bold"),
            (
                Markdown,
                "![picture](p.png)\r\n\r\n- one\r\n- ~~two~~\r\n\r\n> `a < b` &amp; c",
                "one two a < b & c",
            ),
            (
                Markdown,
                "| a | b |\n|---|---|\n| c | d |\n\n<script>x()</script>\n\ne[^1]\n\n[^1]: note",
                "a b c d e",
            ),
            (Text, "if a < b && c > d", "if a < b && c > d"),
            (Text, "\u{feff} a\r\n\tb\u{3000}c\u{2028}<p>&amp;\0", "a b c <p>&amp;"),
        ] {
            assert_eq!(build_excerpt(content, format, 128), expected);
        }
    }

    #[test]
    fn truncation_preserves_grapheme_clusters() {
        for grapheme in ["中", "👨‍👩‍👧‍👦", "e\u{301}", "🇯🇵", "a"] {
            assert_eq!(build_excerpt(&grapheme.repeat(9), Text, 4), grapheme.repeat(3) + "…");
            assert_eq!(build_excerpt(&grapheme.repeat(4), Text, 4), grapheme.repeat(4));
        }
        assert_eq!(build_excerpt("ab cd", Text, 4), "ab…");
        assert_eq!(build_excerpt("ab", Text, 1), "…");
    }

    #[test]
    fn content_past_byte_limit_is_ignored() {
        let content = format!("<p>seen.</p><style>{}</style><p>unseen</p>", "中".repeat(30_000));
        assert_eq!(build_excerpt(&content, Html, 128), "seen…");
    }

    const CONTENT_FRAGMENTS: &[&str] = &[
        "a",
        "word",
        " ",
        "\n",
        "中",
        "👨‍👩‍👧",
        "e\u{301}",
        "🇯🇵",
        "<p>",
        "</b>",
        "&amp;",
        "*",
        "# ",
        "[x](y)",
    ];

    proptest! {
        #![proptest_config(proptest_config(5000))]

        #[test]
        fn excerpt_is_prefix_of_full_text_within_max_length(
            content in vec(select(CONTENT_FRAGMENTS), 0..60).prop_map(|parts| parts.concat()),
            format in select(&[Text, Html, Markdown]),
            max_length in 1..40_usize,
        ) {
            let full_text = build_excerpt(&content, format, 60_000);
            prop_assert!(
                !full_text.contains("  ")
                    && !full_text.contains('\n')
                    && full_text.trim() == full_text,
                "whitespace is not collapsed in {full_text:?}"
            );

            let graphemes: Vec<_> = full_text.graphemes(true).collect();
            let expected = if graphemes.len() <= max_length {
                full_text.clone()
            } else {
                graphemes[..max_length - 1].concat().trim_end().to_owned() + "…"
            };
            prop_assert_eq!(build_excerpt(&content, format, max_length), expected);
        }
    }
}
