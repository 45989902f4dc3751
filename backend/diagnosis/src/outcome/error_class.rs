//! Says in plain words what the class of an MPI error means.

/// The two families of MPIs number their error classes differently.
struct ErrorClass {
    /// The standard's name, without `MPI_ERR_`.
    name: &'static str,
    in_open_mpi: i32,
    in_mpich: i32,
    meaning: &'static str,
}

const fn class(
    name: &'static str,
    in_open_mpi: i32,
    in_mpich: i32,
    meaning: &'static str,
) -> ErrorClass {
    ErrorClass {
        name,
        in_open_mpi,
        in_mpich,
        meaning,
    }
}

/// The classes that say nothing, such as `MPI_ERR_OTHER`, are left out.
#[rustfmt::skip]
const CLASSES: &[ErrorClass] = &[
    class("BUFFER", 1, 1,
        "the address of a buffer is not valid, or the buffer attached for MPI_Bsend is too small"),
    class("COUNT", 2, 2, "a count is not valid"),
    class("TYPE", 3, 3, "a datatype is not valid, or has not been committed"),
    class("TAG", 4, 4, "a tag is not valid"),
    class("COMM", 5, 5, "the communicator is not valid, or is of the wrong kind"),
    class("RANK", 6, 6, "a rank does not exist"),
    class("REQUEST", 7, 19, "a request is not valid, or is not in the state that the call needs"),
    class("ROOT", 8, 7, "the root does not exist"),
    class("GROUP", 9, 8, "a group is not valid"),
    class("OP", 10, 9, "the operation is not valid, or does not apply to the datatype"),
    class("TOPOLOGY", 11, 10, "the communicator does not have the topology that the call needs"),
    class("DIMS", 12, 11, "the dimensions are not valid"),
    class("ARG", 13, 12, "an argument is not valid"),
    class("TRUNCATE", 15, 14, "a message is longer than the room that its receiver gave for it"),
    class("IN_STATUS", 18, 17,
        "one of the requests has failed, most often because its message is too long"),
    class("ACCESS", 20, 20, "access to the file is not permitted"),
    class("AMODE", 21, 21, "the file's access mode is not valid"),
    class("ASSERT", 22, 53, "the assertion is not valid for this call"),
    class("BAD_FILE", 23, 22, "the file's name is not valid"),
    class("BASE", 24, 46, "the memory's address is not valid"),
    class("DISP", 26, 52, "a displacement is not valid"),
    class("FILE_EXISTS", 28, 25, "the file exists already"),
    class("FILE_IN_USE", 29, 26, "the file is still open"),
    class("FILE", 30, 27, "the file handle is not valid"),
    class("INFO_KEY", 31, 29, "the key is empty or too long"),
    class("INFO_NOKEY", 32, 31, "the info object has no such key"),
    class("INFO_VALUE", 33, 30, "the value is empty or too long"),
    class("INFO", 34, 28, "the info object is not valid"),
    class("IO", 35, 32, "the file could not be read or written"),
    class("KEYVAL", 36, 48, "the attribute's key is not valid"),
    class("LOCKTYPE", 37, 47, "the type of lock is not valid"),
    class("NAME", 38, 33, "no service has that name"),
    class("NO_MEM", 39, 34, "there is not enough memory"),
    class("NOT_SAME", 40, 35, "the ranks differ in an argument that must be the same on all"),
    class("NO_SPACE", 41, 36, "the disk is full"),
    class("NO_SUCH_FILE", 42, 37, "the file does not exist"),
    class("PORT", 43, 38, "the port's name is not valid"),
    class("QUOTA", 44, 39, "the disk quota is used up"),
    class("READ_ONLY", 45, 40, "the file can only be read"),
    class("RMA_CONFLICT", 46, 49, "two accesses to a window conflict"),
    class("RMA_SYNC", 47, 50,
        "the one-sided calls and their synchronisation are in the wrong order"),
    class("SIZE", 49, 51, "a size is not valid"),
    class("SPAWN", 50, 42, "the new processes could not be started"),
    class("UNSUPPORTED_OPERATION", 52, 44, "this MPI does not support the operation"),
    class("WIN", 53, 45, "the window is not valid"),
    class("RMA_RANGE", 68, 55, "the access reaches beyond the target's window"),
    class("RMA_ATTACH", 69, 56, "the memory cannot be attached to the window"),
    class("RMA_SHARED", 71, 57, "the memory cannot be shared"),
    class("RMA_FLAVOR", 70, 58, "the window was not made in the way that the call needs"),
];

/// Returns the name of the class that Open MPI or MPICH has given by its number.
pub(crate) fn name_of(in_open_mpi: Option<i32>, in_mpich: Option<i32>) -> Option<&'static str> {
    let is_meant = |class: &&ErrorClass| {
        in_open_mpi == Some(class.in_open_mpi) || in_mpich == Some(class.in_mpich)
    };
    CLASSES.iter().find(is_meant).map(|class| class.name)
}

/// Returns the words that end a sentence on an MPI error.
pub(super) fn describe(name: Option<&str>) -> String {
    match CLASSES.iter().find(|class| Some(class.name) == name) {
        Some(class) => format!(": {} (MPI_ERR_{}).", class.meaning, class.name),
        None => ". Its output has MPI's own message.".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_number_means_another_class_in_each_mpi() {
        assert_eq!(name_of(Some(8), None), Some("ROOT"));
        assert_eq!(name_of(None, Some(8)), Some("GROUP"));
        assert_eq!(
            describe(Some("ROOT")),
            ": the root does not exist (MPI_ERR_ROOT)."
        );
    }

    #[test]
    fn a_class_that_says_nothing_points_to_the_output() {
        assert_eq!(name_of(Some(16), None), None);
        assert_eq!(describe(Some("made up")), describe(None));
    }
}
