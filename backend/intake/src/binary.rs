//! Checks that an uploaded program can run here as an MPI job.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use elf::endian::AnyEndian;
use elf::{ElfStream, abi};
use skep_model::Invalid;

use crate::Input;

fn magic(content: &Path) -> Vec<u8> {
    let mut magic = Vec::new();
    // A file that cannot be read is of no known kind, and is refused as such.
    let _ = File::open(content).and_then(|file| file.take(4).read_to_end(&mut magic));
    magic
}

/// Uploads carry no mode, so this goes by content.
pub fn is_executable(content: &Path) -> bool {
    matches!(magic(content)[..], [0x7f, b'E', b'L', b'F'] | [b'#', b'!', ..])
}

pub(crate) fn check(main: &Input, architectures: &[&str]) -> Result<(), Invalid> {
    const INSTEAD: &str = "Upload its source instead, and Skep will compile it.";
    let fault = match magic(&main.content)[..] {
        [0x7f, b'E', b'L', b'F'] => match inspect(&main.content) {
            Err(_) => "is a damaged or incomplete program. Upload it again.".to_owned(),
            Ok((arch, _)) if !architectures.is_empty() && !architectures.contains(&arch) => {
                format!("is built for {arch} processors, and the nodes have {}. {INSTEAD}", architectures.join(" and "))
            }
            // Under Open MPI's launcher it would run as several programs of one rank each.
            Ok((_, libraries)) => match libraries.iter().find(|name| name.starts_with("libmpich") || *name == "libmpi.so.12") {
                Some(library) => format!("is linked to MPICH ({library}), and this cluster runs Open MPI. {INSTEAD}"),
                None => return Ok(()),
            },
        },
        [] => "is empty.".to_owned(),
        [b'M', b'Z', ..] => format!("is a Windows program. {INSTEAD}"),
        [0xcf, 0xfa, 0xed, 0xfe] | [0xca, 0xfe, 0xba, 0xbe] => format!("is a macOS program. {INSTEAD}"),
        [b'#', b'!', ..] => "is a script. To run it, give a command that starts it.".to_owned(),
        _ => "is neither a Linux program nor a source file (.c, .cpp, .f, .f90). Put one of those first, or give a command.".to_owned(),
    };
    Err(Invalid(format!("\"{}\" {fault}", main.file.path)))
}

/// The processor, named as Rust names it, and the libraries that the program needs.
fn inspect(content: &Path) -> Result<(&'static str, Vec<String>), elf::ParseError> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(content)?)?;
    let arch = match elf.ehdr.e_machine {
        abi::EM_X86_64 => "x86_64",
        abi::EM_AARCH64 => "aarch64",
        abi::EM_386 => "x86",
        abi::EM_ARM => "arm",
        abi::EM_PPC64 => "powerpc64",
        abi::EM_RISCV => "riscv64",
        _ => "other",
    };
    let needed = elf.dynamic()?.into_iter().flatten().filter(|entry| entry.d_tag == abi::DT_NEEDED);
    let offsets: Vec<u64> = needed.map(|entry| entry.d_val()).take(1024).collect();
    let Some(&header) = elf.section_header_by_name(".dynstr")? else { return Ok((arch, Vec::new())) };
    let names = elf.section_data_as_strtab(&header)?;
    let name = |&offset: &u64| Ok(names.get(offset as usize)?.chars().take(64).collect());
    Ok((arch, offsets.iter().map(name).collect::<Result<_, elf::ParseError>>()?))
}
