//! Bundles `scripts/` and its npm packages into `OUT_DIR`: `app.js` for all pages, and `editor.js`.
//!
//! The work happens in `OUT_DIR`, so the source tree stays untouched and may be read-only.
//! `SKEP_BUNDLE=DIR` takes ready bundles from there instead, for builds without Node.js.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    println!("cargo::rerun-if-env-changed=SKEP_BUNDLE");
    if let Some(ready) = env::var_os("SKEP_BUNDLE") {
        println!("cargo::rerun-if-changed={}", ready.display());
        return ["app.js", "editor.js"]
            .iter()
            .try_for_each(|name| fs::copy(Path::new(&ready).join(name), out.join(name)).map(drop));
    }
    for input in ["scripts", "package.json", "package-lock.json"] {
        println!("cargo::rerun-if-changed={input}");
    }

    let installed = out.join("node_modules/installed-from.json");
    let lock = fs::read("package-lock.json")?;
    if fs::read(&installed).ok().as_ref() != Some(&lock) {
        fs::copy("package.json", out.join("package.json"))?;
        fs::write(out.join("package-lock.json"), &lock)?;
        run(Command::new("npm")
            .args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"])
            .current_dir(&out));
        fs::write(installed, lock)?;
    }
    run(Command::new(out.join("node_modules/.bin/esbuild"))
        .args([
            "scripts/app.ts",
            "scripts/editor.ts",
            "--bundle",
            "--minify",
            "--format=esm",
            "--target=es2022",
            "--log-level=warning",
        ])
        .arg(format!("--outdir={}", out.display()))
        .env("NODE_PATH", out.join("node_modules")));
    Ok(())
}

fn run(command: &mut Command) {
    match command.status() {
        Ok(status) => assert!(status.success(), "{command:?} failed"),
        Err(error) => panic!(
            "The pages need Node.js and npm to build ({error}). Install them, or set SKEP_BUNDLE."
        ),
    }
}
