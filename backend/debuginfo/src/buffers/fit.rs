//! Finds how a buffer's datatype and count fail to fit one variable, and puts that into words.

use skep_model::words::count;
use skep_model::{BufferUse, FindingKind, Violation};

use super::datatypes::{Items, Rules, datatype_for};
use super::storage::{Content, Kind, Leaf, Storage};
use crate::dwarf::types::{Scalar, Shape, Type};

/// A misfit repeats, so only the first few elements of a buffer and items of a block are compared.
const MAX_ELEMENTS: u64 = 4;
const MAX_ITEMS: u64 = 16;

const OFFSET_ADVICE: &str = "Take each displacement from offsetof or MPI_Get_address, and give each \
                             member its own datatype and length.";

pub(super) fn misfit(buffer: &BufferUse, items: &[Items], storage: &Storage) -> Option<Violation> {
    let rules = Rules {
        is_fortran: storage.variable.is_fortran,
        minds_signs: buffer.is_strict,
    };
    let fit = Fit {
        buffer,
        items,
        storage,
        rules,
    };
    fit.wrong_type()
        .or_else(|| fit.wrong_layout())
        .or_else(|| fit.overrun())
}

struct Fit<'a> {
    buffer: &'a BufferUse,
    items: &'a [Items],
    storage: &'a Storage<'a>,
    rules: Rules,
}

impl Fit<'_> {
    fn violation(&self, kind: FindingKind, message: String, advice: String) -> Violation {
        Violation {
            kind,
            site: self.buffer.site,
            other_site: None,
            count: 1,
            message,
            advice,
        }
    }

    /// Returns the basic datatype, if the buffer holds only one.
    fn only_items(&self) -> Option<&Items> {
        let first = self.items.first()?;
        self.items
            .iter()
            .all(|items| items.name == first.name)
            .then_some(first)
    }

    fn holds_structs(&self) -> bool {
        matches!(self.storage.element.shape, Shape::Struct(_))
    }

    /// Only the first item is compared, since a count may run on over a struct's other members.
    fn wrong_type(&self) -> Option<Violation> {
        let items = self.only_items()?;
        let Content::Value(leaf) = self.storage.content_at(self.buffer.first_item) else {
            return None;
        };
        let fits = items.fits(leaf.value_type, self.rules) && !self.counts_values_as_characters();
        let is_layout = self.holds_structs() && !self.buffer.is_predefined;
        if fits || leaf.offset != 0 || is_layout {
            return None;
        }

        let datatype = if self.buffer.is_predefined {
            self.buffer.datatype.clone()
        } else {
            format!("a datatype made of {}", items.name)
        };
        let call = &self.buffer.call;
        let name = &self.storage.variable.name;
        if let Some(advice) = self.advice_on_indirection() {
            let what = with_article(&self.storage.variable.value_type.name);
            let message =
                format!("passed the address of `{name}`, {what}, to {call} as {datatype}{{here}}.");
            return Some(self.violation(FindingKind::BufferType, message, advice));
        }
        let subject = match leaf.member {
            Some(member) => format!("the member `{member}` of `{name}`"),
            None => format!("`{name}`"),
        };
        let message = format!(
            "passed {subject}, {}, to {call} as {datatype}{{here}}.",
            describe(&leaf)
        );
        let advice = match datatype_for(leaf.value_type, self.rules.is_fortran) {
            Some(datatype) => format!("Use {datatype}."),
            None => "The datatype must be that of the variable.".into(),
        };
        Some(self.violation(FindingKind::BufferType, message, advice))
    }

    /// Many programs use `MPI_CHAR` for raw bytes. But then they count bytes, and not values.
    fn counts_values_as_characters(&self) -> bool {
        let Self {
            buffer, storage, ..
        } = self;
        let is_number = matches!(
            storage.element.shape,
            Shape::Scalar(Scalar::Signed | Scalar::Unsigned | Scalar::Real)
        );
        matches!(buffer.datatype.as_str(), "MPI_CHAR" | "MPI_CHARACTER")
            && is_number
            && storage.element_size > 1
            && buffer.first_item == storage.address
            && buffer.count == storage.length
    }

    /// Says what to pass in place of the address of a pointer or of a container.
    fn advice_on_indirection(&self) -> Option<String> {
        let name = &self.storage.variable.name;
        let element = self.storage.element;
        if self.storage.kind != Kind::Single {
            None
        } else if matches!(element.shape, Shape::Pointer(_)) {
            Some(format!("Pass `{name}` itself, without the &."))
        } else {
            let holds_data = element
                .library_member("_M_start")
                .or(element.library_member("_M_p"));
            holds_data.map(|_| format!("Pass `{name}.data()`."))
        }
    }

    fn wrong_layout(&self) -> Option<Violation> {
        let Self {
            buffer, storage, ..
        } = self;
        let is_pair = buffer.is_predefined && self.items.len() > 1;
        // An array of numbers may serve as raw memory for a mixture of types.
        let is_comparable = self.holds_structs() || self.only_items().is_some();
        if !is_pair && (buffer.is_predefined || !is_comparable) {
            return None;
        }

        let opening = format!(
            "passed `{}` to {}{{here}} with {}",
            storage.variable.name, buffer.call, buffer.datatype
        );
        if let Some(misplaced) = self.misplaced_item(0) {
            let advice = match is_pair {
                true => format!("{} needs a struct of a value and an int.", buffer.datatype),
                false => OFFSET_ADVICE.into(),
            };
            return Some(self.violation(
                FindingKind::DatatypeLayout,
                format!("{opening}, which has {misplaced}."),
                advice,
            ));
        }

        let is_several = storage.length > 1 || storage.kind == Kind::Pointed;
        let steps_wrongly = buffer.extent.unsigned_abs() % storage.element_size != 0
            && (1..buffer.count.min(MAX_ELEMENTS))
                .any(|element| self.misplaced_item(element).is_some());
        if !is_several || !steps_wrongly {
            return None;
        }
        let size = storage.element_size;
        let message = format!(
            "{opening}, whose extent is {} bytes, but the elements of `{}` are {size} bytes apart.",
            buffer.extent, storage.variable.name
        );
        let advice = format!("Give the datatype an extent of {size} with MPI_Type_create_resized.");
        Some(self.violation(FindingKind::DatatypeLayout, message, advice))
    }

    /// Describes the first item of one element that does not meet a value of its type.
    fn misplaced_item(&self, element: u64) -> Option<String> {
        let base = self
            .buffer
            .address
            .wrapping_add(element.wrapping_mul(self.buffer.extent as u64));
        for items in self.items.iter().filter(|items| items.scalar.is_some()) {
            for index in 0..items.count.min(MAX_ITEMS) {
                let offset = items
                    .offset
                    .wrapping_add(index.wrapping_mul(items.size) as i64);
                let address = base.wrapping_add_signed(offset);
                let place = match self.storage.content_at(address) {
                    Content::Padding => {
                        format!("where {} has only padding", self.storage.element.name)
                    }
                    Content::Value(leaf) if !items.is_aligned_in(leaf.value_type, leaf.offset) => {
                        format!("in the middle of {}", name_of(&leaf))
                    }
                    Content::Value(leaf) if !items.fits(leaf.value_type, self.rules) => {
                        format!("where there is {}", name_of(&leaf))
                    }
                    _ => continue,
                };
                let shown_offset = if self.buffer.address == 0 {
                    address - self.storage.address
                } else {
                    offset as u64
                };
                return Some(format!(
                    "{} at byte {}, {place}",
                    items.name, shown_offset as i64
                ));
            }
        }
        None
    }

    fn overrun(&self) -> Option<Violation> {
        let Self {
            buffer, storage, ..
        } = self;
        let is_inside = storage.address <= buffer.start && buffer.end <= storage.end();
        // The blocks of MPI_Alltoallw, which are given as bytes, may lie in several variables.
        let may_be_scattered = buffer.datatype == "MPI_BYTE" && !buffer.is_dense;
        if is_inside || may_be_scattered || !storage.has_known_end() {
            return None;
        }

        let name = &storage.variable.name;
        let opening = format!("passed `{name}` to {}{{here}}", buffer.call);
        let excess = buffer.end.saturating_sub(storage.end());
        let room = buffer
            .count
            .saturating_sub(excess.div_ceil(buffer.extent.unsigned_abs().max(1)));
        let is_datatypes_fault =
            !buffer.is_predefined && (room == 0 || excess == 0 || buffer.extent <= 0);
        if is_datatypes_fault {
            let kind = if buffer.is_dense {
                FindingKind::BufferOverrun
            } else {
                FindingKind::DatatypeLayout
            };
            let reach = match excess {
                0 => "before its start".into(),
                _ => format!(
                    "{} beyond its end",
                    count(excess.div_ceil(storage.element_size), "element")
                ),
            };
            let message = format!(
                "{opening} with {}, which reaches {reach}. `{name}` is {}.",
                buffer.datatype,
                with_article(&storage.variable.value_type.name)
            );
            return Some(self.violation(
                kind,
                message,
                "Check the datatype's count, block lengths and strides.".into(),
            ));
        }

        let from_there = if buffer.address > storage.address {
            "from that point on "
        } else {
            ""
        };
        let message = format!(
            "{opening} for {} of {}, but {from_there}it has room for only {room}.",
            count(buffer.count, "element"),
            buffer.datatype
        );
        let advice = self
            .advice_on_indirection()
            .unwrap_or(format!("Make `{name}` larger, or the count smaller."));
        Some(self.violation(FindingKind::BufferOverrun, message, advice))
    }
}

/// Returns words such as `a double` or `an array of int`.
fn describe(leaf: &Leaf) -> String {
    let name = type_name(leaf.value_type);
    if leaf.is_in_array {
        format!("an array of {name}")
    } else {
        with_article(name)
    }
}

fn name_of(leaf: &Leaf) -> String {
    match leaf.member {
        Some(member) => format!("the member `{member}`, {}", describe(leaf)),
        None => with_article(type_name(leaf.value_type)),
    }
}

/// Gives words to the types that have no name, or only an alias of the standard library.
fn type_name(value_type: &Type) -> &str {
    match (value_type.name.as_str(), &value_type.shape) {
        ("pointer", Shape::Pointer(_)) => "address",
        ("?", _) => "enumeration",
        (name, _) => name,
    }
}

fn with_article(noun: &str) -> String {
    let begins_with_vowel =
        noun.starts_with(['a', 'e', 'i', 'o', 'A', 'E', 'I', 'O']) || noun.starts_with("un");
    format!("{} {noun}", if begins_with_vowel { "an" } else { "a" })
}
