//! Words for signals. The numbers are those of Linux on x86, ARM, POWER and RISC-V.

/// Says what happened to a process that `signal` ended, in words that follow the process's name.
pub(super) fn describe_signal(signal: i32) -> String {
    let (verb, meaning, name) = match signal {
        1 => ("was stopped", "hang-up", "SIGHUP"),
        2 => ("was stopped", "interrupt", "SIGINT"),
        3 => ("was stopped", "quit", "SIGQUIT"),
        4 => ("crashed", "illegal instruction", "SIGILL"),
        5 => ("crashed", "breakpoint trap", "SIGTRAP"),
        6 => (
            "crashed",
            "aborted, as after a failed assertion or an uncaught exception",
            "SIGABRT",
        ),
        7 => ("crashed", "bus error", "SIGBUS"),
        8 => (
            "crashed",
            "arithmetic exception, such as a division by zero",
            "SIGFPE",
        ),
        9 => ("was stopped", "killed", "SIGKILL"),
        10 => ("was stopped", "it did not catch a signal", "SIGUSR1"),
        11 => ("crashed", "segmentation fault", "SIGSEGV"),
        12 => ("was stopped", "it did not catch a signal", "SIGUSR2"),
        13 => ("crashed", "broken pipe", "SIGPIPE"),
        14 => ("was stopped", "alarm clock", "SIGALRM"),
        15 => ("was stopped", "terminated", "SIGTERM"),
        25 => ("was stopped", "file too large", "SIGXFSZ"),
        31 => ("crashed", "bad system call", "SIGSYS"),
        _ => return format!("was stopped by signal {signal}"),
    };
    format!("{verb}: {meaning} ({name})")
}
