//! Compiles the probe into a shared library, which the binary carries.

fn main() {
    println!("cargo::rerun-if-changed=probe");
    let library = std::path::Path::new(&std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR")).join("probe.so");
    let mut compiler = cc::Build::new().opt_level(2).debug(false).get_compiler().to_command();
    // The probe finds the real functions through its caller's address, which a tail call would hide.
    // Binding a symbol at its first call would take more stack than an exiting thread may have.
    compiler
        .args([
            "-shared",
            "-fPIC",
            "-Wl,-z,now",
            "-fno-optimize-sibling-calls",
            "probe/probe.c",
            "probe/stack.c",
            "-ldl",
            "-o",
        ])
        .arg(library);
    assert!(compiler.status().is_ok_and(|status| status.success()), "{compiler:?} failed");
}
