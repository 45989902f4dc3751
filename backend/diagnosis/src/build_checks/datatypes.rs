//! Describes the types of variables and MPI's predefined datatypes, so that they can be compared.

/// These ranks make a call ignore its buffers, or some of them.
pub(super) const NO_PEERS: [&str; 2] = ["MPI_PROC_NULL", "MPI_ROOT"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Class {
    Signed,
    Unsigned,
    /// A complex number counts as two of these.
    Real,
    Logical,
    /// Characters often serve as raw storage, and their datatypes as raw bytes.
    Character,
    /// This is the class of `MPI_BYTE` and `MPI_PACKED`, which fit any variable.
    Bytes,
}

/// A type of the program's language.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Scalar {
    pub name: &'static str,
    pub class: Class,
    pub size: i64,
    /// The datatype to suggest for it.
    pub datatype: &'static str,
}

/// What a buffer consists of, as far as its type says.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Element {
    Scalar(Scalar),
    Pointer,
    /// This is an object such as a `std::vector`, whose elements are elsewhere.
    Container,
    /// This is `void`, a struct, an enum or anything else that may fit any datatype.
    #[default]
    Other,
}

pub(super) struct Datatype {
    pub name: &'static str,
    pub class: Class,
    /// The size of one number, and how many of those make an element.
    pub size: i64,
    pub numbers: i64,
}

const fn scalar(name: &'static str, class: Class, size: i64, datatype: &'static str) -> Scalar {
    Scalar {
        name,
        class,
        size,
        datatype,
    }
}

/// The types of C and C++, with their sizes on the 64-bit machines that Skep runs on.
pub(super) const SCALARS: [Scalar; 15] = [
    scalar("char", Class::Character, 1, "MPI_CHAR"),
    scalar("signed char", Class::Character, 1, "MPI_SIGNED_CHAR"),
    scalar("unsigned char", Class::Character, 1, "MPI_UNSIGNED_CHAR"),
    scalar("bool", Class::Logical, 1, "MPI_C_BOOL"),
    scalar("short", Class::Signed, 2, "MPI_SHORT"),
    scalar("unsigned short", Class::Unsigned, 2, "MPI_UNSIGNED_SHORT"),
    scalar("int", Class::Signed, 4, "MPI_INT"),
    scalar("unsigned int", Class::Unsigned, 4, "MPI_UNSIGNED"),
    scalar("long", Class::Signed, 8, "MPI_LONG"),
    scalar("unsigned long", Class::Unsigned, 8, "MPI_UNSIGNED_LONG"),
    scalar("long long", Class::Signed, 8, "MPI_LONG_LONG"),
    scalar(
        "unsigned long long",
        Class::Unsigned,
        8,
        "MPI_UNSIGNED_LONG_LONG",
    ),
    scalar("float", Class::Real, 4, "MPI_FLOAT"),
    scalar("double", Class::Real, 8, "MPI_DOUBLE"),
    scalar("long double", Class::Real, 16, "MPI_LONG_DOUBLE"),
];

/// The types of Fortran, as gfortran's dumps name them. The size of a complex is that of its parts.
pub(super) const FORTRAN_SCALARS: [Scalar; 8] = [
    scalar("integer(kind=2)", Class::Signed, 2, "MPI_INTEGER2"),
    scalar("integer(kind=4)", Class::Signed, 4, "MPI_INTEGER"),
    scalar("integer(kind=8)", Class::Signed, 8, "MPI_INTEGER8"),
    scalar("real(kind=4)", Class::Real, 4, "MPI_REAL"),
    scalar("real(kind=8)", Class::Real, 8, "MPI_DOUBLE_PRECISION"),
    scalar("complex(kind=4)", Class::Real, 4, "MPI_COMPLEX"),
    scalar("complex(kind=8)", Class::Real, 8, "MPI_DOUBLE_COMPLEX"),
    scalar("logical(kind=4)", Class::Logical, 4, "MPI_LOGICAL"),
];

const fn single(name: &'static str, class: Class, size: i64) -> Datatype {
    Datatype {
        name,
        class,
        size,
        numbers: 1,
    }
}

const fn pair(name: &'static str, class: Class, size: i64) -> Datatype {
    Datatype {
        name,
        class,
        size,
        numbers: 2,
    }
}

/// A datatype that is not here, such as `MPI_DOUBLE_INT`, is not checked.
pub(super) static DATATYPES: &[Datatype] = &[
    single("MPI_BYTE", Class::Bytes, 1),
    single("MPI_PACKED", Class::Bytes, 1),
    single("MPI_CHAR", Class::Character, 1),
    single("MPI_SIGNED_CHAR", Class::Character, 1),
    single("MPI_UNSIGNED_CHAR", Class::Character, 1),
    single("MPI_INT8_T", Class::Character, 1),
    single("MPI_UINT8_T", Class::Character, 1),
    single("MPI_C_BOOL", Class::Logical, 1),
    single("MPI_CXX_BOOL", Class::Logical, 1),
    single("MPI_SHORT", Class::Signed, 2),
    single("MPI_INT16_T", Class::Signed, 2),
    single("MPI_INT", Class::Signed, 4),
    single("MPI_INT32_T", Class::Signed, 4),
    single("MPI_LONG", Class::Signed, 8),
    single("MPI_LONG_LONG", Class::Signed, 8),
    single("MPI_INT64_T", Class::Signed, 8),
    single("MPI_AINT", Class::Signed, 8),
    single("MPI_OFFSET", Class::Signed, 8),
    single("MPI_COUNT", Class::Signed, 8),
    single("MPI_UNSIGNED_SHORT", Class::Unsigned, 2),
    single("MPI_UINT16_T", Class::Unsigned, 2),
    single("MPI_UNSIGNED", Class::Unsigned, 4),
    single("MPI_UINT32_T", Class::Unsigned, 4),
    single("MPI_UNSIGNED_LONG", Class::Unsigned, 8),
    single("MPI_UNSIGNED_LONG_LONG", Class::Unsigned, 8),
    single("MPI_UINT64_T", Class::Unsigned, 8),
    single("MPI_FLOAT", Class::Real, 4),
    single("MPI_DOUBLE", Class::Real, 8),
    single("MPI_LONG_DOUBLE", Class::Real, 16),
    pair("MPI_2INT", Class::Signed, 4),
    pair("MPI_C_FLOAT_COMPLEX", Class::Real, 4),
    pair("MPI_C_DOUBLE_COMPLEX", Class::Real, 8),
    single("MPI_CHARACTER", Class::Character, 1),
    single("MPI_LOGICAL", Class::Logical, 4),
    single("MPI_INTEGER", Class::Signed, 4),
    single("MPI_INTEGER2", Class::Signed, 2),
    single("MPI_INTEGER4", Class::Signed, 4),
    single("MPI_INTEGER8", Class::Signed, 8),
    single("MPI_REAL", Class::Real, 4),
    single("MPI_REAL4", Class::Real, 4),
    single("MPI_REAL8", Class::Real, 8),
    single("MPI_DOUBLE_PRECISION", Class::Real, 8),
    pair("MPI_COMPLEX", Class::Real, 4),
    pair("MPI_COMPLEX8", Class::Real, 4),
    pair("MPI_COMPLEX16", Class::Real, 8),
    pair("MPI_DOUBLE_COMPLEX", Class::Real, 8),
    pair("MPI_2INTEGER", Class::Signed, 4),
    pair("MPI_2REAL", Class::Real, 4),
    pair("MPI_2DOUBLE_PRECISION", Class::Real, 8),
];

impl Datatype {
    pub fn named(name: &str) -> Option<&'static Self> {
        DATATYPES.iter().find(|datatype| datatype.name == name)
    }

    pub fn bytes(&self) -> i64 {
        self.size * self.numbers
    }

    /// Whether its size is whatever the Fortran compiler chooses, so that it fits no type of C.
    pub fn is_only_for_fortran(&self) -> bool {
        matches!(
            self.name,
            "MPI_INTEGER" | "MPI_REAL" | "MPI_DOUBLE_PRECISION" | "MPI_LOGICAL"
        )
    }
}

impl Element {
    pub const OTHER_CODE: usize = 0;
    pub const POINTER_CODE: usize = 1;
    pub const CONTAINER_CODE: usize = 2;
    pub const FIRST_SCALAR_CODE: usize = 3;

    /// Reads the number that the checking header has given a buffer.
    pub fn from_code(code: usize) -> Self {
        match code {
            Self::OTHER_CODE => Self::Other,
            Self::POINTER_CODE => Self::Pointer,
            Self::CONTAINER_CODE => Self::Container,
            _ => SCALARS
                .get(code - Self::FIRST_SCALAR_CODE)
                .map_or(Self::Other, |&scalar| Self::Scalar(scalar)),
        }
    }
}
