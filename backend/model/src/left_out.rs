//! What the command and the pages leave out when they send a folder.

/// Names of files and folders that tools keep for themselves, or that hold credentials. A `*` at the end
/// stands for any text.
pub const LEFT_OUT_NAMES: &[&str] = &[
    // Version control.
    ".git",
    ".svn",
    ".hg",
    ".bzr",
    ".jj",
    // Caches, and what editors and file managers leave.
    ".cache",
    "__pycache__",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".ipynb_checkpoints",
    ".venv",
    ".tox",
    ".conda",
    ".pixi",
    ".ccls-cache",
    ".vscode",
    ".idea",
    ".vs",
    ".DS_Store",
    "._*",
    "__MACOSX",
    "Thumbs.db",
    "desktop.ini",
    // Credentials, and folders that commonly hold some.
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".config",
    ".local",
    ".mozilla",
    ".globus",
    ".password-store",
    ".secrets",
    ".netrc",
    ".git-credentials",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".my.cnf",
    ".s3cfg",
    ".cdsapirc",
    ".htpasswd",
    ".vault-token",
    ".Renviron",
    ".env",
    ".env.*",
    ".envrc",
    ".bash_history",
    ".zsh_history",
    ".python_history",
    "id_rsa",
    "id_ecdsa",
    "id_ed25519",
];

pub fn is_left_out(name: &str) -> bool {
    LEFT_OUT_NAMES
        .iter()
        .any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == *pattern,
        })
}
