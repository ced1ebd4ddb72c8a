-- A conversation that was made for a stated time, as E2B's sandboxes are. It has the same id.
CREATE TABLE rentals (
    conversation INTEGER PRIMARY KEY REFERENCES conversations ON DELETE CASCADE,
    id TEXT NOT NULL UNIQUE,
    template TEXT NOT NULL,
    paused BOOLEAN NOT NULL DEFAULT FALSE,
    ends_at INTEGER NOT NULL,
    timeout_ms INTEGER NOT NULL, -- as first asked for; waking by itself gives it this again
    on_timeout TEXT NOT NULL,    -- end, pause or stop
    auto_resume BOOLEAN NOT NULL,
    public BOOLEAN NOT NULL,     -- its ports need no token
    metadata JSON TEXT NOT NULL,
    narrowing JSON TEXT NOT NULL,
    idempotency_key TEXT UNIQUE, -- a hash of the key and of who used it
    request_hash TEXT,
    document JSON TEXT NOT NULL  -- its variables
);
CREATE INDEX rentals_by_deadline ON rentals (ends_at) WHERE NOT paused;

-- One whose files have expired is over, rather than coming back empty.
CREATE TRIGGER rental_expired AFTER UPDATE OF disk ON sandboxes
WHEN old.disk IS NOT NULL AND new.disk IS NULL AND new.archive IS NULL BEGIN
    UPDATE rentals SET paused = FALSE, on_timeout = 'end', ends_at = 0
        WHERE conversation = new.conversation;
END;

CREATE TABLE rental_contexts (
    serial INTEGER PRIMARY KEY,
    rental INTEGER NOT NULL REFERENCES rentals ON DELETE CASCADE,
    id TEXT NOT NULL,
    language TEXT NOT NULL,
    cwd TEXT NOT NULL,
    UNIQUE (rental, id)
);

-- Who was given tokens for a rental. The tokens are not stored.
CREATE TABLE passes (
    id TEXT PRIMARY KEY,
    rental INTEGER NOT NULL REFERENCES rentals ON DELETE CASCADE,
    key TEXT NOT NULL REFERENCES keys (id) ON DELETE CASCADE,
    user TEXT NOT NULL,
    channel TEXT NOT NULL,
    UNIQUE (rental, key, user, channel)
) WITHOUT ROWID;
CREATE INDEX passes_by_key ON passes (key);

-- A conversation that only holds one snapshot of a rental, with its own id, and outlives that.
CREATE TABLE moulds (
    conversation INTEGER PRIMARY KEY REFERENCES conversations ON DELETE CASCADE,
    name TEXT,
    source TEXT NOT NULL
);
CREATE INDEX moulds_by_name ON moulds (name);
