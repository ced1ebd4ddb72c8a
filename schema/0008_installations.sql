-- A skill on a configuration. The row tells of the latest attempt to build it; what is in use is in
-- the configuration's current image.
CREATE TABLE installations (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    config INTEGER NOT NULL REFERENCES configs ON DELETE CASCADE,
    skill INTEGER NOT NULL REFERENCES skills ON DELETE CASCADE,
    document JSON TEXT NOT NULL,
    attempt TEXT NOT NULL, -- one that finds another's id here, or another status, gives up
    version INTEGER NOT NULL, -- as the skill counts them
    template TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    created_at INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at INTEGER,
    UNIQUE (config, skill)
);
CREATE INDEX installations_by_skill ON installations (skill);
CREATE TRIGGER secrets_go_with_installation AFTER DELETE ON installations BEGIN
    DELETE FROM secrets WHERE (workspace, config, skill) = (
        SELECT c.workspace, c.id, s.name FROM configs c, skills s
        WHERE c.serial = old.config AND s.serial = old.skill);
END;

CREATE TABLE installation_logs (
    installation INTEGER PRIMARY KEY REFERENCES installations ON DELETE CASCADE,
    attempt TEXT NOT NULL,
    text TEXT NOT NULL
);

-- What the driver keeps for images. A row goes with the last image that names it.
CREATE TABLE layers (
    id TEXT PRIMARY KEY,
    workspace TEXT NOT NULL, -- for the triggers, which may run when the workspace is gone
    bytes INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE images (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    current_of INTEGER UNIQUE REFERENCES configs ON DELETE SET NULL, -- null once it is outdated
    packages TEXT,           -- the layer of system packages, if there is one
    package_names JSON TEXT, -- what that was built from,
    template TEXT,           -- on which template,
    base TEXT                -- and on which version of it
);
CREATE INDEX images_by_packages ON images (packages) WHERE packages IS NOT NULL;

-- Uninstalling takes a skill out of every image. Otherwise an image never changes.
CREATE TABLE image_skills (
    image INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    installation INTEGER NOT NULL REFERENCES installations ON DELETE CASCADE,
    version INTEGER NOT NULL REFERENCES skill_versions ON DELETE CASCADE,
    layer TEXT NOT NULL,
    package_names JSON TEXT NOT NULL,
    PRIMARY KEY (image, installation)
) WITHOUT ROWID;
CREATE INDEX image_skills_by_installation ON image_skills (installation);
CREATE INDEX image_skills_by_version ON image_skills (version);
CREATE INDEX image_skills_by_layer ON image_skills (layer);

-- The image that it runs on: 0 for none, and null for whichever is current when it next runs.
ALTER TABLE conversations ADD COLUMN skill_image INTEGER;
ALTER TABLE turns ADD COLUMN skill_image INTEGER;
CREATE INDEX conversations_by_image ON conversations (skill_image) WHERE skill_image > 0;
CREATE INDEX turns_by_image ON turns (skill_image) WHERE skill_image > 0;
CREATE TRIGGER turn_ended AFTER UPDATE OF open ON turns WHEN NOT new.open BEGIN
    UPDATE turns SET skill_image = NULL WHERE serial = new.serial;
END;

CREATE TRIGGER image_deleted AFTER DELETE ON images BEGIN
    DELETE FROM layers WHERE id = old.packages
        AND NOT EXISTS (SELECT 1 FROM images WHERE packages = old.packages);
END;
CREATE TRIGGER image_skill_deleted AFTER DELETE ON image_skills BEGIN
    DELETE FROM layers WHERE id = old.layer
        AND NOT EXISTS (SELECT 1 FROM image_skills WHERE layer = old.layer);
END;
CREATE TRIGGER layer_added AFTER INSERT ON layers BEGIN
    UPDATE workspaces SET stored_bytes = stored_bytes + new.bytes WHERE id = new.workspace;
    UPDATE stored SET bytes = bytes + new.bytes;
END;
CREATE TRIGGER layer_deleted AFTER DELETE ON layers BEGIN
    UPDATE workspaces SET stored_bytes = stored_bytes - old.bytes WHERE id = old.workspace;
    UPDATE stored SET bytes = bytes - old.bytes;
    INSERT INTO garbage (kind, id) VALUES ('layer', old.id);
END;
