-- A service that speaks E2B's protocol, with one key. The `document` is a configuration's
-- `connection`. A row outlives the configuration, until all that was made with it is removed.
CREATE TABLE nodes (
    id TEXT PRIMARY KEY,
    document JSON TEXT NOT NULL
);

-- What is kept on them. A row is written before the thing is asked for.
CREATE TABLE remote_items (
    id TEXT PRIMARY KEY,        -- of the disk or the layer
    node TEXT NOT NULL REFERENCES nodes,
    role TEXT NOT NULL,         -- disk, layer, or start: a template with a set of skills in place
    is_snapshot BOOLEAN NOT NULL,
    name TEXT,                  -- the service's id for it; null until it has answered
    image TEXT,
    packages TEXT,              -- the layer that it began from
    recipe TEXT,                -- of a start: its image, packages and skills
    created_at INTEGER NOT NULL,
    doomed_at INTEGER           -- since when it is to be removed
);
CREATE INDEX remote_items_by_node ON remote_items (node, doomed_at);
CREATE INDEX remote_items_by_name ON remote_items (name);
CREATE INDEX remote_starts ON remote_items (recipe) WHERE recipe IS NOT NULL;
