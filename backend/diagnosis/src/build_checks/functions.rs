//! Lists the MPI functions that take a buffer with a datatype, and what their arguments are.

use std::collections::BTreeMap;
use std::sync::LazyLock;

/// The forms that a function has beside the one that is listed.
#[derive(Clone, Copy, PartialEq)]
enum Forms {
    /// It has a nonblocking and a persistent form, such as `MPI_Isend` and `MPI_Send_init`.
    Message,
    /// It has those too, but its persistent form also takes an info.
    Collective,
    /// It is complete only once its window is synchronised.
    OneSided,
    None,
}

/// Each parameter is one word:
///
/// - `in` is a buffer that MPI reads, `out` one that it writes, and `either` one that it reads on
///   some ranks and writes on others. A `?` marks one that some ranks or operations ignore.
/// - `count` and `type` belong to the buffers before them that have none yet. `counts` is an array,
///   or a count that may apply to no block at all.
/// - `peer` is a rank. If it is `MPI_PROC_NULL`, the buffers before it are ignored.
/// - `_` is anything else.
const FUNCTIONS: &[(&str, &str, Forms)] = &[
    (
        "Send Ssend Bsend Rsend",
        "in count type peer _ _",
        Forms::Message,
    ),
    ("Recv", "out count type peer _ _ _", Forms::None),
    (
        "Irecv Recv_init",
        "out count type peer _ _ request",
        Forms::None,
    ),
    ("Mrecv", "out count type _ _", Forms::None),
    ("Imrecv", "out count type _ request", Forms::None),
    (
        "Sendrecv",
        "in count type peer _ out count type peer _ _ _",
        Forms::None,
    ),
    (
        "Sendrecv_replace",
        "out count type _ _ _ _ _ _",
        Forms::None,
    ),
    ("Bcast", "either count type root _", Forms::Collective),
    (
        "Gather",
        "in count type out? count type root _",
        Forms::Collective,
    ),
    (
        "Gatherv",
        "in count type out? counts _ type root _",
        Forms::Collective,
    ),
    (
        "Scatter",
        "in? count type out count type root _",
        Forms::Collective,
    ),
    (
        "Scatterv",
        "in? counts _ type out count type root _",
        Forms::Collective,
    ),
    (
        "Allgather Alltoall",
        "in count type out count type _",
        Forms::Collective,
    ),
    (
        "Allgatherv",
        "in count type out counts _ type _",
        Forms::Collective,
    ),
    (
        "Alltoallv Neighbor_alltoallv",
        "in counts _ type out counts _ type _",
        Forms::Collective,
    ),
    (
        "Neighbor_allgather Neighbor_alltoall",
        "in counts type out counts type _",
        Forms::Collective,
    ),
    (
        "Neighbor_allgatherv",
        "in counts type out counts _ type _",
        Forms::Collective,
    ),
    ("Reduce", "in out? count type _ root _", Forms::Collective),
    (
        "Allreduce Scan Reduce_scatter_block",
        "in out count type _ _",
        Forms::Collective,
    ),
    ("Exscan", "in out? count type _ _", Forms::Collective),
    (
        "Reduce_scatter",
        "in out counts type _ _",
        Forms::Collective,
    ),
    ("Reduce_local", "in out count type _", Forms::None),
    ("Pack", "in count type _ _ _ _", Forms::None),
    ("Unpack", "_ _ _ out count type _", Forms::None),
    ("Put", "in count type peer _ _ _ _", Forms::OneSided),
    ("Get", "out count type peer _ _ _ _", Forms::OneSided),
    (
        "Accumulate",
        "in count type peer _ _ _ _ _",
        Forms::OneSided,
    ),
    (
        "Get_accumulate",
        "in? count type out count type peer _ _ _ _ _",
        Forms::OneSided,
    ),
    (
        "Rput",
        "in count type peer _ _ _ _ request",
        Forms::OneSided,
    ),
    (
        "Rget",
        "out count type peer _ _ _ _ request",
        Forms::OneSided,
    ),
    (
        "Raccumulate",
        "in count type peer _ _ _ _ _ request",
        Forms::OneSided,
    ),
    (
        "Rget_accumulate",
        "in? count type out count type peer _ _ _ _ _ request",
        Forms::OneSided,
    ),
    ("Fetch_and_op", "in? out type peer _ _ _", Forms::OneSided),
    (
        "Compare_and_swap",
        "in in out type peer _ _",
        Forms::OneSided,
    ),
    (
        "File_read File_read_all File_read_shared File_read_ordered",
        "_ out count type _",
        Forms::None,
    ),
    (
        "File_write File_write_all File_write_shared File_write_ordered",
        "_ in count type _",
        Forms::None,
    ),
    (
        "File_read_at File_read_at_all",
        "_ _ out count type _",
        Forms::None,
    ),
    (
        "File_write_at File_write_at_all",
        "_ _ in count type _",
        Forms::None,
    ),
    (
        "File_iread File_iread_all File_iread_shared",
        "_ out count type request",
        Forms::None,
    ),
    (
        "File_iwrite File_iwrite_all File_iwrite_shared",
        "_ in count type request",
        Forms::None,
    ),
    (
        "File_iread_at File_iread_at_all",
        "_ _ out count type request",
        Forms::None,
    ),
    (
        "File_iwrite_at File_iwrite_at_all",
        "_ _ in count type request",
        Forms::None,
    ),
];

/// The signatures, by their names in lower case.
static SIGNATURES: LazyLock<BTreeMap<String, Signature>> = LazyLock::new(|| {
    let mut signatures = Vec::new();
    for &(names, parameters, forms) in FUNCTIONS {
        for name in names.split(' ') {
            signatures.push(Signature::new(name, parameters, forms));
            let persistent_tail = match forms {
                Forms::Message => "request",
                Forms::Collective => "_ request",
                Forms::OneSided | Forms::None => continue,
            };
            let nonblocking = format!("I{}", name.to_lowercase());
            signatures.push(Signature::new(
                &nonblocking,
                &format!("{parameters} request"),
                forms,
            ));
            signatures.push(Signature::new(
                &format!("{name}_init"),
                &format!("{parameters} {persistent_tail}"),
                forms,
            ));
        }
    }
    signatures
        .into_iter()
        .map(|signature| (signature.name.to_lowercase(), signature))
        .collect()
});

pub(super) struct Signature {
    /// The name as the standard writes it, such as `MPI_Send`.
    pub name: String,
    pub arity: usize,
    pub buffers: Vec<BufferParameter>,
    pub request: Option<usize>,
    pub root: Option<usize>,
    pub is_one_sided: bool,
    pub is_persistent: bool,
}

/// The positions of a buffer and of the arguments that describe it.
#[derive(Default)]
pub(super) struct BufferParameter {
    pub position: usize,
    pub count: Count,
    pub datatype: Option<usize>,
    pub peer: Option<usize>,
    /// MPI writes to the buffer on every rank that uses it.
    pub is_written: bool,
    pub may_be_ignored: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Count {
    #[default]
    One,
    At(usize),
    Varied,
}

impl Signature {
    fn new(name: &str, parameters: &str, forms: Forms) -> Self {
        let mut signature = Self {
            name: format!("MPI_{name}"),
            arity: parameters.split(' ').count(),
            buffers: Vec::new(),
            request: None,
            root: None,
            is_one_sided: forms == Forms::OneSided,
            is_persistent: name.ends_with("_init"),
        };
        for (position, word) in parameters.split(' ').enumerate() {
            match word.trim_end_matches('?') {
                "in" | "out" | "either" => signature.buffers.push(BufferParameter {
                    position,
                    is_written: word.starts_with("out"),
                    may_be_ignored: word.ends_with('?'),
                    ..Default::default()
                }),
                "request" => signature.request = Some(position),
                "root" => signature.root = Some(position),
                _ => {
                    for buffer in &mut signature.buffers {
                        buffer.describe(word, position);
                    }
                }
            }
        }
        signature
    }
}

impl BufferParameter {
    fn describe(&mut self, word: &str, position: usize) {
        match word {
            "count" if self.count == Count::One => self.count = Count::At(position),
            "counts" if self.count == Count::One => self.count = Count::Varied,
            "type" => self.datatype = self.datatype.or(Some(position)),
            "peer" => self.peer = self.peer.or(Some(position)),
            _ => {}
        }
    }
}

pub(super) fn signatures() -> impl Iterator<Item = &'static Signature> {
    SIGNATURES.values()
}

/// Returns the name of an MPI function in lower case, whichever binding `symbol` is from.
pub(super) fn mpi_name(symbol: &str) -> Option<String> {
    let lowercase = symbol.to_ascii_lowercase();
    let name = lowercase
        .trim_end_matches('_')
        .trim_end_matches("_f08ts")
        .trim_end_matches("_f08");
    name.starts_with("mpi_").then(|| name.to_owned())
}

pub(super) fn signature_of(symbol: &str) -> Option<&'static Signature> {
    SIGNATURES.get(&mpi_name(symbol)?)
}

/// Returns whether a source file names any function that is checked.
pub fn names_checked_call(source: &str) -> bool {
    source
        .split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
        .filter(|word| {
            word.get(..4)
                .is_some_and(|start| start.eq_ignore_ascii_case("mpi_"))
        })
        .any(|word| signature_of(word).is_some())
}
