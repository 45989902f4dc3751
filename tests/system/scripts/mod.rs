//! Batch scripts and commands that were written for Slurm or PBS.

mod batch_scripts;
mod modules;
mod slurm_commands;
mod slurm_parity;
mod steps;
mod torque;
mod workflow_tools;
