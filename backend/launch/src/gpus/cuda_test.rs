//! The helper with which `skep doctor` tries a sandbox's cards.
//!
//! It starts CUDA as a program would. `nvidia-smi` would prove too little, since that works in
//! sandboxes in which CUDA does not.

use std::ffi::{CStr, CString, c_int, c_uint, c_void};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};

use super::GpuPlatform;
use super::software::DRIVER_LIBRARY;
use crate::setup::runtime::Runtime;

/// Prints what went wrong, if anything did.
pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let runtime = Runtime::load()?;
    if let Err(fault) = try_cards(&runtime) {
        println!("{fault:#}");
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

fn try_cards(runtime: &Runtime) -> anyhow::Result<()> {
    let expected = runtime.gpus.count(GpuPlatform::Cuda);
    let found = if expected > 0 { start_cuda() } else { Ok(0) };
    if found.as_ref().is_ok_and(|&found| found >= expected)
        && runtime.gpus.count(GpuPlatform::Rocm) == 0
    {
        return Ok(());
    }

    // A device that cannot be opened explains more than CUDA's number for the failure does.
    let mut faults = Vec::new();
    match found {
        Ok(found) if found < expected => {
            faults.push(format!("CUDA finds {found} of the {expected} cards"));
        }
        Ok(_) => {}
        Err(fault) => faults.push(fault.to_string()),
    }
    let mut devices: Vec<&Path> = runtime
        .gpus
        .cards
        .iter()
        .map(|card| card.path.as_path())
        .collect();
    if runtime.gpus.count(GpuPlatform::Rocm) > 0 {
        devices.extend(GpuPlatform::Rocm.control_devices().iter().map(Path::new));
    }
    if let Err(fault) = devices.into_iter().try_for_each(open_device) {
        faults.push(format!("{fault:#}"));
    }
    ensure!(faults.is_empty(), faults.join(", and "));
    Ok(())
}

fn open_device(path: &Path) -> anyhow::Result<()> {
    let is_device = path
        .metadata()
        .is_ok_and(|file| file.file_type().is_char_device());
    let opened = std::fs::File::options()
        .read(true)
        .write(is_device)
        .open(path);
    opened
        .map(drop)
        .with_context(|| format!("a job cannot open {}", path.display()))
}

/// Returns the number of cards that CUDA finds.
#[allow(unsafe_code)]
fn start_cuda() -> anyhow::Result<usize> {
    let name = CString::new(DRIVER_LIBRARY)?;
    // SAFETY: the name ends with a zero, and this process exists in order to run the library.
    let library = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) };
    ensure!(!library.is_null(), "a job cannot load {DRIVER_LIBRARY}");
    let function = |name: &CStr| {
        // SAFETY: the library stays loaded, and the name ends with a zero.
        let address = unsafe { libc::dlsym(library, name.as_ptr()) };
        (!address.is_null()).then_some(address)
    };
    let (Some(init), Some(get_count)) = (function(c"cuInit"), function(c"cuDeviceGetCount")) else {
        bail!("{DRIVER_LIBRARY} lacks cuInit or cuDeviceGetCount");
    };

    // SAFETY: cuda.h declares the function so.
    let init = unsafe { std::mem::transmute::<*mut c_void, extern "C" fn(c_uint) -> c_int>(init) };
    // SAFETY: cuda.h declares this one so too.
    let get_count = unsafe {
        std::mem::transmute::<*mut c_void, extern "C" fn(&mut c_int) -> c_int>(get_count)
    };
    let status = init(0);
    ensure!(status == 0, "cuInit fails with error {status}");
    let mut count = 0;
    let status = get_count(&mut count);
    ensure!(status == 0, "cuDeviceGetCount fails with error {status}");
    Ok(usize::try_from(count)?)
}
