//! Loads programs and libraries, and keeps what has been read of each.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use elf::endian::NativeEndian;
use elf::section::SectionHeader;
use elf::segment::ProgramHeader;
use elf::{ElfStream, abi};
use gimli::{DwarfSections, SectionId};

use crate::budget::Budget;
use crate::dwarf::{self, CodePoint, Index, Variable};

const MAX_MODULES: usize = 64;
/// No module has more headers than this, unless it was made to waste memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

const DEBUG_SECTIONS: [SectionId; 11] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

type PathFilter = Box<dyn Fn(&Path) -> bool + Send>;

pub(crate) struct Modules {
    pub budget: Budget,
    pub is_own: PathFilter,
    /// A file that could not be loaded has `None`, so that it is not tried again.
    loaded: HashMap<PathBuf, Option<Module>>,
}

impl Modules {
    pub fn new(is_own: PathFilter) -> Self {
        Self {
            budget: Budget::new(),
            is_own,
            loaded: HashMap::new(),
        }
    }

    pub fn get(&mut self, path: &Path) -> Option<(&mut Module, &Budget)> {
        self.budget.check_time()?;
        if !self.loaded.contains_key(path) && self.loaded.len() < MAX_MODULES {
            let module = Module::load(path, (self.is_own)(path), &self.budget);
            self.budget.check_time()?;
            self.loaded.insert(path.to_owned(), module);
        }
        Some((self.loaded.get_mut(path)?.as_mut()?, &self.budget))
    }

    /// Returns the functions and the variables that are in scope at an address of a module.
    pub fn code_point(&mut self, path: &Path, address: u64) -> Option<Arc<CodePoint>> {
        let (module, budget) = self.get(path)?;
        module.debug.as_mut()?.code_point(address, budget)
    }

    /// Returns the static variables that lie at or close to an address of a module.
    pub fn statics_near(&mut self, path: &Path, address: u64) -> Option<Vec<Arc<Variable>>> {
        let (module, budget) = self.get(path)?;
        module.debug.as_mut()?.statics_near(address, budget)
    }
}

#[derive(Default)]
pub(crate) struct Section {
    pub address: u64,
    pub bytes: Vec<u8>,
}

/// A program or a library. Its addresses are its own, as they were before it was loaded.
pub(crate) struct Module {
    segments: Vec<ProgramHeader>,
    pub eh_frame: Section,
    pub eh_frame_header: Section,
    debug: Option<DebugSections>,
}

impl Module {
    fn load(path: &Path, is_own: bool, budget: &Budget) -> Option<Self> {
        // Opening a named pipe would wait for ever.
        if !path.is_file() {
            return None;
        }
        let file = ElfFile::open(path)?;
        Some(Self {
            eh_frame: file.section(".eh_frame", budget).unwrap_or_default(),
            eh_frame_header: file.section(".eh_frame_hdr", budget).unwrap_or_default(),
            debug: if is_own {
                DebugSections::load(&file, budget)
            } else {
                None
            },
            segments: file.segments,
        })
    }

    /// Returns the address at which the module puts the byte at this offset of its file.
    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        let mut loaded = self
            .segments
            .iter()
            .filter(|segment| segment.p_type == abi::PT_LOAD);
        loaded.find_map(|segment| {
            let within = file_offset.checked_sub(segment.p_offset)?;
            (within < segment.p_filesz).then(|| segment.p_vaddr.wrapping_add(within))
        })
    }
}

struct ElfFile {
    file: File,
    segments: Vec<ProgramHeader>,
    sections: HashMap<String, SectionHeader>,
}

impl ElfFile {
    fn open(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        if !has_few_headers(&file)? {
            return None;
        }
        let mut elf = ElfStream::<NativeEndian, _>::open_stream(&file).ok()?;
        let names = elf
            .section_headers()
            .get(usize::from(elf.ehdr.e_shstrndx))?;
        if names.sh_size > MAX_HEADER_BYTES {
            return None;
        }

        let segments = elf.segments().clone();
        let (headers, names) = elf.section_headers_with_strtab().ok()?;
        let names = names?;
        let mut sections = HashMap::new();
        for header in headers {
            let name = names.get(header.sh_name as usize).ok()?;
            if name.len() < 32 {
                sections.insert(name.to_owned(), *header);
            }
        }
        Some(Self {
            file,
            segments,
            sections,
        })
    }

    /// Returns `None` for a section that is compressed or too large, and an empty one for a section
    /// that the file lacks.
    fn section(&self, name: &str, budget: &Budget) -> Option<Section> {
        let Some(header) = self.sections.get(name) else {
            return Some(Section::default());
        };
        if header.sh_flags & u64::from(abi::SHF_COMPRESSED) != 0 {
            return None;
        }
        budget.take_section_bytes(header.sh_size)?;
        let mut bytes = vec![0; header.sh_size as usize];
        self.file.read_exact_at(&mut bytes, header.sh_offset).ok()?;
        Some(Section {
            address: header.sh_addr,
            bytes,
        })
    }
}

/// Whether the file is a 64-bit one that counts its headers in the usual 16 bits. With the longer
/// form, a sparse file could have the parser allocate any amount.
fn has_few_headers(file: &File) -> Option<bool> {
    const SEGMENT_COUNT: usize = 56;
    const SECTION_COUNT: usize = 60;
    let mut header = [0; 64];
    file.read_exact_at(&mut header, 0).ok()?;
    let is_usual =
        |at: usize| (1..1000).contains(&u16::from_ne_bytes([header[at], header[at + 1]]));
    Some(
        header[abi::EI_CLASS] == abi::ELFCLASS64
            && is_usual(SEGMENT_COUNT)
            && is_usual(SECTION_COUNT),
    )
}

/// A module's debug information, and the parts of it that have been asked for.
struct DebugSections {
    sections: DwarfSections<Vec<u8>>,
    index: Index,
    code_points: HashMap<u64, Option<Arc<CodePoint>>>,
    statics: HashMap<dwarf::EntryId, Arc<Variable>>,
}

impl DebugSections {
    fn load(file: &ElfFile, budget: &Budget) -> Option<Self> {
        let sizes = DEBUG_SECTIONS
            .iter()
            .filter_map(|id| file.sections.get(id.name()));
        budget.has_room_for(sizes.fold(0, |sum, header| header.sh_size.saturating_add(sum)))?;
        let sections = DwarfSections::load(|id| {
            if !DEBUG_SECTIONS.contains(&id) {
                return Ok(Vec::new());
            }
            file.section(id.name(), budget)
                .map(|section| section.bytes)
                .ok_or(())
        })
        .ok()?;
        Some(Self {
            index: Index::of(&sections, budget)?,
            sections,
            code_points: HashMap::new(),
            statics: HashMap::new(),
        })
    }

    fn code_point(&mut self, address: u64, budget: &Budget) -> Option<Arc<CodePoint>> {
        if let Some(known) = self.code_points.get(&address) {
            return known.clone();
        }
        let function = self.index.function_at(address)?;
        let point = dwarf::code_point(&self.sections, function, address, budget).map(Arc::new);
        // What was read while the budget ran out may lack a variable, and must not be trusted.
        budget.take_item()?;
        self.code_points.insert(address, point.clone());
        point
    }

    fn statics_near(&mut self, address: u64, budget: &Budget) -> Option<Vec<Arc<Variable>>> {
        let mut variables = Vec::new();
        for id in self.index.statics_near(address) {
            if !self.statics.contains_key(&id)
                && let Some(variable) = dwarf::static_variable(&self.sections, id, budget)
            {
                budget.take_item()?;
                self.statics.insert(id, Arc::new(variable));
            }
            variables.extend(self.statics.get(&id).cloned());
        }
        budget.take_item()?;
        Some(variables)
    }
}
