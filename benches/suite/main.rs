//! The benchmark binary. `benches/run.sh` runs it, and `docs/performance.md` describes the method.

#![allow(clippy::unwrap_used)]

#[path = "../../tests/support/mod.rs"]
mod support;

mod baselines;
mod cards;
mod dataset;
mod faults;
mod live;
mod load;
mod measure;
mod rank;
mod refresh;
mod serve;
mod wide;

/// The serializing baseline server runs in this binary, so it must use hotlist's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let mut arguments: Vec<String> =
        std::env::args().skip(1).filter(|name| name != "--bench").collect();
    if let [flag, port, list_path] = &arguments[..]
        && flag == baselines::SERIALIZER_FLAG
    {
        return baselines::run_serializing_server(port.parse().unwrap(), list_path);
    }
    if arguments.is_empty() {
        arguments = ["serve", "refresh", "rank", "live", "cards", "wide"].map(String::from).into();
    }
    rlimit::increase_nofile_limit(30_000).unwrap();
    for name in arguments {
        println!("\n## {name}");
        match name.as_str() {
            "serve" => serve::run(),
            "refresh" => refresh::run(),
            "huge" => refresh::run_huge(),
            "rank" => rank::run(),
            "live" => live::run(),
            "cards" => cards::run(),
            "wide" => wide::run(),
            "faults" => faults::run(),
            _ => panic!("unknown benchmark: {name}"),
        }
    }
}
