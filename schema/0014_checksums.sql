-- Each finished blob has a row, whether it is in a folder or in a bucket; see store/sums.h.
CREATE TABLE checksums (
    id TEXT PRIMARY KEY, -- the blob's
    size INTEGER, -- null only while the sums are
    sums TEXT -- each piece's CRC-64 in hex, one after the other; null until they are worked out
);
CREATE INDEX missing_checksums ON checksums (id) WHERE sums IS NULL;

-- A snapshot with both a disk and an archive has only the size of the two together.
INSERT INTO checksums (id, size)
SELECT id, iif(count(size) = count(*), min(size), NULL) FROM (
    SELECT blob AS id, size FROM attachments
    UNION ALL SELECT blob, size FROM artifacts
    UNION ALL SELECT blob, size FROM links
    UNION ALL SELECT blob, blob_size FROM skill_versions
    UNION ALL SELECT archive, archive_bytes FROM sandboxes
    UNION ALL SELECT archive, iif(disk IS NULL, size, NULL) FROM snapshots
) WHERE id IS NOT NULL GROUP BY id;

-- So that a deletion knows whose sandboxes to end; see service/garbage.h.
CREATE TRIGGER conversation_is_garbage AFTER DELETE ON conversations BEGIN
    INSERT INTO garbage (kind, id) VALUES ('conversation', old.serial);
END;
