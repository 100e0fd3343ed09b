//! Writes the files of one snapshot, and deletes those of lists that no longer exist.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::files::{Index, IndexEntry, render_html, render_js_module};
use super::paths::{
    INDEX_PATH, format_compressed_path, format_list_path, format_overall_path, is_export_path,
};
use super::target::Target;
use crate::config::{Config, Export, is_valid_board_name};
use crate::render::{Body, Encoding, List, ListKey, Snapshot};
use crate::runtime::cpu_count;

const MAX_CONCURRENT_UPLOADS: usize = 16;

pub struct Exporter {
    config: Arc<Config>,
    target: Target,
    last_snapshot: Option<Arc<Snapshot>>,
    /// The paths of the list files that exist in the target.
    existing_files: BTreeSet<String>,
}

impl Exporter {
    /// Opens `destination`, and finds the files of earlier exports: under the boards of `config`,
    /// and under those in the existing index.
    pub async fn open(destination: &Export, config: &Arc<Config>) -> Result<Self> {
        let target = Target::open(destination, config)?;
        let index = target.read_file(INDEX_PATH).await?;
        let index = index.and_then(|json| serde_json::from_slice::<Index>(&json).ok());
        let mut board_names: BTreeSet<_> =
            config.articles.boards.iter().map(|board| board.name.clone()).collect();
        board_names.extend(index.into_iter().flat_map(|index| index.lists).map(|list| list.board));
        let mut existing_files = BTreeSet::new();
        for board_name in board_names.iter().filter(|name| is_valid_board_name(name)) {
            let paths = target.list_files(board_name).await?;
            existing_files.extend(paths.into_iter().filter(|path| is_export_path(path)));
        }
        Ok(Self { config: config.clone(), target, last_snapshot: None, existing_files })
    }

    /// Whether the target has no list files.
    pub fn is_empty(&self) -> bool {
        self.existing_files.is_empty()
    }

    /// Writes the lists that changed since the last call, then the index, and then deletes the
    /// files that the index no longer refers to.
    pub async fn write_snapshot(&mut self, snapshot: Arc<Snapshot>) -> Result<()> {
        let mut changed_lists: Vec<_> =
            snapshot.iter_changed_lists(self.last_snapshot.as_deref()).collect();
        // The overall lists are written first, since they have the most readers.
        changed_lists.sort_by_key(|((_, category), _)| category.is_some());
        let writes: Vec<_> =
            changed_lists.into_iter().map(|(key, list)| self.write_list(key, list)).collect();
        // Writing to a directory is bound by compression, whose queue requests wait in too.
        let concurrency =
            if self.target.is_directory() { cpu_count() } else { MAX_CONCURRENT_UPLOADS };
        stream::iter(writes).buffer_unordered(concurrency).try_collect::<()>().await?;

        let mut lists: Vec<_> =
            snapshot.iter_lists().map(|(key, _)| self.build_index_entry(key)).collect();
        lists.sort();
        let expected_files: BTreeSet<_> =
            lists.iter().flat_map(|list| self.get_paths(list)).collect();
        let index = Body::new(serde_json::to_vec(&Index { lists })?.into());
        self.write_json(INDEX_PATH, &index).await?;
        for path in self.existing_files.difference(&expected_files) {
            self.target.delete_file(path).await?;
        }
        (self.existing_files, self.last_snapshot) = (expected_files, Some(snapshot));
        Ok(())
    }

    /// Writes `list` as JSON, and an overall list also as a JavaScript module and as HTML.
    async fn write_list(&self, key: ListKey<'_>, list: &List) -> Result<()> {
        let IndexEntry { board, category, path } = self.build_index_entry(key);
        if category.is_none() {
            for (extension, content) in
                [("js", render_js_module(list)?), ("html", render_html(list)?)]
            {
                self.target
                    .write_file(&format_overall_path(&board, extension), content.into())
                    .await?;
            }
        }
        self.write_json(&path, &list.body).await
    }

    /// Writes the compressed copies of `body`, and then `body` itself at `path`.
    async fn write_json(&self, path: &str, body: &Body) -> Result<()> {
        for &encoding in self.get_encodings() {
            let compressed = body.get_or_compress(encoding).await.clone();
            self.target.write_file(&format_compressed_path(path, encoding), compressed).await?;
        }
        self.target.write_file(path, body.plain.clone()).await
    }

    fn build_index_entry(&self, (board_index, category): ListKey) -> IndexEntry {
        let board = self.config.articles.boards[board_index].name.clone();
        let path = format_list_path(&board, category);
        IndexEntry { board, category: category.map(str::to_owned), path }
    }

    /// Returns the paths of the files of `list`, and of its board's JavaScript and HTML files.
    fn get_paths(&self, list: &IndexEntry) -> Vec<String> {
        let encodings = self.get_encodings().iter();
        let compressed = encodings.map(|encoding| format_compressed_path(&list.path, *encoding));
        let others = ["js", "html"].map(|extension| format_overall_path(&list.board, extension));
        compressed.chain(others).chain([list.path.clone()]).collect()
    }

    /// Returns the encodings of the compressed copies. A bucket has none, because it cannot select
    /// a file by `Accept-Encoding`.
    fn get_encodings(&self) -> &'static [Encoding] {
        if self.target.is_directory() { &Encoding::ALL } else { &[] }
    }
}
