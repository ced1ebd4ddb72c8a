-- The URLs that the person gave in a turn, which a model may pull whatever the network policy.
ALTER TABLE turns ADD COLUMN links JSON TEXT NOT NULL DEFAULT '[]';
