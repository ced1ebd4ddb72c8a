-- Which master key the sealed values in all `document` columns are under. The key is in a file.
CREATE TABLE master_key (
    only INTEGER PRIMARY KEY CHECK (only = 1),
    id TEXT NOT NULL,
    created_at INTEGER NOT NULL
);

-- The gateway's certificate authority, with its private key.
CREATE TABLE gateway_authority (
    only INTEGER PRIMARY KEY CHECK (only = 1),
    document JSON TEXT NOT NULL
);
