-- Times are milliseconds since the epoch. A `document` holds the values that were set explicitly;
-- the resource's field table has the defaults. store/db.h says how the column types are read.

-- The one row is made at the first start.
CREATE TABLE settings (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    document JSON TEXT NOT NULL,
    identity TEXT NOT NULL DEFAULT (lower(hex(randomblob(16))))  -- shared only by its copies
);

CREATE TABLE workspaces (
    id TEXT PRIMARY KEY,
    document JSON TEXT NOT NULL,
    features JSON TEXT NOT NULL DEFAULT '{}',
    created_at INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE keys (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    workspace TEXT REFERENCES workspaces ON DELETE CASCADE, -- null: all of them
    user TEXT,
    name TEXT,
    created_at INTEGER NOT NULL,
    expires_at INTEGER
) WITHOUT ROWID;
CREATE INDEX keys_by_workspace ON keys (workspace, user);

-- A serial is never used again, so it tells a configuration or an agent from a later one that was
-- given the same id.
CREATE TABLE configs (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    id TEXT NOT NULL,
    document JSON TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    UNIQUE (workspace, id)
);
CREATE INDEX configs_by_age ON configs (workspace, serial);

CREATE TABLE agents (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    id TEXT NOT NULL,
    document JSON TEXT NOT NULL,
    config_serial INTEGER NOT NULL, -- of the chosen configuration; 0 for the system default or none
    created_at INTEGER NOT NULL,
    UNIQUE (workspace, id)
);

-- Records outlive what they name, so nothing here is a foreign key.
CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at INTEGER NOT NULL,
    kind TEXT NOT NULL,
    outcome TEXT NOT NULL,
    workspace TEXT,
    user TEXT,
    channel TEXT,
    key TEXT,
    role TEXT,
    -- of a command
    conversation TEXT,
    turn TEXT,
    run TEXT,
    agent TEXT,
    config TEXT,
    interface TEXT,
    refusal TEXT,
    exit_code INTEGER,
    duration_ms INTEGER,
    decision TEXT, -- approve or deny, where approval was asked for
    approver TEXT,
    command TEXT,
    artifacts JSON TEXT,
    -- of a change
    action TEXT,
    target TEXT,
    changes JSON TEXT
);
-- It has the columns whose values recur, so that filters on several are checked without the table.
CREATE INDEX audit_by_time
    ON audit (created_at, id, outcome, user, agent, config, channel, key, kind, action, workspace);
CREATE INDEX audit_by_workspace ON audit (workspace, created_at);
CREATE INDEX audit_by_outcome ON audit (outcome, created_at, id, workspace);
CREATE INDEX audit_by_user ON audit (user, created_at, id, workspace) WHERE user IS NOT NULL;
CREATE INDEX audit_by_agent ON audit (agent, created_at, id, workspace) WHERE agent IS NOT NULL;
CREATE INDEX audit_by_key ON audit (key, created_at, id, workspace);
CREATE INDEX audit_by_config ON audit (config, created_at, id, workspace);
CREATE INDEX audit_by_channel ON audit (channel, created_at, id, workspace);
CREATE INDEX audit_by_run ON audit (run, created_at) WHERE run IS NOT NULL;
CREATE INDEX audit_by_conversation ON audit (conversation, created_at)
    WHERE conversation IS NOT NULL;
CREATE INDEX audit_by_action ON audit (created_at, id, workspace, action) WHERE action IS NOT NULL;

-- Totals of the audit's commands by day (UTC, counted from the epoch). '' stands for no user.
CREATE TABLE usage (
    workspace TEXT NOT NULL,
    user TEXT NOT NULL,
    day INTEGER NOT NULL,
    runs INTEGER NOT NULL,
    refused INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    PRIMARY KEY (workspace, user, day)
) WITHOUT ROWID;
