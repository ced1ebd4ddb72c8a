CREATE TABLE conversations (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    id TEXT NOT NULL,
    user TEXT,
    shared BOOLEAN NOT NULL DEFAULT FALSE,
    run_code BOOLEAN NOT NULL DEFAULT TRUE,
    protected BOOLEAN NOT NULL DEFAULT FALSE,
    agent TEXT,
    agent_serial INTEGER NOT NULL DEFAULT 0,
    config TEXT, -- the one asked for, or, once it is fixed, the one in use
    config_serial INTEGER NOT NULL DEFAULT 0,
    config_fixed BOOLEAN NOT NULL DEFAULT FALSE,
    untouched BOOLEAN NOT NULL DEFAULT FALSE, -- it has no owner, and no upload or turn has begun
    times_unshared INTEGER NOT NULL DEFAULT 0, -- each gives its previews new addresses
    stored_bytes INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL,
    UNIQUE (workspace, id)
);
CREATE INDEX conversations_by_user ON conversations (workspace, user, id);
CREATE INDEX conversations_by_config ON conversations (workspace, config, id);
CREATE TRIGGER conversation_unshared AFTER UPDATE OF shared ON conversations
WHEN old.shared AND NOT new.shared BEGIN
    UPDATE conversations SET times_unshared = times_unshared + 1 WHERE serial = new.serial;
END;

CREATE TABLE deleted_conversations (
    workspace TEXT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    id TEXT NOT NULL,
    user TEXT,
    shared BOOLEAN NOT NULL,
    PRIMARY KEY (workspace, id)
) WITHOUT ROWID;

-- A row from a conversation's first sandbox on. `delivered` and the like are attachment versions.
CREATE TABLE sandboxes (
    conversation INTEGER PRIMARY KEY REFERENCES conversations ON DELETE CASCADE,
    state TEXT NOT NULL,                   -- running, paused, stopped, or none: no disk
    disk TEXT,
    image TEXT,                            -- stays when the disk is deleted
    disk_bytes INTEGER NOT NULL DEFAULT 0, -- as last measured
    boot TEXT,                             -- the host's boot in which it last ran
    delivered INTEGER NOT NULL DEFAULT 0,  -- what the disk has been given
    flushed INTEGER,                       -- the same when it was last made durable, if ever
    used_at INTEGER NOT NULL,
    rested_at INTEGER,                     -- when it last stopped running
    expires_at INTEGER,                    -- when the disk goes; null while running, or for never
    save_at INTEGER,                       -- when a stopped one's persistent workspace is copied
    due_at INTEGER AS (min(ifnull(expires_at, save_at), ifnull(save_at, expires_at))),
    notices JSON TEXT,                     -- for the next run
    archive TEXT,                          -- the saved copy of a persistent workspace
    archive_bytes INTEGER NOT NULL DEFAULT 0,
    archive_delivered INTEGER NOT NULL DEFAULT 0,
    archive_fingerprint TEXT,              -- of /workspace on this disk when it equalled the archive
    archived_at INTEGER,
    settings JSON TEXT NOT NULL            -- the configuration that it last had, less secrets
);
CREATE INDEX sandboxes_by_state ON sandboxes (state, used_at);
CREATE INDEX sandboxes_by_deadline ON sandboxes (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX sandboxes_by_disk ON sandboxes (disk) WHERE disk IS NOT NULL;
CREATE INDEX unflushed_sandboxes ON sandboxes (boot) WHERE delivered <> ifnull(flushed, 0);
CREATE INDEX sandboxes_by_archive ON sandboxes (archive) WHERE archive IS NOT NULL;

-- A copy of the disk; or the archive, if there was no disk; or nothing, if there was neither.
CREATE TABLE snapshots (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    name TEXT,
    turn TEXT,
    disk TEXT UNIQUE,
    image TEXT,
    archive TEXT,
    size INTEGER NOT NULL,
    delivered INTEGER NOT NULL,
    created_at INTEGER NOT NULL
);
CREATE INDEX snapshots_by_conversation ON snapshots (conversation, serial);
CREATE INDEX snapshots_by_archive ON snapshots (archive) WHERE archive IS NOT NULL;

CREATE TABLE turns (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    id TEXT NOT NULL,
    open BOOLEAN NOT NULL,
    protected BOOLEAN NOT NULL DEFAULT FALSE,
    protected_by TEXT, -- the user who marked it, unless somebody else did too
    max_runs INTEGER,
    runs INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL,
    used_at INTEGER NOT NULL,
    UNIQUE (conversation, id)
);
CREATE INDEX open_turns ON turns (conversation) WHERE open;
CREATE INDEX open_turns_by_use ON turns (used_at) WHERE open;

-- A one-shot has no conversation, and has a row only if it came with an idempotency key.
CREATE TABLE runs (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    workspace TEXT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    conversation INTEGER REFERENCES conversations ON DELETE CASCADE,
    status TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    idempotency_key TEXT, -- a hash of the key and of where and for whom it was used
    request_hash TEXT,
    record JSON TEXT NOT NULL -- the rest of what a listing shows
);
CREATE INDEX runs_by_conversation ON runs (conversation, serial);
CREATE INDEX runs_by_key ON runs (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX unfinished_runs ON runs (status) WHERE status IN ('running', 'awaiting_approval');

-- Where output was too long to keep, `..._gap` is the byte at which the middle is missing.
CREATE TABLE traces (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    request JSON TEXT NOT NULL,
    stdout_chars INTEGER NOT NULL DEFAULT 0,
    stdout_gap INTEGER NOT NULL DEFAULT 0,
    stderr_chars INTEGER NOT NULL DEFAULT 0,
    stderr_gap INTEGER NOT NULL DEFAULT 0,
    stdout TEXT NOT NULL DEFAULT '',
    stderr TEXT NOT NULL DEFAULT '',
    cell JSON TEXT -- of a run in a context: its value, results and error
);

-- Each change takes the conversation's next version. A deletion stays, with no blob.
CREATE TABLE attachments (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    blob TEXT,
    size INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (conversation, name)
) WITHOUT ROWID;
CREATE INDEX attachments_by_blob ON attachments (blob) WHERE blob IS NOT NULL;

CREATE TABLE artifacts (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    id TEXT NOT NULL,
    run TEXT,
    turn TEXT,
    name TEXT NOT NULL,
    media_type TEXT NOT NULL,
    size INTEGER NOT NULL,
    blob TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    UNIQUE (conversation, id)
);
CREATE INDEX artifacts_by_age ON artifacts (conversation, serial);
CREATE INDEX artifacts_by_blob ON artifacts (blob);

-- Files that a row has let go of. Each is removed unless another row still names it.
CREATE TABLE garbage (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL, -- blob, disk, archive or layer
    id TEXT NOT NULL
);
CREATE TRIGGER artifact_deleted AFTER DELETE ON artifacts BEGIN
    INSERT INTO garbage (kind, id) VALUES ('blob', old.blob);
END;
CREATE TRIGGER attachment_deleted AFTER DELETE ON attachments WHEN old.blob IS NOT NULL BEGIN
    INSERT INTO garbage (kind, id) VALUES ('blob', old.blob);
END;
CREATE TRIGGER attachment_replaced AFTER UPDATE OF blob ON attachments WHEN old.blob IS NOT NULL BEGIN
    INSERT INTO garbage (kind, id) VALUES ('blob', old.blob);
END;
CREATE TRIGGER snapshot_deleted AFTER DELETE ON snapshots BEGIN
    INSERT INTO garbage (kind, id) SELECT 'disk', old.disk WHERE old.disk IS NOT NULL;
    INSERT INTO garbage (kind, id) SELECT 'archive', old.archive WHERE old.archive IS NOT NULL;
END;
CREATE TRIGGER sandbox_deleted AFTER DELETE ON sandboxes BEGIN
    INSERT INTO garbage (kind, id) SELECT 'disk', old.disk WHERE old.disk IS NOT NULL;
    INSERT INTO garbage (kind, id) SELECT 'archive', old.archive WHERE old.archive IS NOT NULL;
END;
CREATE TRIGGER sandbox_changed AFTER UPDATE OF disk, archive ON sandboxes BEGIN
    INSERT INTO garbage (kind, id) SELECT 'disk', old.disk WHERE old.disk <> ifnull(new.disk, '');
    INSERT INTO garbage (kind, id)
        SELECT 'archive', old.archive WHERE old.archive <> ifnull(new.archive, '');
END;

-- The bytes that are stored, summed by conversation, by workspace and in all. What forks share
-- counts for each of them.
ALTER TABLE workspaces ADD COLUMN stored_bytes INTEGER NOT NULL DEFAULT 0;
CREATE TABLE stored (bytes INTEGER NOT NULL);
INSERT INTO stored VALUES (0);
CREATE TRIGGER count_artifact AFTER INSERT ON artifacts BEGIN
    UPDATE conversations SET stored_bytes = stored_bytes + new.size
        WHERE serial = new.conversation;
END;
CREATE TRIGGER count_attachment AFTER INSERT ON attachments BEGIN
    UPDATE conversations SET stored_bytes = stored_bytes + new.size
        WHERE serial = new.conversation;
END;
CREATE TRIGGER recount_attachment AFTER UPDATE OF size ON attachments BEGIN
    UPDATE conversations SET stored_bytes = stored_bytes + new.size - old.size
        WHERE serial = new.conversation;
END;
CREATE TRIGGER count_snapshot AFTER INSERT ON snapshots BEGIN
    UPDATE conversations SET stored_bytes = stored_bytes + new.size
        WHERE serial = new.conversation;
END;
CREATE TRIGGER uncount_snapshot AFTER DELETE ON snapshots BEGIN
    UPDATE conversations SET stored_bytes = stored_bytes - old.size
        WHERE serial = old.conversation;
END;
CREATE TRIGGER recount_sandbox AFTER UPDATE OF disk_bytes, archive_bytes ON sandboxes BEGIN
    UPDATE conversations SET stored_bytes = stored_bytes
            + new.disk_bytes - old.disk_bytes + new.archive_bytes - old.archive_bytes
        WHERE serial = new.conversation;
END;
CREATE TRIGGER recount_conversation AFTER UPDATE OF stored_bytes ON conversations BEGIN
    UPDATE workspaces SET stored_bytes = stored_bytes + new.stored_bytes - old.stored_bytes
        WHERE id = new.workspace;
    UPDATE stored SET bytes = bytes + new.stored_bytes - old.stored_bytes;
END;
CREATE TRIGGER uncount_conversation AFTER DELETE ON conversations BEGIN
    UPDATE workspaces SET stored_bytes = stored_bytes - old.stored_bytes WHERE id = old.workspace;
    UPDATE stored SET bytes = bytes - old.stored_bytes;
END;
