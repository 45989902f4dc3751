//! Compiles the probe into shared libraries, which the binary carries, and generates the Rust side
//! of the probe's record.

mod layout;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Child;

const COMMON_SOURCES: [&str; 5] = [
    "probe/exceptions.c",
    "probe/probe.c",
    "probe/sanitizers.c",
    "probe/stack.c",
    "probe/writes.c",
];

fn main() {
    println!("cargo::rerun-if-changed=probe");
    let out_dir = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));

    let header = fs::read_to_string("probe/watch/record.h").expect("the header is there");
    fs::write(out_dir.join("layout.rs"), layout::translate(&header)).expect("OUT_DIR is writable");

    // There is one library without the watch, and one for each family of MPIs.
    let watch_sources = sources_in(Path::new("probe/watch"));
    let compilers = [
        start_compiler("unwatched", &["probe/unwatched.c".into()], &out_dir),
        start_compiler("open_mpi", &watch_sources, &out_dir),
        start_compiler("mpich", &watch_sources, &out_dir),
    ];
    for mut compiler in compilers {
        let status = compiler.wait().expect("the compiler was started");
        assert!(status.success(), "the probe did not compile");
    }
}

/// Returns the C files in a folder and in the folders beneath it.
fn sources_in(folder: &Path) -> Vec<PathBuf> {
    let mut sources = Vec::new();
    for entry in fs::read_dir(folder)
        .expect("the sources are there")
        .flatten()
    {
        let path = entry.path();
        if path.is_dir() {
            sources.extend(sources_in(&path));
        } else if path.extension().is_some_and(|extension| extension == "c") {
            sources.push(path);
        }
    }
    sources.sort();
    sources
}

fn start_compiler(variant: &str, sources: &[PathBuf], out_dir: &Path) -> Child {
    let tool = cc::Build::new().opt_level(2).debug(false).get_compiler();
    let mut command = tool.to_command();
    command.args(["-shared", "-fPIC", "-s", "-Wno-missing-field-initializers"]);
    command.arg(format!("-D{}", variant.to_uppercase()));

    // Binding a symbol at its first call would take more stack than an exiting thread may have.
    command.arg("-Wl,-z,now");
    // The probe finds the real functions through its caller's address, which a tail call would hide.
    command.arg("-fno-optimize-sibling-calls");
    // Sums of hashes are meant to overflow.
    command.arg("-fwrapv");
    // A program's error handler may throw an exception through a call.
    command.arg("-fexceptions");
    // Wide loads of fresh stores would stall a call.
    command.arg("-fno-tree-vectorize");
    // A call passes through several files, which must be inlined into each other.
    if tool.is_like_gnu() {
        command.arg("-flto");
    }

    command
        .args(COMMON_SOURCES)
        .args(sources)
        .args(["-ldl", "-pthread"]);
    command.arg("-o").arg(out_dir.join(format!("{variant}.so")));
    command.spawn().expect("there is a C compiler")
}
