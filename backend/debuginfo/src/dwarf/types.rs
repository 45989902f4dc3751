//! The types of variables, without their qualifiers. A type never refers to itself.

use std::sync::Arc;

use super::{Expression, Location};

pub(crate) struct Type {
    /// The name as the program wrote it, such as `size_t` or `double[10]`.
    pub name: String,
    /// This is `None` if it is unknown, or known only while the program runs.
    pub size: Option<u64>,
    pub shape: Shape,
}

pub(crate) enum Shape {
    Scalar(Scalar),
    Enumeration(Vec<(i64, String)>),
    Pointer(Arc<Type>),
    Reference(Arc<Type>),
    Array(Array),
    Struct(Vec<Member>),
    /// A Fortran string, which has a length instead of a zero at its end.
    Text(Option<Bound>),
    /// A union, a bit field, or anything else whose contents are not known.
    Opaque,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scalar {
    Signed,
    Unsigned,
    Character,
    Boolean,
    Real,
    Complex,
}

pub(crate) struct Member {
    /// A base class has no name.
    pub name: Option<String>,
    pub offset: u64,
    pub value_type: Arc<Type>,
}

pub(crate) struct Array {
    pub element: Arc<Type>,
    pub dimensions: Vec<Dimension>,
    /// A Fortran array may be a descriptor, and this then finds its elements.
    pub data: Option<Expression>,
    /// This computes whether the array is allocated, or is associated with a target.
    pub exists: Option<Expression>,
    pub is_allocatable: bool,
}

pub(crate) struct Dimension {
    pub lower: Bound,
    /// This is `None` if the program has left it open.
    pub upper: Option<Bound>,
    /// The bytes from one element to the next, if those may not be next to each other.
    pub stride: Option<Bound>,
}

pub(crate) enum Bound {
    Constant(i64),
    Computed(Expression),
    /// The bound is the value of a variable of this many bytes.
    Stored(Location, u64),
}

impl Type {
    pub fn opaque(name: impl Into<String>) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            size: None,
            shape: Shape::Opaque,
        })
    }

    /// Finds a member of the struct, or of the standard library's structs inside it.
    pub fn library_member(&self, name: &str) -> Option<(u64, &Type)> {
        // Each level holds one of the library's structs, so one path is enough.
        let mut offset: u64 = 0;
        let mut current = self;
        loop {
            let Shape::Struct(members) = &current.shape else {
                return None;
            };
            if let Some(found) = members
                .iter()
                .find(|member| member.name.as_deref() == Some(name))
            {
                return Some((offset.checked_add(found.offset)?, &found.value_type));
            }
            let inner = members.iter().find(|member| member.is_library_struct())?;
            offset = offset.checked_add(inner.offset)?;
            current = &inner.value_type;
        }
    }
}

impl Member {
    /// An allocator is a base class too, but has no data.
    fn is_library_struct(&self) -> bool {
        let is_inner = self
            .name
            .as_ref()
            .is_none_or(|name| name.starts_with("_M_"));
        is_inner && self.value_type.size > Some(1)
    }
}

impl Dimension {
    pub fn fixed_length(&self) -> Option<u64> {
        match (&self.lower, &self.upper) {
            (Bound::Constant(lower), Some(Bound::Constant(upper))) => {
                length_between(*lower, *upper)
            }
            _ => None,
        }
    }
}

pub(crate) fn length_between(lower: i64, upper: i64) -> Option<u64> {
    Some(upper.checked_sub(lower)?.checked_add(1)?.max(0) as u64)
}
