-- Each version of a file in /workspace/outputs that has been dealt with. It outlasts its artifact.
CREATE TABLE deliveries (
    serial INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    path TEXT NOT NULL,      -- a hash, since a path may hold a secret or not be text
    size INTEGER NOT NULL,
    digest TEXT,             -- of its bytes; empty if it can be no artifact
    stamp TEXT,              -- its inode, size and times when it was read
    current BOOLEAN NOT NULL, -- the disk may hold this version
    blob TEXT                -- in place of a digest that has not been needed yet
);
CREATE INDEX deliveries_by_path ON deliveries (conversation, path);

-- These have the artifact's name as their path.
INSERT INTO deliveries (conversation, path, size, current, blob)
    SELECT conversation, name, size, TRUE, blob FROM artifacts ORDER BY serial;

-- `path` is as in deliveries. `reported` is whether any reply has had it.
ALTER TABLE artifacts ADD COLUMN path TEXT;
ALTER TABLE artifacts ADD COLUMN reported BOOLEAN NOT NULL DEFAULT TRUE;
CREATE INDEX artifacts_by_name ON artifacts (conversation, name);
CREATE INDEX unreported_artifacts ON artifacts (conversation) WHERE NOT reported;
CREATE TRIGGER uncount_artifact AFTER DELETE ON artifacts BEGIN
    UPDATE conversations SET stored_bytes = stored_bytes - old.size
        WHERE serial = old.conversation;
END;

-- The host's boot in which the disk came to rest with nothing undelivered. It holds for no other
-- boot, since a power cut can lose the word that the sandbox ran again.
ALTER TABLE sandboxes ADD COLUMN outputs_delivered_in TEXT;
CREATE TRIGGER sandbox_woke AFTER UPDATE OF state ON sandboxes
WHEN new.state = 'running' AND new.outputs_delivered_in IS NOT NULL BEGIN
    UPDATE sandboxes SET outputs_delivered_in = NULL WHERE conversation = new.conversation;
END;
