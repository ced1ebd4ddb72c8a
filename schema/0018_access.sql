-- For finding a read that was recorded a short time ago.
CREATE INDEX audit_by_file ON audit (conversation, action, target, created_at) WHERE kind = 'file';

-- Who chose a conversation's id for its owner: a `person` with a key or sign-in of their own, a
-- `backend`, or an `admin`. A back end enters a person's only for its owner, or by naming its owner.
ALTER TABLE conversations ADD COLUMN origin TEXT NOT NULL DEFAULT 'backend';
ALTER TABLE sessions ADD COLUMN owner TEXT; -- the one that the request for a panel's link named

-- Of those that are there, each is a person's if its owner has had a key or a sign-in, unless the
-- audit shows that a back end was the first to use it for them, or shared it for them.
WITH people AS (
    SELECT workspace, user FROM keys WHERE role IN ('member', 'workspace_admin')
    UNION SELECT workspace, user FROM audit WHERE role IN ('member', 'workspace_admin')
    UNION SELECT workspace, changes ->> 'user' FROM audit
        WHERE action = 'key.create' AND changes ->> 'role' IN ('member', 'workspace_admin')
), uses AS (
    SELECT c.serial, min(a.id) AS first_use,
        min(a.id) FILTER (WHERE a.role IN ('backend', 'system_admin')) AS first_by_backend,
        max(a.role IN ('backend', 'system_admin') AND a.changes ->> '$.shared.to' IS TRUE) AS shared
    FROM audit a CROSS JOIN conversations c
        ON c.workspace = a.workspace AND c.id = ifnull(a.conversation, a.target)
    WHERE (a.kind = 'command' OR a.action LIKE 'conversation.%') AND a.outcome <> 'refused'
        AND a.created_at >= c.created_at AND c.user IN (a.user, a.changes ->> '$.user.to')
    GROUP BY c.serial
)
UPDATE conversations SET origin = 'person'
    WHERE (workspace, user) IN (SELECT workspace, user FROM people)
    AND serial NOT IN (SELECT serial FROM uses WHERE first_use = first_by_backend OR shared);
