//! Checks the `use` items in `src/` against the layers in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::{Item, UseTree};

/// A module may import only from the layers after its own.
const LAYERS: &[&[&str]] = &[
    &["cli"],
    &["app"],
    &["http"],
    &["service"],
    &["ranker", "export"],
    &["cluster"],
    &["cards", "snapshot"],
    &["source"],
    &["redis_store", "reference_schema"],
    &["render"],
    &["config"],
    &["ranking"],
    &["telemetry", "resilience", "runtime", "test_support"],
];

/// A path below the crate root, such as `["ranker", "task"]`.
type ModulePath = Vec<String>;

#[test]
fn imports_point_down_the_layers() {
    let find_layer = |path: &ModulePath| {
        let index = LAYERS.iter().position(|layer| layer.contains(&&*path[0]));
        index.unwrap_or_else(|| panic!("{path:?} is in no layer"))
    };
    for (importer, imported) in collect_imports() {
        let is_allowed =
            importer[0] == imported[0] || find_layer(&importer) < find_layer(&imported);
        assert!(is_allowed, "{importer:?} imports {imported:?}");
    }
}

#[test]
fn files_and_directories_have_no_import_cycle() {
    // Each import becomes an edge between two siblings, where the two paths diverge.
    let mut graph: BTreeMap<ModulePath, BTreeSet<ModulePath>> = BTreeMap::new();
    for (importer, imported) in collect_imports() {
        if let Some(depth) = importer.iter().zip(&imported).position(|(a, b)| a != b) {
            graph
                .entry(importer[..=depth].to_vec())
                .or_default()
                .insert(imported[..=depth].to_vec());
        }
    }
    // Removing the nodes that import no remaining node leaves only those that lead to a cycle.
    while let Some((leaf, _)) =
        graph.iter().find(|(_, to)| !to.iter().any(|to| graph.contains_key(to)))
    {
        graph.remove(&leaf.clone());
    }
    assert!(graph.is_empty(), "there is a cycle among {:#?}", graph.keys());
}

/// Returns the importing and the imported file of each top-level import within the crate. Each
/// file is its module path plus `self`, which distinguishes a `mod.rs` from its directory.
fn collect_imports() -> Vec<(ModulePath, ModulePath)> {
    let mut files = BTreeMap::new();
    parse_directory(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut files);
    let identify_file = |module: &[String]| [module, &["self".to_owned()]].concat();
    let mut imports = Vec::new();
    for (module, file) in &files {
        for item in &file.items {
            let Item::Use(item) = item else { continue };
            for path in flatten_use_tree(&item.tree) {
                let base = match &*path[0] {
                    "crate" => &[],
                    "self" => &module[..],
                    "super" => &module[..module.len() - 1],
                    _ => continue,
                };
                let path = [base, &path[1..]].concat();
                let mut prefixes = (1..=path.len()).rev().map(|length| &path[..length]);
                let imported = prefixes.find(|prefix| files.contains_key(*prefix)).unwrap();
                imports.push((identify_file(module), identify_file(imported)));
            }
        }
    }
    assert!(imports.len() > files.len(), "found only {} imports", imports.len());
    imports
}

/// Parses every file under `directory`, which holds the module `parent`, into `files`.
fn parse_directory(
    directory: &Path,
    parent: &[String],
    files: &mut BTreeMap<ModulePath, syn::File>,
) {
    for entry in directory.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let module = if name == "mod" { parent.to_vec() } else { [parent, &[name]].concat() };
        if path.is_dir() {
            parse_directory(&path, &module, files);
        } else {
            files.insert(module, syn::parse_file(&std::fs::read_to_string(path).unwrap()).unwrap());
        }
    }
}

/// Expands a tree such as `a::{b, c::d}` to its paths, `a::b` and `a::c::d`.
fn flatten_use_tree(tree: &UseTree) -> Vec<ModulePath> {
    match tree {
        UseTree::Path(path) => {
            let suffixes = flatten_use_tree(&path.tree).into_iter();
            suffixes.map(|suffix| [vec![path.ident.to_string()], suffix].concat()).collect()
        }
        UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        UseTree::Rename(rename) => vec![vec![rename.ident.to_string()]],
        UseTree::Glob(_) => vec![vec![]],
        UseTree::Group(group) => group.items.iter().flat_map(flatten_use_tree).collect(),
    }
}
