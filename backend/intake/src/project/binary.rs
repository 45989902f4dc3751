//! Checks that an uploaded program can run here, and finds the MPI that it was built for.

use std::collections::BTreeSet;
use std::fs::File;

use elf::endian::AnyEndian;
use elf::{ElfStream, abi};
use skep_model::FilePath;

use crate::error::{Result, refuse};
use crate::{Cluster, Input};

const ELF: &[u8] = b"\x7fELF";

fn foreign_system(start: &[u8]) -> Option<&'static str> {
    match start {
        [b'M', b'Z', 0x90 | 0x78 | 0x50, ..] => Some("Windows"),
        [0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => Some("macOS"),
        _ => None,
    }
}

/// Returns whether a file that begins with `start` is machine code for any system.
pub(crate) fn is_machine_code(start: &[u8]) -> bool {
    start.starts_with(ELF) || foreign_system(start).is_some()
}

pub(crate) fn is_library(path: &FilePath) -> bool {
    path.file_name().ends_with(".so") || path.file_name().contains(".so.")
}

pub(crate) fn is_named_like_a_program(path: &FilePath) -> bool {
    !is_library(path)
        && !matches!(
            path.stem_and_extension().1,
            "o" | "a" | "dll" | "dylib" | "class"
        )
}

/// What a program was linked for.
#[derive(Default)]
pub(crate) struct Linkage {
    /// The family of its MPI, which is `openmpi` or `mpich`.
    pub family: Option<&'static str>,
    /// The folders in which it looks for its libraries.
    pub search_path: String,
    pub arch: &'static str,
}

/// Refuses a program that cannot run on the nodes, and returns what it was linked for.
pub(crate) fn check(program: &Input, cluster: &Cluster) -> Result<Linkage> {
    const UPLOAD_SOURCE: &str = "Upload its source instead, and Skep will compile it.";
    let name = &program.path;
    let start = program.first_bytes(8)?;
    if let Some(system) = foreign_system(&start) {
        return refuse(format!(
            "\"{name}\" is a {system} program, and the nodes run Linux. {UPLOAD_SOURCE}"
        ));
    }
    let Ok(found) = inspect(program) else {
        return refuse(format!(
            "\"{name}\" is a damaged or incomplete program. Upload it again."
        ));
    };
    if start[7] == abi::ELFOSABI_FREEBSD {
        return refuse(format!(
            "\"{name}\" is a FreeBSD program, and the nodes run Linux. {UPLOAD_SOURCE}"
        ));
    }

    let architectures: BTreeSet<&str> = cluster.view.nodes.iter().map(|node| &*node.arch).collect();
    if !architectures.is_empty() && !architectures.contains(found.arch) {
        return refuse(format!(
            "\"{name}\" is built for {} processors, and the nodes have {}. {UPLOAD_SOURCE}",
            found.arch,
            Vec::from_iter(architectures).join(" and ")
        ));
    }
    if found.is_object || is_library(name) {
        return refuse(format!(
            "\"{name}\" is an object file or a library, and not a program. {UPLOAD_SOURCE}"
        ));
    }

    let family = match skep_model::linked_family(&found.libraries) {
        Some(family) => Some(family),
        None => statically_linked_family(program)?,
    };
    Ok(Linkage {
        family,
        search_path: found.search_path,
        arch: found.arch,
    })
}

/// Recognises an MPI that is linked statically by the names that it leaves in the program.
fn statically_linked_family(program: &Input) -> Result<Option<&'static str>> {
    let _guard = program.lock_if_large();
    let bytes = std::fs::read(&program.content)?;
    let contains = |name: &[u8]| memchr::memmem::find(&bytes, name).is_some();
    if contains(b"MPIR_CVAR_") {
        Ok(Some("mpich"))
    } else if contains(b"ompi_mpi_") {
        Ok(Some("openmpi"))
    } else {
        Ok(None)
    }
}

struct Elf {
    /// The processor, by the name that Rust has for it.
    arch: &'static str,
    is_object: bool,
    libraries: Vec<String>,
    search_path: String,
}

fn inspect(program: &Input) -> Result<Elf, elf::ParseError> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(&program.content)?)?;
    let arch = match elf.ehdr.e_machine {
        abi::EM_X86_64 => "x86_64",
        abi::EM_AARCH64 => "aarch64",
        abi::EM_386 => "x86",
        abi::EM_ARM => "arm",
        abi::EM_PPC64 => "powerpc64",
        abi::EM_RISCV => "riscv64",
        _ => "other",
    };
    let mut found = Elf {
        arch,
        is_object: elf.ehdr.e_type == abi::ET_REL,
        libraries: Vec::new(),
        search_path: String::new(),
    };

    let entries: Vec<_> = elf.dynamic()?.into_iter().flatten().take(1024).collect();
    let Some(&header) = elf.section_header_by_name(".dynstr")? else {
        return Ok(found);
    };
    let names = elf.section_data_as_strtab(&header)?;
    for entry in entries {
        let text = || {
            names
                .get(entry.d_val() as usize)
                .map(|text| text.chars().take(4096).collect())
        };
        match entry.d_tag {
            abi::DT_NEEDED => found.libraries.push(text()?),
            abi::DT_RUNPATH | abi::DT_RPATH => found.search_path = text()?,
            _ => {}
        }
    }
    Ok(found)
}
