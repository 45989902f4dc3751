//! Tests of unpacking archives.

use super::*;

/// Entries are written as they are given, which the `tar` crate's own calls would refuse.
fn tar(entries: &[(&str, tar::EntryType, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(name, kind, text) in entries {
        let mut header = tar::Header::new_gnu();
        let content = if kind.is_file() { text } else { "" };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header
            .set_link_name_literal(if kind.is_file() { "" } else { text })
            .unwrap();
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in entries {
        archive
            .start_file(*name, zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

fn unpacked(name: &str, archive: &[u8]) -> String {
    let scratch = tempfile::tempdir().unwrap();
    let names = |prepared: Prepared| {
        prepared
            .inputs
            .iter()
            .map(|input| input.path.to_string())
            .collect::<Vec<_>>()
            .join(" ")
    };
    prepared(&mut JobSpec::default(), &[(name, archive)], scratch.path())
        .map_or_else(|refusal| refusal.to_string(), names)
}

#[test]
fn a_tar_is_unpacked_with_its_links_and_empty_folders() {
    use tar::EntryType::{Directory, Link, Regular, Symlink};
    let unix = tar(&[
        ("./", Directory, ""),
        ("./p/._a.c", Regular, "x"),
        ("./p/a.c", Regular, "x"),
        ("./p/out/", Directory, ""),
        ("./p/inc/k.h", Regular, "x"),
        ("./p/same.c", Link, "./p/a.c"),
        ("./p/sub/inc", Symlink, "../inc"),
        ("./p/loop", Symlink, "."),
    ]);
    for (name, bytes) in [
        ("p.tar", &unix),
        ("p.tar.gz", &gzip(&unix)),
        ("P.TAR (1).gz", &unix),
    ] {
        assert_eq!(
            unpacked(name, bytes),
            "a.c inc/k.h out/.skep-folder same.c sub/inc/k.h"
        );
    }
}

#[test]
fn a_zip_from_windows_loses_its_backslashes_and_junk() {
    assert_eq!(
        unpacked(
            "w.zip",
            &zip(&[
                ("Lab\\src\\a.c", b""),
                ("Lab\\Thumbs.db", b""),
                ("Lab\\e\u{301}.txt", b"")
            ])
        ),
        "src/a.c é.txt"
    );
}

#[test]
fn a_zips_names_are_read_without_the_flag_that_says_utf8() {
    // The first is how macOS writes the name, and the second is how Windows does.
    for raw in ["é".as_bytes(), b"\x82x"] {
        let mut archive = zip(&[("NN.txt", b"")]);
        for index in memchr::memmem::find_iter(&archive.clone(), b"NN.txt") {
            archive[index..index + 2].copy_from_slice(raw);
        }
        assert_eq!(unpacked("n.zip", &archive).replace("éx", "é"), "é.txt");
    }
}

#[test]
fn a_bad_archive_is_refused_by_name() {
    use tar::EntryType::{Link, Regular, Symlink};
    let whole = tar(&[("a.c", Regular, "x"), ("b.c", Regular, "x")]);
    let names: Vec<String> = (0..21).map(|number| number.to_string()).collect();
    let large = "0".repeat(2 << 20);
    let archives = [
        (whole[..1024].to_vec(), "cut short"),
        (whole[..1200].to_vec(), "cut short"),
        (
            gzip(&whole).split_last_chunk::<4>().unwrap().0.to_vec(),
            "cut short",
        ),
        (zip(&[("a.c", MAIN)])[..60].to_vec(), "cut short"),
        (Vec::new(), "cut short"),
        (tar(&[("a/../../x", Regular, "")]), "leads outside"),
        (tar(&[("/etc/x", Regular, "")]), "leads outside"),
        (tar(&[("l", Symlink, "/etc")]), "leads outside"),
        (tar(&[("a/l", Symlink, "../../x")]), "leads outside"),
        (tar(&[("l", Link, "../x")]), "leads outside"),
        (zip(&[("..\\x", b"")]), "leads outside"),
        (zip(&[("C:\\x", b"")]), "leads outside"),
        (
            zip(&[("big", large.as_bytes())]),
            "more than the 1 MiB allowed",
        ),
        (
            gzip(&tar(&[("big", Regular, &large)])),
            "more than the 1 MiB allowed",
        ),
        (
            tar(&[("a", Regular, &large[..600_000]), ("b", Link, "a")]),
            "more than the 1 MiB allowed",
        ),
        (
            zip(&names
                .iter()
                .map(|name| (&**name, &b""[..]))
                .collect::<Vec<_>>()),
            "more than the 20 entries",
        ),
        (b"Rar!\x1a".to_vec(), "does not unpack"),
    ];
    for (archive, cause) in archives {
        let refusal = unpacked("my work.zip", &archive);
        assert!(
            refusal.contains("\"my work.zip\"") && refusal.contains(cause),
            "{cause}: {refusal}"
        );
    }
}

#[test]
fn a_tars_names_that_are_not_utf8_are_kept_unless_they_read_alike() {
    let with_names = |names: &[&[u8]]| {
        let mut archive = tar::Builder::new(Vec::new());
        for name in names {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name);
            header.set_size(0);
            header.set_cksum();
            archive.append(&header, &[][..]).unwrap();
        }
        unpacked("old.tar", &archive.into_inner().unwrap())
    };

    assert_eq!(with_names(&[b"\xe9.txt"]), "\u{fffd}.txt");
    assert!(with_names(&[b"\xe9.txt", b"\xe8.txt"]).contains("several read as"));
}
