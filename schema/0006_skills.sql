-- The catalogue. The `document` has what administrators set for all of a skill's versions.
CREATE TABLE skills (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    name TEXT NOT NULL,
    document JSON TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    UNIQUE (workspace, name)
);

-- A version's contents never change. service/skill.h describes the columns.
CREATE TABLE skill_versions (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    skill INTEGER NOT NULL REFERENCES skills ON DELETE CASCADE,
    version INTEGER NOT NULL,
    workspace TEXT NOT NULL, -- for the triggers, which may run when the skill's row is gone
    hash TEXT NOT NULL,
    blob TEXT NOT NULL,
    blob_size INTEGER NOT NULL,
    size INTEGER NOT NULL,
    file_count INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    source TEXT NOT NULL,
    title TEXT NOT NULL,
    description TEXT NOT NULL,
    keys JSON TEXT NOT NULL,
    suggested_keys JSON TEXT NOT NULL,
    scripts JSON TEXT NOT NULL,
    warnings JSON TEXT NOT NULL,
    front_matter JSON TEXT NOT NULL,
    instructions TEXT NOT NULL,
    UNIQUE (skill, version)
);
CREATE INDEX skill_versions_by_blob ON skill_versions (blob);

-- The table of contents of a version's archive, so that the host need not parse that again.
CREATE TABLE skill_files (
    version INTEGER NOT NULL REFERENCES skill_versions ON DELETE CASCADE,
    path TEXT NOT NULL,
    position INTEGER NOT NULL,
    size INTEGER NOT NULL,
    executable BOOLEAN NOT NULL,
    link TEXT, -- the path that a symbolic link leads to, from the skill's folder
    PRIMARY KEY (version, path)
) WITHOUT ROWID;
CREATE INDEX skill_files_in_order ON skill_files (version, position);

CREATE TRIGGER skill_version_added AFTER INSERT ON skill_versions BEGIN
    UPDATE workspaces SET stored_bytes = stored_bytes + new.blob_size WHERE id = new.workspace;
    UPDATE stored SET bytes = bytes + new.blob_size;
END;
CREATE TRIGGER skill_version_deleted AFTER DELETE ON skill_versions BEGIN
    UPDATE workspaces SET stored_bytes = stored_bytes - old.blob_size WHERE id = old.workspace;
    UPDATE stored SET bytes = bytes - old.blob_size;
    INSERT INTO garbage (kind, id) VALUES ('blob', old.blob);
END;

CREATE TABLE installer_models (
    workspace TEXT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    id TEXT NOT NULL,
    document JSON TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (workspace, id)
);
