-- `user` is '' for the workspace's value, and `skill` is '' for a person's value for the whole
-- configuration. The `document` has the sealed `value`, and `hosts`.
CREATE TABLE secrets (
    workspace TEXT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    config TEXT NOT NULL, -- by its id, since the system default has no row
    user TEXT NOT NULL,
    skill TEXT NOT NULL,
    name TEXT NOT NULL,
    version TEXT NOT NULL UNIQUE, -- random, and new with each value
    placeholder TEXT NOT NULL,
    size INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    document JSON TEXT NOT NULL,
    PRIMARY KEY (workspace, config, user, skill, name)
);
CREATE INDEX secrets_by_user ON secrets (workspace, user);
CREATE TRIGGER secrets_go_with_config AFTER DELETE ON configs BEGIN
    DELETE FROM secrets WHERE workspace = old.workspace AND config = old.id;
END;

-- Sealed copies of the values that a conversation's code has seen. Its files may still hold them,
-- so they are masked there even after they were replaced or removed.
CREATE TABLE given_secrets (
    serial INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    config TEXT NOT NULL,
    user TEXT NOT NULL,
    skill TEXT NOT NULL,
    name TEXT NOT NULL,
    version TEXT NOT NULL,
    document JSON TEXT NOT NULL,
    UNIQUE (conversation, version)
);
CREATE INDEX given_secrets_by_user ON given_secrets (user);

CREATE TABLE accounts (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    name TEXT NOT NULL,
    user TEXT NOT NULL, -- '' if it is the conversation's own
    placeholder TEXT NOT NULL,
    updated_at INTEGER NOT NULL,
    document JSON TEXT NOT NULL,
    PRIMARY KEY (conversation, name)
);
CREATE INDEX accounts_by_user ON accounts (user);

-- Somebody other than the owner has run code in it, or written a file.
ALTER TABLE conversations ADD COLUMN had_guest BOOLEAN NOT NULL DEFAULT FALSE;
