-- For finding a read that was recorded a short time ago.
CREATE INDEX audit_by_file ON audit (conversation, action, target, created_at) WHERE kind = 'file';

-- Who chose a conversation's id for its owner: a `person` with a key or sign-in of their own, a
-- `backend`, or an `admin`. A back end enters a person's only for its owner, or by naming its owner.
ALTER TABLE conversations ADD COLUMN origin TEXT NOT NULL DEFAULT 'backend';
ALTER TABLE sessions ADD COLUMN owner TEXT; -- the one that the request for a panel's link named

-- Of those that are there, each is a person's if its owner has had a key or a sign-in, unless the
-- audit shows that a back end was the first to use it for them, or shared it for them. One that a
-- back end made for nobody may have been claimed, unless it is untouched or was shared from the start.
-- An embedded panel is no such sign-in: its records have the key that made its link.
WITH panel_keys AS (
    SELECT key FROM audit
    WHERE action = 'session.sign_in' AND changes ->> 'conversation' IS NOT NULL
), people AS (
    SELECT workspace, user FROM keys WHERE role IN ('member', 'workspace_admin')
    UNION SELECT workspace, user FROM audit WHERE role IN ('member', 'workspace_admin')
        AND (key NOT IN panel_keys
            OR action = 'session.sign_in' AND changes ->> 'conversation' IS NULL)
    UNION SELECT workspace, changes ->> 'user' FROM audit
        WHERE action = 'key.create' AND changes ->> 'role' IN ('member', 'workspace_admin')
), records AS (
    SELECT c.serial, c.untouched, c.shared, a.id, a.action,
        a.role IN ('backend', 'system_admin') AS by_backend,
        c.user IS ifnull(a.user, a.changes ->> '$.user.to') AS for_owner,
        a.changes ->> '$.shared.to' IS TRUE AS shares
    FROM audit a CROSS JOIN conversations c
        ON c.workspace = a.workspace AND c.id = ifnull(a.conversation, a.target)
    WHERE (a.kind = 'command' OR a.action LIKE 'conversation.%') AND a.outcome <> 'refused'
        AND a.created_at >= c.created_at
), of_backends AS (
    SELECT serial FROM records GROUP BY serial
    HAVING min(id) FILTER (WHERE for_owner) = min(id) FILTER (WHERE for_owner AND by_backend)
        OR max(by_backend AND for_owner AND shares)
        OR max(by_backend AND action IS 'conversation.create')
            AND (untouched AND min(by_backend) OR shared AND NOT max(shares AND NOT by_backend))
)
UPDATE conversations SET origin = 'person'
    WHERE (workspace, user) IN (SELECT workspace, user FROM people)
    AND serial NOT IN (SELECT serial FROM of_backends);

-- Each user's latest removal. It ends the calls that were made for them before it.
CREATE TABLE removals (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    user TEXT NOT NULL,
    UNIQUE (workspace, user)
);

-- Who has been in a conversation that is not theirs. '' stands for those whom nobody noted.
CREATE TABLE guests (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    user TEXT NOT NULL,
    PRIMARY KEY (conversation, user)
) WITHOUT ROWID;
CREATE INDEX guests_by_user ON guests (user);
INSERT INTO guests SELECT serial, '' FROM conversations WHERE shared;

ALTER TABLE links ADD COLUMN user TEXT; -- for whom it was published
UPDATE links SET user = made.user
    FROM (SELECT target, user FROM audit WHERE action = 'link.create') made
    WHERE made.target = links.id;

-- The links and the previews' addresses of users who have been removed already.
CREATE TEMP TABLE removed AS
    SELECT workspace, target AS user, created_at FROM audit WHERE action = 'user.delete';
DELETE FROM links WHERE serial IN (
    SELECT l.serial FROM links l JOIN conversations c ON c.serial = l.conversation
    JOIN removed r ON r.workspace = c.workspace AND r.user = ifnull(l.user, c.user)
    WHERE r.created_at >= l.created_at);
UPDATE conversations SET times_unshared = times_unshared + 1 WHERE serial IN (
    SELECT serial FROM conversations c JOIN removed r USING (workspace, user)
        WHERE r.created_at >= c.created_at
    UNION SELECT serial FROM conversations c
        JOIN (SELECT workspace, max(created_at) AS latest FROM removed GROUP BY workspace)
        USING (workspace) WHERE shared AND latest >= c.created_at);
DROP TABLE removed;

-- The passes whose signed URLs work: those of rentals that run, or would wake. A serial is never
-- used again, so the daemon can read only those that are new to it.
CREATE TABLE signers (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    pass TEXT NOT NULL UNIQUE REFERENCES passes ON DELETE CASCADE
);
INSERT INTO signers (pass) SELECT passes.id FROM passes JOIN rentals ON conversation = rental
    WHERE NOT paused OR auto_resume;
CREATE TRIGGER pass_issued AFTER INSERT ON passes BEGIN
    INSERT INTO signers (pass) SELECT new.id FROM rentals
        WHERE conversation = new.rental AND (NOT paused OR auto_resume);
END;
CREATE TRIGGER rental_paused_or_resumed AFTER UPDATE OF paused ON rentals
WHEN new.paused <> old.paused AND NOT new.auto_resume BEGIN
    DELETE FROM signers WHERE pass IN (SELECT id FROM passes WHERE rental = new.conversation);
    INSERT INTO signers (pass) SELECT id FROM passes
        WHERE rental = new.conversation AND NOT new.paused;
END;

-- A conversation's copies of values outlast their user, whose id can be given to somebody else.
ALTER TABLE given_secrets ADD COLUMN user_removed INTEGER NOT NULL DEFAULT 0;
