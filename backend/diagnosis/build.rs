//! Compiles the probe into shared libraries, which the binary carries: one for each family of MPIs, and one
//! without the watch.

use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=probe");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let files = std::fs::read_dir("probe/watch")
        .expect("the sources are there")
        .flatten()
        .map(|entry| entry.path());
    let mut watch: Vec<_> = files
        .filter(|path| path.extension().is_some_and(|ending| ending == "c"))
        .collect();
    watch.sort();
    let variants = [
        ("unwatched", &[PathBuf::from("probe/unwatched.c")][..]),
        ("open_mpi", &watch),
        ("mpich", &watch),
    ];
    let compilers = variants.map(|(name, sources)| {
        let tool = cc::Build::new().opt_level(2).debug(false).get_compiler();
        let mut compiler = tool.to_command();
        // The probe finds the real functions through its caller's address, which a tail call would hide.
        // Binding a symbol at its first call would take more stack than an exiting thread may have.
        compiler.args([
            "-shared",
            "-fPIC",
            "-s",
            "-Wl,-z,now",
            "-fno-optimize-sibling-calls",
        ]);
        // Hashes are summed as they come, and a program's error handler may throw through a call.
        compiler.args([
            "-fwrapv",
            "-fexceptions",
            "-Wno-missing-field-initializers",
            &format!("-D{}", name.to_uppercase()),
        ]);
        // A call passes through several files, and wide loads of fresh stores would stall it.
        compiler
            .args(tool.is_like_gnu().then_some("-flto"))
            .arg("-fno-tree-vectorize");
        compiler
            .args(["probe/probe.c", "probe/stack.c", "probe/writes.c"])
            .args(sources)
            .args(["-ldl", "-pthread", "-o"]);
        compiler
            .arg(out.join(format!("{name}.so")))
            .spawn()
            .expect("there is a C compiler")
    });
    for mut compiler in compilers {
        assert!(
            compiler.wait().is_ok_and(|status| status.success()),
            "the probe did not compile"
        );
    }
}
