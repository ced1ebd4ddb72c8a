-- For finding a read that was recorded a short time ago.
CREATE INDEX audit_by_file ON audit (conversation, action, target, created_at) WHERE kind = 'file';
