//! Software environments, built with the real pip and micromamba.

mod with_conda;
mod with_pip;
