//! Renders the files of an export other than a list's JSON: the index, JavaScript and HTML.

use std::fmt::Write;

use anyhow::Result;
use html_escape::{encode_double_quoted_attribute, encode_text};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::render::{List, ListBody};

/// The content of `index.json`.
#[derive(Serialize, Deserialize)]
pub struct Index {
    pub lists: Vec<IndexEntry>,
}

#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct IndexEntry {
    pub board: String,
    pub category: Option<String>,
    pub path: String,
}

/// Renders `list` as a JavaScript module. It is escaped so that it is also safe inside a `<script>`
/// element.
pub fn render_js_module(list: &List) -> Result<String> {
    let json = str::from_utf8(&list.body.plain)?;
    let escaped =
        json.replace('<', "\\u003c").replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029");
    Ok(format!("export default {escaped};\n"))
}

/// Renders `list` as HTML that works both as a page and as a server-side include.
pub fn render_html(list: &List) -> Result<String> {
    #[derive(Deserialize)]
    struct HtmlItem {
        title: String,
        #[serde(rename = "abstract")]
        excerpt: String,
        #[serde(default)]
        url: Value,
    }
    let list: ListBody<HtmlItem> = serde_json::from_slice(&list.body.plain)?;
    let mut html = String::from("<!doctype html>\n<meta charset=\"utf-8\">\n");
    writeln!(
        html,
        "<ol class=\"hotlist\" data-board=\"{}\" data-version=\"{}\">",
        list.board, list.version
    )?;
    for item in list.items {
        let title = encode_text(&item.title);
        match item.url.as_str().filter(|url| is_web_link(url)) {
            Some(url) => {
                write!(html, "<li><a href=\"{}\">{title}</a>", encode_double_quoted_attribute(url))?
            }
            None => write!(html, "<li><span>{title}</span>")?,
        }
        if !item.excerpt.is_empty() {
            write!(html, "<p>{}</p>", encode_text(&item.excerpt))?;
        }
        html.push_str("</li>\n");
    }
    Ok(html + "</ol>\n")
}

/// Whether `link` is relative or HTTP. It is parsed as a browser would parse it, so that no
/// spelling of `javascript:` is accepted.
fn is_web_link(link: &str) -> bool {
    let resolved = Url::parse("https://relative.invalid/").and_then(|base| base.join(link));
    !link.trim().is_empty() && resolved.is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}
