-- Files published for anyone who has the link. Each is a copy, made when it was published.
CREATE TABLE links (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    path TEXT NOT NULL,
    size INTEGER NOT NULL,
    blob TEXT NOT NULL UNIQUE,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
);
CREATE INDEX links_by_conversation ON links (conversation, serial);
CREATE INDEX links_by_expiry ON links (expires_at);

CREATE TRIGGER link_made AFTER INSERT ON links BEGIN
    UPDATE conversations SET stored_bytes = stored_bytes + new.size WHERE serial = new.conversation;
END;
CREATE TRIGGER link_deleted AFTER DELETE ON links BEGIN
    UPDATE conversations SET stored_bytes = stored_bytes - old.size WHERE serial = old.conversation;
    INSERT INTO garbage (kind, id) VALUES ('blob', old.blob);
END;
