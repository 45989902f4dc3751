//! Bundles `scripts/` and its npm packages into `OUT_DIR`.
//!
//! The work happens in `OUT_DIR`, so the source tree stays untouched and may be read-only.
//! `SKEP_BUNDLE=DIR` takes ready bundles from there instead, for builds without Node.js.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// The files that are made, all of which `SKEP_BUNDLE` must hold. Every page loads `app.js`. The
/// editor, the terminal and the API reference each have a bundle of their own, since their
/// libraries are large.
const BUNDLES: [&str; 6] = [
    "app.js",
    "editor.js",
    "terminal.js",
    "reference.js",
    "uplot.css",
    "xterm.css",
];

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    // The manual is embedded, and Cargo would not notice a new page by itself.
    println!("cargo::rerun-if-changed=../docs");
    println!("cargo::rerun-if-env-changed=SKEP_BUNDLE");
    if let Some(ready) = env::var_os("SKEP_BUNDLE") {
        println!("cargo::rerun-if-changed={}", ready.display());
        return copy_bundles(Path::new(&ready), &out);
    }

    for input in ["scripts", "package.json", "package-lock.json"] {
        println!("cargo::rerun-if-changed={input}");
    }
    install_packages(&out)?;
    bundle(&out)
}

fn copy_bundles(ready: &Path, out: &Path) -> io::Result<()> {
    for name in BUNDLES {
        fs::copy(ready.join(name), out.join(name)).map_err(|error| {
            io::Error::other(format!("Cannot copy {name} from SKEP_BUNDLE: {error}"))
        })?;
    }
    Ok(())
}

/// Installs the npm packages, unless they were already installed from the same lockfile.
fn install_packages(out: &Path) -> io::Result<()> {
    let installed_lock = out.join("node_modules/installed-from.json");
    let lock = fs::read("package-lock.json")?;
    if fs::read(&installed_lock).is_ok_and(|installed| installed == lock) {
        return Ok(());
    }

    fs::copy("package.json", out.join("package.json"))?;
    fs::write(out.join("package-lock.json"), &lock)?;
    run(Command::new("npm")
        .args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"])
        .current_dir(out));
    fs::write(installed_lock, lock)
}

fn bundle(out: &Path) -> io::Result<()> {
    let packages = out.join("node_modules");
    run(Command::new(packages.join(".bin/esbuild"))
        .args([
            "scripts/app.ts",
            "scripts/editor.ts",
            "scripts/terminal.ts",
            "scripts/reference.ts",
        ])
        .args(["--bundle", "--minify", "--format=esm", "--target=es2022"])
        .arg("--log-level=warning")
        .arg(format!("--outdir={}", out.display()))
        .env("NODE_PATH", &packages));
    fs::copy(
        packages.join("uplot/dist/uPlot.min.css"),
        out.join("uplot.css"),
    )?;
    fs::copy(
        packages.join("@xterm/xterm/css/xterm.css"),
        out.join("xterm.css"),
    )?;
    Ok(())
}

fn run(command: &mut Command) {
    match command.status() {
        Ok(status) => assert!(status.success(), "{command:?} failed"),
        Err(error) => panic!(
            "The pages need Node.js and npm to build ({error}). Install them, or set \
             SKEP_BUNDLE."
        ),
    }
}
