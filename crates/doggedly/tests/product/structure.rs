//! The source depends one way: the crates as a table says, and the modules of a crate in no circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{UseTree, Visibility};

use crate::harness::in_repository;

/// Each crate, and the crates that its `[dependencies]` must not name.
const FORBIDDEN: [(&str, &[&str]); 5] = [
    ("engine", &["api", "outbox", "server", "sqs"]),
    ("sinks", &["engine", "store"]),
    ("api", &["store", "sinks", "outbox", "server", "sqs"]),
    ("sqs", &["store", "sinks", "outbox", "server"]),
    ("outbox", &["engine", "server"]),
];

#[test]
fn crates_depend_one_way() {
    for (name, forbidden) in FORBIDDEN {
        let dependencies = &manifest(name)["dependencies"];
        for other in forbidden {
            let other_manifest = manifest(other);
            let package = other_manifest["package"]["name"].as_str().unwrap();
            assert!(dependencies.get(package).is_none(), "{name} must not depend on {other}");
        }
    }
}

fn manifest(name: &str) -> toml::Table {
    let file = in_repository(&format!("crates/{name}/Cargo.toml"));
    fs::read_to_string(file).unwrap().parse().unwrap()
}

#[test]
fn no_modules_import_each_other() {
    let mut crates = vec!["bench".to_string()];
    for entry in fs::read_dir(in_repository("crates")).unwrap() {
        crates.push(format!("crates/{}", entry.unwrap().file_name().display()));
    }
    let mut circles = Vec::new();
    for name in crates {
        if let Some(circle) = circle_in(&in_repository(&name).join("src")) {
            circles.push(format!("{name}: {circle}"));
        }
    }
    assert!(
        circles.is_empty(),
        "these modules import each other; move what they share to a file of its own:\n{}",
        circles.join("\n")
    );
}

#[test]
fn a_circle_is_found_however_it_is_written() {
    // `a` uses `b::inner` through two re-exports. Each case adds a line to the file `b/other.rs`.
    let circle_with = |line: &str| {
        let src = tempfile::tempdir().unwrap();
        fs::create_dir(src.path().join("b")).unwrap();
        for (file, text) in [
            ("lib.rs", "mod a; mod b; pub use a::A; pub use b::B as Renamed;"),
            ("a.rs", "use crate::Renamed; pub struct A;"),
            ("b/mod.rs", "mod inner; mod other; pub use self::inner::B;"),
            ("b/inner.rs", "use super::other::Other; pub struct B;"),
            ("b/other.rs", &format!("pub(super) struct Other; {line}")),
        ] {
            fs::write(src.path().join(file), text).unwrap();
        }
        circle_in(src.path())
    };
    for line in [
        "use crate::{A, b};",
        "use super::super::a::*;",
        "fn f() -> crate::a::A {}",
        "fn f() { vec![(1, crate::A)]; }",
    ] {
        assert_eq!(circle_with(line).unwrap(), "crate::a -> crate::b -> crate::a", "{line}");
    }
    assert_eq!(
        circle_with("use crate::Renamed;").unwrap(),
        "crate::b::inner -> crate::b::other -> crate::b::inner"
    );
    assert_eq!(circle_with("#[cfg(test)] mod tests { use crate::A; }"), None);
}

/// The segments of a path, such as `["crate", "queue", "send"]`.
type Segments = Vec<String>;
/// Each module, and the other modules whose items it uses.
type Graph = BTreeMap<Segments, BTreeSet<Segments>>;

/// Names one circle among the folders or files of a crate, if there is any.
fn circle_in(src: &Path) -> Option<String> {
    let root_file = if src.join("lib.rs").exists() { "lib.rs" } else { "main.rs" };
    let mut modules = Modules::new();
    read_module(&mut modules, vec!["crate".into()], src, &parse(&src.join(root_file)));

    // At depth 2, all of `crate::queue` counts as one module. At the greatest depth, each file is one.
    let greatest_depth = modules.keys().map(Vec::len).max().unwrap();
    for depth in 2..=greatest_depth {
        let graph = graph_at_depth(&modules, depth);
        let mut visited = BTreeSet::new();
        for start in graph.keys() {
            if let Some(circle) = search(&graph, start, &mut Vec::new(), &mut visited) {
                return Some(circle);
            }
        }
    }
    None
}

fn graph_at_depth(modules: &Modules, depth: usize) -> Graph {
    let shorten = |name: &Segments| name[..depth.min(name.len())].to_vec();
    let mut graph = Graph::new();
    for (name, module) in modules {
        let targets = graph.entry(shorten(name)).or_default();
        for path in &module.used {
            if let Some(target) = defining_module(modules, name, path) {
                targets.insert(shorten(&target));
            }
        }
        targets.remove(&shorten(name));
    }
    graph
}

/// Searches depth first for a way back into `trail`, which holds the modules that led to `module`.
fn search(
    graph: &Graph,
    module: &Segments,
    trail: &mut Vec<String>,
    visited: &mut BTreeSet<String>,
) -> Option<String> {
    let name = module.join("::");
    if let Some(start) = trail.iter().position(|earlier| *earlier == name) {
        return Some(format!("{} -> {name}", trail[start..].join(" -> ")));
    }
    if !visited.insert(name.clone()) {
        return None;
    }
    trail.push(name);
    for target in &graph[module] {
        if let Some(circle) = search(graph, target, trail, visited) {
            return Some(circle);
        }
    }
    trail.pop();
    None
}

/// Follows a path that is written in the module `from`, through any re-exports, to the module that defines
/// its item. Gives `None` if the path leads into no module of this crate.
fn defining_module(modules: &Modules, from: &Segments, path: &[String]) -> Option<Segments> {
    let mut current = from.clone();
    for (position, segment) in path.iter().enumerate() {
        let mut child = current.clone();
        child.push(segment.clone());
        match segment.as_str() {
            "crate" => current.truncate(1),
            "super" => current.truncate(current.len() - 1),
            "self" => {}
            _ if modules.contains_key(&child) => current = child,
            _ => {
                let Some(imported) = modules[&current].imports.get(segment) else {
                    return (position > 0).then_some(current);
                };
                // An import such as `use anyhow::anyhow` would otherwise be followed for ever.
                if imported[0] == *segment {
                    return None;
                }
                let whole_path = [imported, &path[position + 1..]].concat();
                return defining_module(modules, &current, &whole_path);
            }
        }
    }
    Some(current)
}

/// The modules of a crate, by their full paths.
type Modules = BTreeMap<Segments, Module>;

#[derive(Default)]
struct Module {
    /// The path behind each name that a `use` or a `pub use` brings in.
    imports: BTreeMap<String, Segments>,
    /// The paths in its code and in its private `use` lines. A re-export alone is not a use.
    used: Vec<Segments>,
}

fn parse(file: &Path) -> Vec<syn::Item> {
    syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap().items
}

/// Adds a module and all modules below it, whose files are in `folder`.
fn read_module(modules: &mut Modules, name: Segments, folder: &Path, items: &[syn::Item]) {
    let mut module = Module::default();
    for item in items {
        let syn::Item::Mod(child) = item else {
            module.visit_item(item);
            continue;
        };
        if child.attrs.iter().any(is_cfg_test) {
            continue;
        }
        let mut child_name = name.clone();
        child_name.push(child.ident.to_string());
        let child_folder = folder.join(child.ident.to_string());
        let child_items = match &child.content {
            Some((_, inline_items)) => inline_items,
            None if child_folder.join("mod.rs").exists() => &parse(&child_folder.join("mod.rs")),
            None => &parse(&child_folder.with_extension("rs")),
        };
        read_module(modules, child_name, &child_folder, child_items);
    }
    modules.insert(name, module);
}

fn is_cfg_test(attribute: &syn::Attribute) -> bool {
    attribute.path().is_ident("cfg")
        && attribute.parse_args::<syn::Ident>().is_ok_and(|condition| condition == "test")
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tree: &UseTree, is_reexport: bool) {
        let name = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree, is_reexport);
                }
                return;
            }
            UseTree::Glob(_) => {
                assert!(!is_reexport, "re-export the items of {} by name", path.join("::"));
                return self.used.push(path);
            }
            UseTree::Name(item) if item.ident == "self" => path.last().unwrap().clone(),
            UseTree::Name(item) => {
                path.push(item.ident.to_string());
                item.ident.to_string()
            }
            UseTree::Rename(item) => {
                path.push(item.ident.to_string());
                item.rename.to_string()
            }
        };
        if !is_reexport {
            self.used.push(path.clone());
        }
        self.imports.insert(name, path);
    }

    fn add_path(&mut self, path: Segments) {
        // A single word in lower case is mostly a variable, which may well have a module's name.
        let is_type = path.first().is_some_and(|word| word.starts_with(char::is_uppercase));
        if path.len() > 1 || is_type {
            self.used.push(path);
        }
    }

    /// A macro's input has no fixed syntax, so any words that are joined by `::` count as a path.
    fn add_paths_in(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut colons = 0;
        for token in tokens {
            match token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(word) => {
                    if colons != 2 {
                        self.add_path(std::mem::take(&mut path));
                    }
                    path.push(word.to_string());
                }
                TokenTree::Group(group) => self.add_paths_in(group.stream()),
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
            }
            colons = 0;
        }
        self.add_path(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let is_reexport = !matches!(item.vis, Visibility::Inherited);
        self.add_use(Segments::new(), &item.tree, is_reexport);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_paths_in(call.tokens.clone());
        visit::visit_macro(self, call);
    }

    /// `pub(in crate::queue)` names a module, but uses nothing of it.
    fn visit_visibility(&mut self, _: &Visibility) {}
}
