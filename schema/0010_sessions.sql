-- The highest role that a back end's sign-in links may give.
ALTER TABLE keys ADD COLUMN sign_in_role TEXT;

-- Sign-ins to the pages. A link is a session that has not begun: using it replaces its secret.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    begun BOOLEAN NOT NULL,
    key TEXT NOT NULL REFERENCES keys ON DELETE CASCADE, -- that signed in, or made the link
    role TEXT NOT NULL,
    workspace TEXT REFERENCES workspaces ON DELETE CASCADE,
    user TEXT,
    channel TEXT NOT NULL,
    conversation TEXT, -- the only one that it reaches
    expires_at INTEGER NOT NULL
);
CREATE INDEX sessions_by_key ON sessions (key, user);
CREATE INDEX sessions_by_workspace ON sessions (workspace, conversation);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);

CREATE TRIGGER conversation_ends_sessions AFTER DELETE ON conversations BEGIN
    DELETE FROM sessions WHERE workspace = old.workspace AND conversation = old.id;
END;
