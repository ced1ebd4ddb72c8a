-- A conversation's snapshots share the blocks that are equal, and the ids of their disks then end
-- alike. Their `size`s add up to what they take together.
ALTER TABLE snapshots ADD COLUMN whole_size INTEGER; -- of the disk that it restores to, if not `size`
ALTER TABLE snapshots ADD COLUMN ahead BOOLEAN NOT NULL DEFAULT FALSE; -- only makes the next quick
CREATE INDEX snapshots_by_series ON snapshots (substr(disk, 17)) WHERE disk IS NOT NULL;
CREATE TRIGGER recount_snapshot AFTER UPDATE OF size ON snapshots BEGIN
    UPDATE conversations SET stored_bytes = stored_bytes + new.size - old.size,
        volume_bytes = volume_bytes + new.size - old.size WHERE serial = new.conversation;
END;
CREATE TRIGGER disk_gone AFTER UPDATE OF disk ON sandboxes WHEN new.disk IS NOT old.disk BEGIN
    DELETE FROM snapshots WHERE conversation = new.conversation AND ahead;
END;
