-- The connection log. `number` counts within a conversation, so that the oldest are easily found.
CREATE TABLE connections (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    number INTEGER NOT NULL,
    host TEXT NOT NULL,
    port INTEGER,
    address TEXT,
    outcome TEXT NOT NULL,
    detail TEXT,
    bytes_sent INTEGER NOT NULL,
    bytes_received INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    PRIMARY KEY (conversation, number)
) WITHOUT ROWID;
