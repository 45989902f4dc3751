CREATE TABLE job_profiles (
    job_id INTEGER PRIMARY KEY NOT NULL REFERENCES jobs ON DELETE CASCADE,
    -- Of the largest launch.
    ranks INTEGER NOT NULL,
    -- From MPI_Init to MPI_Finalize, and the part of the ranks' time that was in MPI.
    elapsed_ns INTEGER NOT NULL,
    mpi_share REAL NOT NULL,
    -- Gzipped JSON. Null once the job's files have passed the retention time.
    profiles BLOB
) STRICT;

CREATE INDEX scaling_studies ON jobs (owner_id, id) WHERE json_type(spec, '$.scaling') IS NOT NULL;
