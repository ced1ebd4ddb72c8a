-- The folders in buckets that have files of this state directory; see store/claim.h.
CREATE TABLE claims (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    address TEXT NOT NULL, -- the store's URL and the bucket
    prefix TEXT NOT NULL,
    folder TEXT NOT NULL, -- the prefix and a random id
    owner TEXT, -- which file this database was when it made the folder; null if it is another's
    current BOOLEAN NOT NULL, -- new files go here
    term INTEGER NOT NULL DEFAULT 0, -- this and the token were last written to the folder's mark
    token TEXT,
    renewed_at INTEGER NOT NULL DEFAULT 0
);

-- Each is here before the store hears of it, and until the store has removed it.
CREATE TABLE objects (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    claim INTEGER NOT NULL REFERENCES claims,
    shelf TEXT NOT NULL, -- blobs or workspaces
    id TEXT NOT NULL, -- the blob's
    key TEXT NOT NULL, -- its pieces are KEY.0, KEY.1 and so on
    state TEXT NOT NULL DEFAULT 'writing', -- then stored, then unwanted
    pieces INTEGER NOT NULL, -- that the store may have
    size INTEGER,
    due_at INTEGER NOT NULL DEFAULT 0, -- when an unwanted one is removed
    tries INTEGER NOT NULL DEFAULT 0,
    sums TEXT -- each piece's SHA-256 in hex, one after the other
);
CREATE UNIQUE INDEX stored_objects ON objects (id) WHERE state = 'stored';
CREATE INDEX objects_by_claim ON objects (claim, state, due_at);

-- The part of the stored bytes that no object store takes off the volume: disks and layers.
ALTER TABLE conversations ADD COLUMN volume_bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE workspaces ADD COLUMN volume_bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE stored ADD COLUMN volume_bytes INTEGER NOT NULL DEFAULT 0;
CREATE TRIGGER volume_of_sandbox AFTER UPDATE OF disk_bytes ON sandboxes BEGIN
    UPDATE conversations SET volume_bytes = volume_bytes + new.disk_bytes - old.disk_bytes
        WHERE serial = new.conversation;
END;
CREATE TRIGGER volume_of_new_snapshot AFTER INSERT ON snapshots WHEN new.disk IS NOT NULL BEGIN
    UPDATE conversations SET volume_bytes = volume_bytes + new.size WHERE serial = new.conversation;
END;
CREATE TRIGGER volume_of_old_snapshot AFTER DELETE ON snapshots WHEN old.disk IS NOT NULL BEGIN
    UPDATE conversations SET volume_bytes = volume_bytes - old.size WHERE serial = old.conversation;
END;
CREATE TRIGGER volume_of_conversation AFTER UPDATE OF volume_bytes ON conversations BEGIN
    UPDATE workspaces SET volume_bytes = volume_bytes + new.volume_bytes - old.volume_bytes
        WHERE id = new.workspace;
    UPDATE stored SET volume_bytes = volume_bytes + new.volume_bytes - old.volume_bytes;
END;
CREATE TRIGGER volume_of_old_conversation AFTER DELETE ON conversations BEGIN
    UPDATE workspaces SET volume_bytes = volume_bytes - old.volume_bytes WHERE id = old.workspace;
    UPDATE stored SET volume_bytes = volume_bytes - old.volume_bytes;
END;
CREATE TRIGGER volume_of_new_layer AFTER INSERT ON layers BEGIN
    UPDATE workspaces SET volume_bytes = volume_bytes + new.bytes WHERE id = new.workspace;
    UPDATE stored SET volume_bytes = volume_bytes + new.bytes;
END;
CREATE TRIGGER volume_of_old_layer AFTER DELETE ON layers BEGIN
    UPDATE workspaces SET volume_bytes = volume_bytes - old.bytes WHERE id = old.workspace;
    UPDATE stored SET volume_bytes = volume_bytes - old.bytes;
END;

UPDATE conversations SET volume_bytes =
    (SELECT ifnull(sum(disk_bytes), 0) FROM sandboxes WHERE conversation = conversations.serial)
    + (SELECT ifnull(sum(size), 0) FROM snapshots
        WHERE conversation = conversations.serial AND disk IS NOT NULL);
UPDATE workspaces SET volume_bytes = volume_bytes
    + (SELECT ifnull(sum(bytes), 0) FROM layers WHERE workspace = workspaces.id);
UPDATE stored SET volume_bytes = volume_bytes + (SELECT ifnull(sum(bytes), 0) FROM layers);
