//! Checks made-up calls against the static variables of a program that a real compiler has built.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use elf::ElfBytes;
use elf::endian::NativeEndian;
use skep_model::{BufferUse, DatatypeBlock};

use crate::DebugInfo;

const SOURCE: &str = "
    double total, grid[4][5];
    int counts[10], *heap;
    long big;
    unsigned seed;
    char bytes[16];
    _Complex double wave;
    enum { RED } colour;
    union { int i; double d; } either;
    typedef struct { int id; double x[2]; char tag; } Particle;
    Particle one, many[3];
    struct { int a, b; float c; } options;
    struct __attribute__((packed)) { char c; double d; } packed;
    struct { double value; int rank; } best;
    int main(void) { return 0; }
";

struct Program {
    path: PathBuf,
    bytes: Vec<u8>,
    _folder: tempfile::TempDir,
}

/// The offset, the count and the basic datatype of a block.
type Block = (i64, u64, &'static str);

impl Program {
    fn build() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.c"), SOURCE).unwrap();
        let status = Command::new("cc")
            .args(["-O2", "-g", "a.c"])
            .current_dir(&folder)
            .status();
        assert!(status.unwrap().success());
        let path = folder.path().join("a.out");
        Self {
            bytes: std::fs::read(&path).unwrap(),
            path,
            _folder: folder,
        }
    }

    fn address_of(&self, name: &str) -> u64 {
        let elf = ElfBytes::<NativeEndian>::minimal_parse(&self.bytes).unwrap();
        let (symbols, names) = elf.symbol_table().unwrap().unwrap();
        let symbol = symbols
            .iter()
            .find(|symbol| names.get(symbol.st_name as usize).unwrap() == name);
        symbol.unwrap().st_value
    }

    fn basic(&self, variable: &str, count: u64, datatype: &'static str) -> BufferUse {
        BufferUse {
            datatype: datatype.into(),
            is_predefined: true,
            is_dense: true,
            has_byte_offsets: false,
            ..self.derived(variable, count, size_of(datatype), &[(0, 1, datatype)])
        }
    }

    fn derived(&self, variable: &str, count: u64, extent: u64, blocks: &[Block]) -> BufferUse {
        let address = self.address_of(variable);
        let ends = blocks
            .iter()
            .map(|&(offset, count, datatype)| offset + (count * size_of(datatype)) as i64);
        BufferUse {
            call: "MPI_Send".into(),
            address,
            first_item: address,
            start: address,
            end: address + ends.max().unwrap() as u64 + (count - 1) * extent,
            count,
            datatype: "a derived datatype".into(),
            extent: extent as i64,
            has_byte_offsets: true,
            has_all_blocks: true,
            blocks: blocks
                .iter()
                .map(|&(offset, count, datatype)| DatatypeBlock {
                    offset,
                    count,
                    datatype: datatype.into(),
                    size: size_of(datatype),
                })
                .collect(),
            module: self.path.clone(),
            ..BufferUse::default()
        }
    }
}

fn size_of(datatype: &str) -> u64 {
    match datatype {
        "MPI_CHAR" | "MPI_BYTE" => 1,
        "MPI_INT" | "MPI_FLOAT" => 4,
        "MPI_DOUBLE_INT" => 12,
        _ => 8,
    }
}

fn verdict(buffer: &BufferUse) -> Option<String> {
    let mut debug_info = DebugInfo::new(|_: &Path| true);
    let found = debug_info.check_buffer(buffer, Instant::now() + Duration::from_secs(60))?;
    Some(format!(
        "{:?}: {} {}",
        found.kind, found.message, found.advice
    ))
}

#[test]
fn a_buffer_that_does_not_fit_its_variable_is_reported() {
    let program = Program::build();
    let strictly = |buffer| BufferUse {
        is_strict: true,
        ..buffer
    };
    let column = BufferUse {
        has_byte_offsets: false,
        ..program.derived(
            "grid",
            1,
            168,
            &[(0, 1, "MPI_DOUBLE"), (160, 1, "MPI_DOUBLE")],
        )
    };
    let cases = [
        (
            program.basic("total", 1, "MPI_FLOAT"),
            "BufferType: passed `total`, a double, to MPI_Send as MPI_FLOAT{here}. Use MPI_DOUBLE.",
        ),
        (
            program.basic("counts", 10, "MPI_FLOAT"),
            "`counts`, an array of int,",
        ),
        (
            program.basic("counts", 10, "MPI_CHAR"),
            "as MPI_CHAR{here}. Use MPI_INT.",
        ),
        (
            program.basic("one", 1, "MPI_FLOAT"),
            "the member `id` of `one`, an int,",
        ),
        (
            program.basic("heap", 1, "MPI_INT"),
            "Pass `heap` itself, without the &.",
        ),
        (
            strictly(program.basic("seed", 1, "MPI_INT")),
            "Use MPI_UNSIGNED.",
        ),
        (
            program.basic("counts", 11, "MPI_INT"),
            "for 11 elements of MPI_INT, but it has room for only 10.",
        ),
        (program.basic("bytes", 5, "MPI_INT"), "BufferOverrun"),
        (
            program.basic("grid", 1, "MPI_DOUBLE_INT"),
            "needs a struct of a value and an int",
        ),
        (
            column,
            "DatatypeLayout: passed `grid` to MPI_Send{here} with a derived datatype, which reaches 1 element beyond",
        ),
        (
            program.derived("one", 1, 24, &[(0, 1, "MPI_INT"), (4, 2, "MPI_DOUBLE")]),
            "MPI_DOUBLE at byte 4, where Particle has only padding",
        ),
        (
            program.derived("one", 1, 24, &[(0, 1, "MPI_INT"), (12, 1, "MPI_DOUBLE")]),
            "in the middle of the member `x`",
        ),
        (
            program.derived("one", 1, 24, &[(0, 1, "MPI_INT"), (8, 2, "MPI_FLOAT")]),
            "where there is the member `x`, an array of double",
        ),
        (
            program.derived("many", 3, 24, &[(0, 1, "MPI_INT"), (8, 2, "MPI_DOUBLE")]),
            "extent is 24 bytes, but the elements of `many` are 32 bytes apart",
        ),
    ];
    for (buffer, expected) in cases {
        let found = verdict(&buffer).unwrap_or_default();
        assert!(found.contains(expected), "{found:?} lacks {expected:?}");
    }
}

#[test]
fn a_buffer_that_may_be_right_is_not_reported() {
    let program = Program::build();
    let distance = (program.address_of("big") as i64) - (program.address_of("total") as i64);
    let buffers = [
        program.basic("grid", 20, "MPI_DOUBLE"),
        program.basic("big", 1, "MPI_LONG_LONG"),
        program.basic("seed", 1, "MPI_INT"),
        program.basic("counts", 40, "MPI_CHAR"),
        program.basic("many", 96, "MPI_BYTE"),
        program.basic("bytes", 2, "MPI_DOUBLE"),
        program.basic("wave", 2, "MPI_DOUBLE"),
        program.basic("colour", 1, "MPI_INT"),
        program.basic("either", 1, "MPI_FLOAT"),
        program.basic("options", 3, "MPI_INT"),
        program.basic("heap", 1, "MPI_AINT"),
        program.basic("best", 1, "MPI_DOUBLE_INT"),
        program.derived("many", 3, 32, &[(0, 1, "MPI_INT"), (8, 2, "MPI_DOUBLE")]),
        program.derived("packed", 1, 16, &[(0, 1, "MPI_CHAR"), (1, 1, "MPI_DOUBLE")]),
        program.derived(
            "total",
            1,
            8,
            &[(0, 1, "MPI_DOUBLE"), (distance, 1, "MPI_LONG")],
        ),
    ];
    for buffer in buffers {
        assert_eq!(verdict(&buffer), None);
    }
}

#[test]
fn a_forged_name_cannot_steer_a_terminal() {
    let program = Program::build();
    let buffer = program.basic("total", 1, "MPI_FLOAT");
    let mut bytes = program.bytes.clone();
    let name = bytes
        .windows(6)
        .position(|word| word == b"total\0")
        .unwrap();
    bytes[name + 2] = 0x1b;
    std::fs::write(&program.path, bytes).unwrap();

    let found = verdict(&buffer).unwrap();
    assert!(found.contains("`to al`"), "{found:?}");
}

#[test]
fn damage_to_a_program_changes_only_the_verdict() {
    let program = Program::build();
    let buffer = program.basic("one", 1, "MPI_FLOAT");
    let elf = ElfBytes::<NativeEndian>::minimal_parse(&program.bytes).unwrap();
    let section = elf.section_header_by_name(".debug_info").unwrap().unwrap();

    let mut lost = 0;
    for offset in (0..64).chain(section.sh_offset..section.sh_offset + section.sh_size) {
        let mut bytes = program.bytes.clone();
        bytes[offset as usize] ^= 0xa5;
        std::fs::write(&program.path, bytes).unwrap();
        lost += usize::from(verdict(&buffer).is_none());
    }
    assert!(lost > 0);

    std::fs::write(&program.path, &program.bytes).unwrap();
    assert!(verdict(&buffer).is_some());
}
